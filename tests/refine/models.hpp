// Small networks with the flaws that refinements mend.
#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/evaluate/noise_meter.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/quantize/refinements.hpp>

#include "support/networks.hpp"

namespace requant::test::refine_tests {

/// A model, samples to calibrate it on, and others to score it on.
struct refinement_case {
  graph model;
  sample_list calibration;
  sample_list unseen;

  quantize_result refined(const std::string& scheme_name, std::string_view chain, quantize_options options = {}) {
    options.scheme = scheme_name;
    if (!chain.empty()) options.refine = parse_refinements(chain);
    return quantize(model, calibration, options);
  }

  double unseen_db(const graph& other) {
    session exact(model);
    session approximate(other);
    detail::noise_meter meter;
    for (std::size_t index = 0; index < unseen.size(); ++index) {
      const std::vector<tensor> inputs = unseen.sample(index);
      meter.add(exact.run(inputs)[0].values<float>(), approximate.run(inputs)[0].values<float>());
    }
    return meter.sqnr_db();
  }

  /// Over plain rounding, on the unseen samples.
  double gain_db(const std::string& scheme_name, std::string_view chain, const quantize_options& options = {}) {
    return unseen_db(refined(scheme_name, chain, options).model) - unseen_db(refined(scheme_name, "", options).model);
  }
};

inline refinement_case case_of(network& net, value_id output, const shape& extents, std::size_t samples = 8) {
  return {net.ending_in({output}), net.samples(samples, extents), net.samples(8, extents)};
}

/// Uniform weights, each multiplied by `gain(output channel, input channel)`.
inline value_id weights_times(network& net, const shape& extents, const std::function<double(int, int)>& gain) {
  tensor weights = net.noise(extents);
  const std::span<float> numbers = weights.values<float>();
  for (std::int64_t i = 0; i < std::ssize(numbers); ++i) {
    const auto output = static_cast<int>(i / (std::ssize(numbers) / extents.front()));
    numbers[i] *= static_cast<float>(gain(output, static_cast<int>(i % extents.back())));
  }
  return net.constant(std::move(weights));
}

inline const attribute_map rectified{{"min", 0.0F}};

/// Four inputs fan out, so that what the later layers read is correlated, and positive.
inline refinement_case perceptron(std::size_t samples = 8) {
  network net;
  const shape rows{24, 4};
  value_id x = net.model.add_node("first", "Linear", {net.input(rows), net.weights({32, 4})}, rectified);
  x = net.model.add_node("second", "Linear", {x, net.weights({64, 32}), net.weights({64})}, rectified);
  return case_of(net, net.model.add_node("third", "Linear", {x, net.weights({8, 64})}), rows, samples);
}

/// A dense, a grouped and a depthwise convolution, with padding, strides and a residual sum.
inline refinement_case convolutions() {
  network net;
  const shape image{1, 8, 8, 1};
  const shape same{1, 1, 1, 1};
  const value_id stem = net.add("Conv", {net.input(image), net.weights({8, 2, 2, 1})}, rectified);
  value_id x = net.add("Conv", {stem, net.weights({8, 3, 3, 4})}, {{"group", std::int64_t{2}}, {"pads", same}});
  x = net.add("Conv", {net.add("Add", {x, stem}), net.weights({8, 3, 3, 1})},
              {{"group", std::int64_t{8}}, {"strides", shape{2, 2}}, {"pads", same}});
  return case_of(net, x, image);
}

/// Each channel between two layers is half as large as the one before, and matters as much.
inline refinement_case unlike_channels(const attribute_map& clamp = rectified) {
  network net;
  const shape image{1, 12, 12, 4};
  const value_id shrinking = weights_times(net, {6, 1, 1, 4}, [](int output, int) { return std::exp2(-output); });
  const value_id growing = weights_times(net, {6, 2, 2, 1}, [](int output, int) { return std::exp2(output); });
  value_id x = net.add("Conv", {net.input(image), shrinking}, clamp);
  x = net.add("MaxPool", {x}, {{"kernel_shape", shape{2, 2}}});
  return case_of(net, net.add("Conv", {x, growing}, {{"group", std::int64_t{6}}}), image);
}

/// A normalisation whose first channel is 40 times the rest, before a product that weighs it by `weight`.
inline refinement_case outlier_channel(double weight) {
  network net;
  const shape rows{16, 32};
  std::vector<float> scales(32, 1);
  scales[0] = 40;
  const value_id x = net.add("LayerNormalization", {net.input(rows), net.constant(detail::vector_tensor(scales))});
  const value_id weights = weights_times(net, {16, 32}, [&](int, int input) { return input == 0 ? weight : 1; });
  return case_of(net, net.add("Linear", {x, weights}), rows);
}

/// One product whose weights have a long tail, which a narrow grid does better to clip.
inline refinement_case long_tailed_weights() {
  network net;
  const shape rows{16, 96};
  const value_id weights = weights_times(net, {8, 96}, [](int output, int input) { return input == output ? 4 : 1; });
  const value_id x = net.add("LayerNormalization", {net.input(rows), net.weights({96}, 1, 1.1)});
  return case_of(net, net.add("Linear", {x, weights}), rows);
}

}  // namespace requant::test::refine_tests
