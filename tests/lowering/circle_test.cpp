#include "lowering/rows.hpp"

namespace requant::test::lowering_tests {
namespace {

row circle_row(const std::string& name) { return {circle_target(), name}; }

TEST_CASE("circle: clamps that amount to 0..6 become Relu6") {
  const row rewrite = circle_row("clamp-to-relu6");
  coded_network net;
  const value_id x = net.input({64});
  const auto clip = [&](value_id id, float low, float high) {
    return net.add("Clip", {id}, {{"min", low}, {"max", high}});
  };
  CHECK(rewrite(net.giving(clip(x, 0, 6))) == "Relu6");
  CHECK(rewrite(net.giving(clip(clip(x, 0, 7), -1, 6))) == "Relu6");
  CHECK(rewrite(net.giving(net.add("Clip", {net.add("Relu", {x})}, {{"max", 6.0F}}))) == "Relu6");
  const value_id shared = net.add("Clip", {x}, {{"max", 6.0F}});
  CHECK(rewrite(net.ending_in({shared, net.add("Clip", {shared}, {{"min", 0.0F}})})) == "Clip Relu6");

  CHECK(rewrite(net.giving(clip(x, 0, 5))) == "Clip");
  CHECK(rewrite(net.giving(clip(clip(x, 1, 7), -1, 6))) == "Clip Clip");
  CHECK(refusals({.types = {dtype::float32}, .operators = circle_target().operators}, net.giving(clip(x, 0, 6))) ==
        "Clip: it is a ReLU6, which has a builtin of its own");
}

TEST_CASE("circle: addmm splits, with no node for a factor of 1 and zeros for one of 0") {
  const row rewrite = circle_row("split-addmm");
  coded_network net;
  const std::vector operands{net.input({2, 3}), net.input({3, 4}), net.input({4})};
  const auto addmm = [&](float alpha, float beta) {
    return net.giving(net.add("AddMm", operands, {{"alpha", alpha}, {"beta", beta}}));
  };
  CHECK(rewrite(addmm(2, 3)) == "MatMul Mul Mul Add");
  CHECK(rewrite(addmm(1, 3)) == "MatMul Mul Add");
  CHECK(rewrite(addmm(1, 1)) == "MatMul Add");
  CHECK(operand_of(rewrite.apply(addmm(1, 0)), "Add", 1) == tensor(dtype::float32, {4}));
  CHECK(rewrite(addmm(0, 1)) == "Add");

  const auto scaled_product = [&](float alpha) {
    return net.giving(net.add("Neg", {net.add("MatMul", {operands[0], operands[1]}, {{"alpha", alpha}})}));
  };
  CHECK(rewrite(scaled_product(2)) == "MatMul Mul Neg");
  CHECK(rewrite(scaled_product(1)) == "MatMul Neg");
  CHECK(refusals({.operators = circle_target().operators}, addmm(1, 1)) == "AddMm: the target has no such operator");
}

TEST_CASE("circle: only builtin activations stay fused") {
  const row rewrite = circle_row("split-fused-clamp");
  coded_network net;
  const value_id x = net.input({64});
  CHECK(rewrite(net.giving(net.add("Add", {x, x}, {{"min", 0.0F}, {"max", 5.0F}}))) == "Add Clip");
  CHECK(rewrite(net.giving(net.add("Add", {x, x}, {{"min", 0.0F}, {"max", 6.0F}}))) == "Add");
}

TEST_CASE("circle: padding that is neither SAME nor VALID becomes a Pad") {
  const row rewrite = circle_row("split-odd-padding");
  coded_network net;
  const value_id x = net.codes({-1, 6, 6, 2});
  const auto window = [](const shape& pads) { return attribute_map{{"strides", shape{2, 2}}, {"pads", pads}}; };
  CHECK(rewrite(net.giving(net.layer("Conv", x, {3, 3, 3, 2}, window({1, 1, 1, 1})))) == "Pad Conv");
  CHECK(rewrite(net.giving(net.layer("Conv", x, {3, 3, 3, 2}, window({0, 0, 1, 1})))) == "Conv");
  attribute_map pool = window({1, 1, 1, 1});
  pool["kernel_shape"] = shape{3, 3};
  CHECK(rewrite(net.giving(net.keep("MaxPool", {x}, pool))) == "Pad MaxPool");
  CHECK(refusals(circle_target(), net.giving(net.keep("AveragePool", {x}, pool))) ==
        "AveragePool: its padding is neither SAME nor VALID");
}

TEST_CASE("circle: a Table that is no builtin function becomes a Gather") {
  const row rewrite = circle_row("table-to-gather");
  coded_network net;
  const value_id x = net.codes({200});
  CHECK(rewrite(net.giving(net.function("Mish", x))) == "Identity Cast Sub Gather");
  CHECK(rewrite(net.giving(net.function("Tanh", x))) == "Table");
}

TEST_CASE("circle: a layer with a 16-bit result computes in 16 bits, and keeps a ReLU that its range implies") {
  coded_network net;
  const value_id x = net.codes({3, 8});
  const value_id rectified = net.label(net.layer("Linear", x, {5, 8}), codes_of<quint<16>>(1e-4F));
  const graph model = net.giving(net.add("Dequantize", {rectified}));
  const graph matched = circle_row("match-widths").apply(model);
  CHECK(operators_of(matched) == "Requantize Linear Dequantize");
  CHECK(largest_change(model, matched) < 1e-3);
  CHECK(refusals(circle_target(), model) == "");
  CHECK(circle_row("match-widths")(net.giving(net.layer("Linear", x, {5, 8}))) == "Linear");
}

TEST_CASE("circle: a node without its operands is refused before any pass sees it") {
  coded_network net;
  graph model = net.giving(net.layer("Linear", net.codes({3, 8}), {5, 8}));
  model.nodes.back().inputs.resize(1);
  CHECK_THROWS_WITH_AS(lower(model, circle_target()), doctest::Contains("(Linear): input 1 is missing"), error);
}

TEST_CASE("circle: uint8 stays where no codes are signed") {
  const row rewrite = circle_row("uint8-to-int8");
  coded_network net;
  const value_id x = net.codes({3, 8}, codes_of<quint<8>>(0.02F, 7));
  CHECK(rewrite(net.giving(net.keep("Add", {x, x}))) == "Add");
  CHECK(rewrite(net.giving(net.layer("Linear", x, {5, 8}))) == "Requantize Linear");
}

}  // namespace
}  // namespace requant::test::lowering_tests
