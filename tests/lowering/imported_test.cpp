// The rewrites whose input form cannot exist in a graph, because reading a model does them.
#include <requant/files/output_file.hpp>
#include <requant/formats/tflite/read.hpp>
#include <requant/formats/tflite/write_circle.hpp>
#include <requant/model_files.hpp>

#include "formats/onnx/models.hpp"
#include "lowering/rows.hpp"

namespace requant::test::lowering_tests {
namespace {

graph loaded(const onnx_model& file) {
  const temporary_folder folder;
  write_file(folder / "model.onnx", file.bytes());
  return load_model(folder / "model.onnx");
}

/// A model that takes `x` and gives `y`.
onnx_model from_x_to_y(const shape& extents, dtype type = dtype::float32) {
  onnx_model file;
  file.input("x", extents, type).output("y", type);
  return file;
}

TEST_CASE("circle, on import: hardtanh(0, 6) is a Clip, and so becomes Relu6") {
  const auto lowered = [](float high) {
    onnx_model file = from_x_to_y({4});
    file.constant("low", floats({}, {0}))
        .constant("high", floats({}, {high}))
        .node("Clip", {"x", "low", "high"}, {"y"});
    return operators_of(lower(loaded(file), circle_target()).model);
  };
  CHECK(lowered(6) == "Relu6");
  CHECK(lowered(1) == "Clip");
}

TEST_CASE("circle, on import: Gemm is a product, multiplications and a sum") {
  const auto lowered = [](float alpha, float beta) {
    onnx_model file = from_x_to_y({2, 2});
    file.node("Gemm", {"x", "x", "x"}, {"y"}, {{"alpha", alpha}, {"beta", beta}});
    return lower(loaded(file), circle_target()).model;
  };
  CHECK(operators_of(lowered(2, 3)) == "Mul MatMul Mul Add");
  CHECK(session(lowered(2, 3)).run({floats({2, 2}, {1, 2, 3, 4})})[0] == floats({2, 2}, {17, 26, 39, 56}));
  CHECK(operators_of(lowered(1, 1)) == "MatMul Add");
  CHECK(operators_of(lowered(1, 0)) == "MatMul");
}

TEST_CASE("circle, on import: a batch norm is x * W + B") {
  const auto normalised = [](const std::vector<std::string>& operands) {
    onnx_model file = from_x_to_y({1, 2});
    file.constant("gamma", floats({2}, {4, 6})).constant("beta", floats({2}, {1, -1}));
    file.constant("mean", floats({2}, {1, 2})).constant("variance", floats({2}, {3, 8}));
    const graph model = loaded(file.node("BatchNormalization", operands, {"y"}, {{"epsilon", 1.0F}}));
    CHECK(operators_of(model) == "Mul Add");
    return session(model).run({floats({1, 2}, {5, 8})})[0];
  };
  check_close(normalised({"x", "gamma", "beta", "mean", "variance"}), floats({1, 2}, {9, 11}));
  check_close(normalised({"x", "", "", "mean", "variance"}), floats({1, 2}, {2, 2}));
  CHECK_THROWS_WITH(normalised({"x", "gamma", "beta"}), doctest::Contains("input 4 is missing"));
}

TEST_CASE("circle, on import: a fake-quantize is a quantize and a dequantize, of the type that its range gives") {
  const auto faked = [](dtype type, const tensor& scales) {
    onnx_model file = from_x_to_y({1, 2});
    file.constant("scale", scales).constant("zero", tensor(type, scales.extents())).node("Tanh", {"x"}, {"soft"});
    file.node("QuantizeLinear", {"soft", "scale", "zero"}, {"codes"});
    file.node("DequantizeLinear", {"codes", "scale", "zero"}, {"rounded"}).node("Sin", {"rounded"}, {"y"});
    graph model = file.read();
    run_passes(model, {pass_called(cadence_target(), "lift-per-tensor-conversion"), optimizing_pass()});
    return model;
  };
  for (const dtype type : {dtype::uint8, dtype::int16}) {
    const lower_result result = lower(faked(type, floats({}, {0.01F})), circle_target());
    CHECK(operators_of(result.model) == "Tanh Quantize Dequantize Sin");
    const graph written = from_circle(to_circle(result.model));
    CHECK(written.values[std::ranges::find(written.nodes, "Quantize", &node::op)->outputs[0]].type == type);
    CHECK(result.refused.empty());
    const graph by_channel = faked(type, floats({2}, {0.01F, 0.02F}));
    CHECK(refusals(circle_target(), by_channel) == "");
    CHECK(largest_change(by_channel, from_circle(to_circle(lower(by_channel, circle_target()).model))) == 0);
  }
  CHECK(refusals(circle_target(), faked(dtype::uint16, floats({2}, {0.01F, 0.02F})))
            .starts_with("QuantizeLinear: its codes are not those of int8, uint8 or int16"));
  graph four_bits = faked(dtype::uint8, floats({}, {0.01F}));
  four_bits.values[four_bits.nodes[1].outputs[0]].quantized->codes = quint<4>::codes;
  CHECK(refusals(circle_target(), four_bits).starts_with("Quantize: 'codes:codes' has 4 bits"));
}

TEST_CASE("cadence, on import: nothing works in place or aliases its input") {
  onnx_model file = from_x_to_y({2});
  file.node("Relu", {"x"}, {"rectified"})
      .node("Split", {"rectified"}, {"first", "second"}, {{"num_outputs", whole(2)}});
  const graph model = loaded(file.node("Concat", {"second", "first", "x"}, {"y"}, {{"axis", whole(0)}}));
  CHECK(operators_of(model) == "Relu Split Concat");
  CHECK(session(model).run({floats({2}, {-1, 2})})[0] == floats({4}, {2, 0, -1, 2}));
}

TEST_CASE("cadence, on import: a scalar operand is a tensor") {
  for (const char* op : {"Add", "Sub", "Mul", "Div"}) {
    onnx_model file = from_x_to_y({2});
    const graph model =
        loaded(file.node("Constant", {}, {"two"}, {{"value_float", 2.0F}}).node(op, {"x", "two"}, {"y"}));
    CHECK(operators_of(model) == op);
    CHECK(operand_of(model, op, 1) == floats({}, {2}));
  }
}

TEST_CASE("cadence, on import: a convolution is channel-last, between transposes unless those cancel") {
  const tensor kernel(dtype::float32, {3, 2, 2, 2});
  onnx_model plain = from_x_to_y({1, 2, 4, 4});
  CHECK(operators_of(loaded(plain.constant("w", kernel).node("Conv", {"x", "w"}, {"y"}))) ==
        "Transpose Conv Transpose");

  const auto permuted_by = [&](const shape& back) {
    onnx_model file = from_x_to_y({1, 4, 4, 2});
    file.constant("w", kernel).node("Transpose", {"x"}, {"planes"}, {{"perm", shape{0, 3, 1, 2}}});
    file.node("Conv", {"planes", "w"}, {"result"}).node("Transpose", {"result"}, {"y"}, {{"perm", back}});
    return operators_of(loaded(file));
  };
  CHECK(permuted_by({0, 2, 3, 1}) == "Conv");
  CHECK(permuted_by({0, 3, 2, 1}) == "Conv Transpose");
}

TEST_CASE("cadence, on import: the scales and zero points of a quantized operator are no operands") {
  onnx_model file = from_x_to_y({1, 2}, dtype::uint8);
  file.constant("scale", floats({}, {0.5F})).constant("zero", detail::scalar_tensor(std::uint8_t{3}));
  file.constant("w", tensor({2, 1}, std::vector<std::uint8_t>{5, 7}));
  const graph model =
      loaded(file.node("QLinearMatMul", {"x", "scale", "zero", "w", "scale", "zero", "scale", "zero"}, {"y"}));
  const auto layer = std::ranges::find(model.nodes, "Linear", &node::op);
  REQUIRE(layer != model.nodes.end());
  CHECK(layer->inputs.size() <= 3);
  CHECK(model.values[layer->inputs[0]].quantized == codes_of<quint<8>>(0.5F, 3));
  CHECK(model.values[layer->outputs[0]].quantized == codes_of<quint<8>>(0.5F, 3));
}

TEST_CASE("cadence, on import: full-like of a known shape is a constant, and otherwise a fill") {
  const auto like = [](const shape& extents) {
    onnx_model file = from_x_to_y(extents);
    file.node("Shape", {"x"}, {"extents"})
        .node("ConstantOfShape", {"extents"}, {"full"}, {{"value", detail::share(floats({1}, {7}))}});
    return operators_of(loaded(file.node("Max", {"x", "full"}, {"y"})));
  };
  CHECK(like({2, 3}) == "Max");
  CHECK(like({dynamic_extent, 3}) == "Shape ConstantOfShape Max");
}

}  // namespace
}  // namespace requant::test::lowering_tests
