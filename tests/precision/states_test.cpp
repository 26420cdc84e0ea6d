// Inputs that hold what an earlier run gave, and that were blank in all the samples.
#include <doctest/doctest.h>

#include <cstdint>
#include <vector>

#include "precision/models.hpp"

namespace requant::test::precision_tests {
namespace {

/// Output 0 after the last of `frames`, when output 1 feeds input 1.
tensor after_stream(const graph& model, sample_list& frames, tensor state) {
  session stream(model);
  std::vector<tensor> outputs;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    outputs = stream.run({frames.sample(index)[0], state});
    state = outputs[1];
  }
  return outputs[0];
}

}  // namespace

TEST_CASE("a state that was zero in every sample gets the range that it reaches when it is fed back") {
  // The frames have a mean of 1 / 2, so the state settles around 5, far beyond what one frame makes of it.
  network net;
  const shape row{1, 16};
  const value_id frame = net.input(row);
  const value_id next = net.add("Add", {net.add("Mul", {net.input(row), net.number(0.9F)}), frame});
  const graph model = net.ending_in({net.add("Linear", {next, net.weights({16, 16})}), next});
  const tensor blank(dtype::float32, row);
  sample_list data = drawn(64, [&] { return std::vector{net.noise(row, 0, 1), blank}; });

  const graph quantized = quantize(model, data, {.integer_only = true}).model;
  sample_list frames = net.samples(100, row, 0, 1);
  CHECK(sqnr_db(after_stream(model, frames, blank), after_stream(quantized, frames, blank)) > 30);
}

TEST_CASE("a cache that was empty in every sample gets the range of what is put into it") {
  network net;
  const value_id key = net.add("Linear", {net.input({1, 8}), net.weights({8, 8}, -5, 5)});
  const value_id keys = net.add("Concat", {net.input({dynamic_extent, 8}), key}, {{"axis", std::int64_t{0}}});
  const graph model = net.ending_in({net.add("Linear", {keys, net.weights({4, 8})}), keys});
  const tensor empty(dtype::float32, {0, 8});
  sample_list data = drawn(32, [&] { return std::vector{net.noise({1, 8}), empty}; });

  const graph quantized = quantize(model, data, {.integer_only = true}).model;
  sample_list frames = net.samples(20, {1, 8});
  CHECK(sqnr_db(after_stream(model, frames, empty), after_stream(quantized, frames, empty)) > 30);
}

}  // namespace requant::test::precision_tests
