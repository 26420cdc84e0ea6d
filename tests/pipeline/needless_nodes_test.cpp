// Nodes that exporters write and that change nothing.
#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/passes/optimize.hpp>
#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"

namespace requant::test::needless_node_tests {
namespace {

const shape rows{4, 16};

/// Whether a Where is left once `net`, with a last layer after `guarded`, is quantized and known to keep its result.
bool keeps_where(network& net, value_id guarded) {
  const graph model = net.ending_in({net.add("Linear", {guarded, net.weights({8, 16})})});
  sample_list data = net.samples(16, rows);
  const graph quantized = quantize(model, data, {.scheme = "w8a8"}).model;
  CHECK(pooled_db(model, quantized, data) > 30);
  return operators_of(quantized).find("Where") != std::string::npos;
}

}  // namespace

TEST_CASE("a guard against NaN is dropped once the numbers are codes") {
  network net;
  const value_id shares = net.add("Softmax", {net.input(rows)});
  CHECK_FALSE(keeps_where(net, net.add("Where", {net.add("IsNaN", {shares}), net.number(0), shares})));
}

TEST_CASE("a choice by another test than for NaN stays") {
  network net;
  const value_id shares = net.add("Softmax", {net.input(rows)});
  CHECK(
      keeps_where(net, net.add("Where", {net.add("Less", {net.weights(rows), net.number(0)}), net.number(0), shares})));
}

TEST_CASE("a Concat of one input is removed, and one of two is not") {
  network net;
  const attribute_map along_rows{{"axis", std::int64_t{0}}};
  const value_id alone = net.add("Concat", {net.add("Neg", {net.input(rows)})}, along_rows);
  const graph original = net.ending_in({net.add("Concat", {alone, alone}, along_rows)});
  graph changed = original;
  optimize(changed);
  CHECK(operators_of(changed) == "Neg Concat");
  CHECK(agreement_db(original, changed, {net.noise(rows)}) > 100);
}

TEST_CASE("a sum with zeros is removed unless it adds an extent, and any other sum stays") {
  const auto operators_with = [](const shape& input, tensor addend) {
    network net;
    const value_id sum = net.add("Add", {net.constant(std::move(addend)), net.add("Neg", {net.input(input)})});
    graph model = net.ending_in({net.add("Softmax", {sum})});
    optimize(model);
    return operators_of(model);
  };
  CHECK(operators_with(rows, tensor(dtype::float32, rows)) == "Neg Softmax");
  CHECK(operators_with(rows, tensor(dtype::float32, {16})) == "Neg Softmax");
  CHECK(operators_with({dynamic_extent, 16}, tensor(dtype::float32, {1, 16})) == "Neg Softmax");
  CHECK(operators_with({dynamic_extent, 16}, tensor(dtype::float32, rows)) == "Neg Add Softmax");
  CHECK(operators_with({1, 16}, tensor(dtype::float32, rows)) == "Neg Add Softmax");
  CHECK(operators_with(rows, tensor(dtype::float32, {1, 4, 16})) == "Neg Add Softmax");
  CHECK(operators_with({4, 2}, tensor({2}, std::vector{0.0F, 1.0F})) == "Neg Add Softmax");
}

}  // namespace requant::test::needless_node_tests
