// What grows with a length or a position stays right far beyond what calibration saw.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "precision/models.hpp"

namespace requant::test::precision_tests {
namespace {

/// Of the shape [1, length, 1]: `ones` ones, and then zeros.
tensor mask_of(std::int64_t length, std::int64_t ones) {
  tensor mask(dtype::int64, {1, length, 1});
  std::fill_n(mask.values<std::int64_t>().begin(), ones, 1);
  return mask;
}

graph in_integers(const graph& model, sample_list& data) {
  const quantize_result result = quantize(model, data, {.integer_only = true});
  CHECK(result.warnings.empty());
  return result.model;
}

}  // namespace

TEST_CASE("a masked mean is right on ten times as many tokens, and on one") {
  network net;
  const value_id tokens = net.add("Linear", {net.input({1, dynamic_extent, 8}), net.weights({8, 8}), net.weights({8})});
  const value_id mask = as_float(net, net.input({1, dynamic_extent, 1}, dtype::int64));
  const value_id total = net.add("ReduceSum", {net.add("Mul", {tokens, mask}), net.integers({1})});
  const value_id count = net.add("Max", {net.add("ReduceSum", {mask, net.integers({1})}), net.number(1e-9F)});
  const graph model = net.ending_in({net.add("Div", {total, count})});
  const auto sample = [&](std::int64_t length, std::int64_t ones) {
    return std::vector{net.noise({1, length, 8}), mask_of(length, ones)};
  };
  sample_list data = drawn(16, [&, draws = 0]() mutable { return sample(12, 8 + draws++ % 5); });

  const graph quantized = in_integers(model, data);
  CHECK(agreement_db(model, quantized, sample(120, 110)) > 35);
  CHECK(agreement_db(model, quantized, sample(120, 1)) > 35);
}

TEST_CASE("a count is exact at ten times the calibrated length, and beyond 16 bits") {
  network net;
  const value_id mask = as_float(net, net.input({1, dynamic_extent, 1}, dtype::int64));
  const graph model = net.ending_in({net.add("ReduceSum", {mask, net.integers({1})})});
  sample_list data = drawn(8, [ones = 4]() mutable { return std::vector{mask_of(12, ++ones)}; });

  session counter(in_integers(model, data));
  CHECK(counter.run({mask_of(120, 117)})[0].values<float>()[0] == 117);
  CHECK(counter.run({mask_of(70'000, 69'999)})[0].values<float>()[0] == 69'999);
}

TEST_CASE("a sum over a symbolic axis is not clipped on ten times as many terms") {
  network net;
  const graph model = net.ending_in({net.add("ReduceSum", {net.input({dynamic_extent, 4}), net.integers({0})})});
  sample_list data = net.samples(16, {12, 4}, 0, 1);
  CHECK(agreement_db(model, in_integers(model, data), {net.noise({120, 4}, 0, 1)}) > 40);
}

TEST_CASE_FIXTURE(positioned_layer, "sines of given positions are right long after the last that was calibrated") {
  const graph quantized = in_integers(model, data);
  CHECK(agreement_db(model, quantized, sample(0, 160)) > 35);
  CHECK(agreement_db(model, quantized, sample(30'000, 16)) > 35);
}

TEST_CASE("sines of positions that follow from a shape are right at ten times the calibrated length") {
  network net;
  const value_id features = net.input({dynamic_extent, 4});
  const auto whole = [&](std::int64_t number) { return net.constant(detail::scalar_tensor(number)); };
  const value_id length = net.add("Gather", {net.add("Shape", {features}), whole(0)});
  const value_id sines = sines_of(net, net.add("Range", {whole(0), length, whole(1)}));
  const graph model = net.ending_in({net.add("Linear", {net.add("Add", {features, sines}), net.weights({8, 4})})});
  sample_list data = net.samples(16, {16, 4});
  CHECK(agreement_db(model, in_integers(model, data), {net.noise({160, 4})}) > 35);
}

TEST_CASE("probabilities sum to one on rows far longer or shorter than were calibrated") {
  network net;
  const graph model = net.ending_in({net.add("Softmax", {net.input({1, dynamic_extent})})});
  sample_list data = net.samples(16, {1, 40});
  session quantized(in_integers(model, data));
  for (const std::int64_t length : {1, 4, 400}) {
    CAPTURE(length);
    const std::vector probabilities = detail::to_vector<double>(quantized.run({net.noise({1, length})})[0]);
    CHECK(std::abs(std::reduce(probabilities.begin(), probabilities.end()) - 1) < 0.01);
  }
}

TEST_CASE("the logarithm of a sum follows its length, though calibration saw only one term") {
  network net;
  const value_id sum = net.add("ReduceSum", {net.add("Sigmoid", {net.input({dynamic_extent, 16})}), net.integers({0})});
  const graph model = net.ending_in({net.add("Add", {net.add("Log", {sum}), net.weights({16}, -0.1, 0.1)})});
  sample_list data = net.samples(16, {1, 16});
  CHECK(agreement_db(model, quantize(model, data).model, {net.noise({1000, 16})}) > 30);
}

TEST_CASE("a first axis that the model sums over is tried at other lengths, and one that counts samples is not") {
  network net;
  const value_id x = net.input({dynamic_extent, 16});
  sample_list data = net.samples(16, {1, 16});
  const auto is_tried_along = [&](std::int64_t axis) {
    const graph model = net.ending_in({net.add("ReduceSum", {x, net.integers({axis})})});
    return quantize(model, data).outputs.front().other_lengths_db.has_value();
  };
  CHECK_FALSE(is_tried_along(1));
  CHECK(is_tried_along(0));
}

TEST_CASE("a product whose operands agree in every sample keeps its negative numbers at other sizes") {
  network net;
  const value_id x = net.input({dynamic_extent, 48});
  value_id product = no_value;
  SUBCASE("with its mean") { product = net.add("Mul", {x, net.add("ReduceMean", {x, net.integers({0})})}); }
  SUBCASE("with its transpose") { product = net.add("MatMul", {x, net.add("Transpose", {x})}); }
  const graph model = net.ending_in({product});
  sample_list data = net.samples(32, {1, 48});
  const std::vector three{net.noise({3, 48})};
  CHECK(agreement_db(model, quantize(model, data).model, three) > 25);
}

}  // namespace requant::test::precision_tests
