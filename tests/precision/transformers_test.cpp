// The few huge activations of language models, and their caches.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <vector>

#include "precision/models.hpp"

namespace requant::test::precision_tests {
namespace {

/// Weights whose first output channel is `factor` times the others.
value_id with_loud_channel(network& net, const shape& extents, float factor) {
  tensor weights = net.noise(extents);
  for (float& weight : weights.values<float>().first(static_cast<std::size_t>(extents.back()))) {
    weight *= factor;
  }
  return net.constant(weights);
}

}  // namespace

TEST_CASE("the channels of a gated product are equalised") {
  network net;
  const value_id x = net.input({32, 16});
  const value_id gate = net.add("Sigmoid", {net.add("Linear", {x, net.weights({24, 16})})});
  const value_id gated = net.add("Mul", {gate, net.add("Linear", {x, with_loud_channel(net, {24, 16}, 50)})});
  tensor down = net.noise({8, 24});
  for (std::size_t row = 0; row < 8; ++row) {
    down.values<float>()[row * 24] /= 50;
  }
  const graph model = net.ending_in({net.add("Linear", {gated, net.constant(down)})});
  sample_list data = net.samples(32, {32, 16});

  const quantize_result result = quantize(model, data);
  CHECK(mentions(result.notes, "equalised the channels of 1 layers"));
  CHECK(agreement_db(model, result.reference, data.sample(0)) > 100);
  sample_list unseen = net.samples(16, {32, 16});
  CHECK(pooled_db(model, result.model, unseen) >
        pooled_db(model, quantize(model, data, {.scheme = "w8a8"}).model, unseen) + 10);
}

TEST_CASE("a residual stream with one huge token is left unrounded, and the large layer after it is not") {
  network net;
  tensor sink(dtype::float32, {32, 256});
  sink.values<float>().front() = 3e4F;  // a step of 16 bits is then as large as the other numbers
  const value_id stream = net.model.add_node("stream", "Add", {net.input({32, 256}), net.constant(sink)});
  const value_id normalised = net.add("RMSNormalization", {stream, net.weights({256}, 0.5, 1)});
  const graph model = net.ending_in({net.model.add_node("head", "Linear", {normalised, net.weights({64, 256})})});
  sample_list data = net.samples(16, {32, 256});

  const graph quantized = quantize(model, data, {.integer_only = true}).model;
  const auto type_of = [&](const char* name) {
    return quantized.values[std::ranges::find(quantized.nodes, name, &node::name)->outputs[0]].type;
  };
  CHECK(type_of("stream") == dtype::wide);
  CHECK(type_of("head") != dtype::wide);
  CHECK(agreement_db(model, quantized, {net.noise({32, 256})}) > 25);
}

TEST_CASE("no width is bought for many caches, if the result does not need it") {
  network net;
  const value_id x = net.input({64, 256});
  std::vector outputs{net.add("Linear", {x, net.weights({64, 256})})};
  constexpr std::size_t caches = 16;
  for (std::size_t index = 0; index < caches; ++index) {
    // One weight of 12 in each row leaves the others ten steps, and so 27 dB. It multiplies zero.
    tensor weights = net.noise({64, 256});
    for (std::size_t row = 0; row < 64; ++row) {
      weights.values<float>()[row * 256] = 12;
    }
    const value_id fresh = net.add("Linear", {x, net.constant(weights)});
    outputs.push_back(net.add("Concat", {net.input({1, 64}), fresh}, {{"axis", std::int64_t{0}}}));
  }
  const graph model = net.ending_in(outputs);
  sample_list data = drawn(8, [&] {
    std::vector inputs{net.noise({64, 256})};
    for (std::size_t row = 0; row < 64; ++row) {
      inputs.front().values<float>()[row * 256] = 0;
    }
    std::generate_n(std::back_inserter(inputs), caches, [&] { return net.noise({1, 64}); });
    return inputs;
  });

  const quantize_result result = quantize(model, data);
  CHECK(result.outputs.front().sqnr_db > 35);
  CHECK(result.sqnr_db < 30);
  CHECK_FALSE(mentions(result.notes, "widened"));
}

}  // namespace requant::test::precision_tests
