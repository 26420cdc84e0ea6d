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
  CHECK(refusals({.types = {dtype::float32}, .operators = circle_target().operators}, addmm(1, 1)) ==
        "AddMm: the target has no such operator");
}

TEST_CASE("circle: an AveragePool works on uint8, whose ties go up") {
  coded_network net;
  const graph pool =
      net.giving(net.keep("AveragePool", {net.codes({1, 1, 2, 1}, bytes_of(1))}, {{"kernel_shape", shape{1, 2}}}));
  const lower_result result = lower(pool, circle_target());
  CHECK(operators_of(result.model) == "Requantize AveragePool Requantize");
  CHECK(session(result.model).run({tensor({1, 1, 2, 1}, std::vector<std::int8_t>{-2, -1})})[0] ==
        tensor({1, 1, 1, 1}, std::vector<std::int8_t>{-1}));
}

TEST_CASE("circle: what has a kernel for floats only is computed in those") {
  coded_network net;
  const value_id x = net.codes({4, 4});
  const graph product = net.giving(net.label(net.add("MatMul", {x, x}), bytes_of(0.2F)));
  const graph lowered = circle_row("fall-back-to-floats").apply(product);
  CHECK(operators_of(lowered) == "Dequantize Dequantize MatMul Quantize");
  CHECK(largest_change(product, lowered) <= 1);
  CHECK(refusals(circle_target(), product) == "");
}

TEST_CASE("circle: the limits are those of the file, whose batch is 1") {
  coded_network net;
  const attribute_map window{{"kernel_shape", shape{3, 3}}, {"strides", shape{2, 2}}, {"pads", shape{1, 1, 1, 1}}};
  const value_id x = net.codes({-1, 6, 6, 2});
  CHECK(refusals(circle_target(), net.giving(net.keep("MaxPool", {x}, window))) == "");
  CHECK(refusals(circle_target(), net.giving(net.function("Sin", x))) == "");
  CHECK(refusals(circle_target(), net.giving(net.keep("AveragePool", {x}, window))) ==
        "AveragePool: its padding is neither SAME nor VALID, and does not count");
  CHECK(refusals(circle_target(), net.giving(net.add("Relu", {net.input({1, -1})}))) ==
        "Relu: the shape of 'x1' is not fixed");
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

}  // namespace
}  // namespace requant::test::lowering_tests
