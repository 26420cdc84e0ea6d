// Models that no calibrated range can hold, and what the tests of this folder share.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"

namespace requant::test::precision_tests {

inline bool mentions(const std::vector<std::string>& lines, std::string_view words) {
  return std::ranges::any_of(lines, [&](const std::string& line) { return line.find(words) != std::string::npos; });
}

inline sample_list drawn(std::size_t count, const std::function<std::vector<tensor>()>& draw) {
  std::vector<std::vector<tensor>> all(count);
  std::ranges::generate(all, draw);
  return sample_list(std::move(all));
}

inline value_id as_float(network& net, value_id integers) {
  return net.add("Cast", {integers}, {{"to", static_cast<std::int64_t>(dtype::float32)}});
}

inline bool has_wide_numbers(const graph& model) {
  return std::ranges::count(model.values, dtype::wide, &value::type) > 0;
}

/// sin(position * frequency) for four frequencies, as a [length, 4] from positions of the shape [length].
inline value_id sines_of(network& net, value_id positions) {
  const value_id column = net.add("Unsqueeze", {as_float(net, positions), net.integers({1})});
  const value_id frequencies = net.constant(detail::vector_tensor<float>({1, 0.3F, 0.1F, 0.01F}));
  return net.model.add_node("sines", "Sin", {net.model.add_node("angles", "Mul", {column, frequencies})});
}

/// first, first + 1, ...
inline tensor positions_from(std::int64_t first, std::size_t count) {
  std::vector<std::int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  return detail::vector_tensor(positions);
}

/// A layer that reads features plus the sines of their positions. Calibration sees the positions below 16.
struct positioned_layer {
  network net;
  graph model = build();
  sample_list data = drawn(16, [this] { return sample(0, 16); });

  graph build() {
    const value_id features = net.input({dynamic_extent, 4});
    const value_id sum = net.add("Add", {features, sines_of(net, net.input({dynamic_extent}, dtype::int64))});
    return net.ending_in({net.add("Linear", {sum, net.weights({8, 4})})});
  }

  std::vector<tensor> sample(std::int64_t first, std::int64_t length) {
    return {net.noise({length, 4}), positions_from(first, static_cast<std::size_t>(length))};
  }
};

/// Powers, which span 120 dB, are averaged over time before their logarithm. AveragePool takes no wide numbers.
struct pooled_powers {
  network net;
  graph model = build();
  sample_list data = drawn(32, [this] { return sample(); });

  graph build() {
    const value_id smooth =
        net.model.add_node("smooth", "AveragePool", {net.input({1, 9, 8})}, {{"kernel_shape", shape{2}}});
    const value_id level = net.model.add_node("level", "Log", {smooth});
    return net.ending_in({net.model.add_node("head", "Linear", {level, net.weights({4, 8})})});
  }

  std::vector<tensor> sample() {
    tensor powers = net.noise({1, 9, 8}, -12, 0);
    std::ranges::for_each(powers.values<float>(), [](float& power) { power = std::pow(10.0F, power); });
    return {powers};
  }
};

/// An angle beside pixels, which are 10,000 times as large. The angle's weights lie within +-1, but for one in each
/// channel, which is 40 and multiplies zero.
struct unlike_outputs {
  network net;
  graph model = build();
  sample_list data = net.samples(32, {16, 32});

  graph build() {
    tensor first = net.noise({33, 32});
    std::fill_n(first.values<float>().begin(), 32, 0.0F);
    tensor uneven = net.noise({8, 33});
    for (std::size_t channel = 0; channel < 8; ++channel) {
      uneven.values<float>()[channel * 33] = 40;
    }
    const value_id hidden = net.add("Linear", {net.input({16, 32}), net.constant(first)});
    return net.ending_in({net.model.add_node("pixels", "Linear", {hidden, net.weights({8, 33}, -1e4, 1e4)}),
                          net.model.add_node("angle", "Linear", {hidden, net.constant(uneven)})});
  }

  double unseen_db(const graph& quantized, std::size_t output) {
    sample_list unseen = net.samples(32, {16, 32});
    return pooled_db(model, quantized, unseen, output);
  }
};

}  // namespace requant::test::precision_tests
