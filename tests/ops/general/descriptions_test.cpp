// What the built-in operators tell passes about themselves.
#include <string_view>
#include <vector>

#include <requant/runtime/register.hpp>

#include <doctest/doctest.h>

#include "support/literals.hpp"
#include "support/nodes.hpp"

namespace requant::test::ops_general_tests {

TEST_CASE("an operator's cost is the count of terms in each output") {
  const auto terms = [](const node& subject, const std::vector<shape>& inputs) {
    return builtin_operators().terms(subject, inputs);
  };
  CHECK(terms({.op = "MatMul"}, {{2, 7}, {7, 3}}) == 7);
  CHECK(terms({.op = "Linear"}, {{2, 7}, {3, 7}}) == 7);
  CHECK(terms({.op = "Det"}, {{4, 4}}) == 4);
  for (const char* op : {"Conv", "ConvTranspose", "ConvInteger"}) {
    CHECK(terms({.op = op}, {{1, 8, 8, 5}, {16, 3, 2, 5}}) == 30);
    CHECK(terms({.op = op}, {{1, 8, 8, 5}}) == 1);
  }
  for (const char* op : {"MaxPool", "AveragePool", "Im2Row", "TransposedIm2Row", "EthosuUpscalePool"}) {
    CHECK(terms({.op = op, .attributes = {{"kernel_shape", shape{3, 2}}}}, {{1, 8, 8, 5}}) == 6);
  }
  CHECK(terms({.op = "Add"}, {{2, 7}, {2, 7}}) == 1);
}

TEST_CASE("AveragePool uses floats for a sliding window in the onnx arithmetic") {
  const auto uses_floats = [](arithmetic_kind arithmetic, const shape& extents) {
    graph model{.arithmetic = arithmetic};
    const value_id x = model.add_input("x", dtype::uint8, extents);
    model.add_node("pool", "AveragePool", {x}, {{"kernel_shape", shape{2, 2}}});
    return builtin_operators().at(model.nodes.front()).uses_floats(model.nodes.front(), model);
  };
  CHECK(uses_floats(arithmetic_kind::onnx, {1, 4, 4, 3}));
  CHECK(uses_floats(arithmetic_kind::onnx, {1, dynamic_extent, 2, 3}));
  CHECK_FALSE(uses_floats(arithmetic_kind::onnx, {dynamic_extent, 2, 2, 3}));
  CHECK_FALSE(uses_floats(arithmetic_kind::exact, {1, 4, 4, 3}));
}

TEST_CASE("a target's special case has the traits of the general operator") {
  const auto traits = [](std::string_view op) { return static_cast<unsigned>(builtin_operators().find(op)->traits); };
  CHECK(traits("SwapAxes") == traits("Transpose"));
  CHECK(traits("FullyConnected") == traits("Linear"));
  CHECK(traits("FlippedConvTranspose") == traits("ConvTranspose"));
  CHECK(traits("Relu6") == traits("Clip"));
}

TEST_CASE("built-in operators are registered by their declarations") {
  registry operators;
  register_family(operators, family<ops::fully_connected, ops::relu6>{});
  CHECK(operators.names() == std::vector<std::string_view>{"FullyConnected", "Relu6"});
  const graph model = node_case{"Relu6", {}, {fed(floats({2}, {0, 0}))}}.make_graph();
  CHECK(session(model, {}, operators).run(std::vector{floats({2}, {-1, 7})}).front() == floats({2}, {0, 6}));
}

}  // namespace requant::test::ops_general_tests
