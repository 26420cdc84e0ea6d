// Quantized models, read and written. The fixtures are ONNX Runtime's: onnx_runtime.py records them.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/data/numpy.hpp>
#include <requant/files/output_file.hpp>
#include <requant/model_files.hpp>
#include <requant/quantize/quantize.hpp>

#include "formats/onnx/models.hpp"
#include "support/random.hpp"

namespace requant::test::formats_onnx_tests {

using detail::scalar_tensor;
using detail::vector_tensor;
using doctest::Contains;

namespace {

using u8 = std::uint8_t;

graph load(const onnx_model& model) {
  const temporary_folder folder;
  write_file(folder / "model.onnx", model.bytes());
  return load_model(folder / "model.onnx");
}

float largest_difference(const tensor& a, const tensor& b) {
  REQUIRE(a.extents() == b.extents());
  float largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    largest = std::max(largest, std::abs(a.values<float>()[i] - b.values<float>()[i]));
  }
  return largest;
}

/// Adds the scale and zero point "NAME_scale" and "NAME_zero".
onnx_model& add_scale(onnx_model& model, const std::string& name, float scale, u8 zero_point) {
  return model.constant(name + "_scale", scalar_tensor(scale)).constant(name + "_zero", scalar_tensor(zero_point));
}

/// Rounds `from` to a grid, as `to`.
void add_rounding(onnx_model& model, const std::string& from, const std::string& to, float scale, u8 zero_point) {
  add_scale(model, to, scale, zero_point);
  model.node("QuantizeLinear", {from, to + "_scale", to + "_zero"}, {to + "_codes"});
  model.node("DequantizeLinear", {to + "_codes", to + "_scale", to + "_zero"}, {to});
}

/// Convolutions of each kind, a residual, pooling, a join, a table and a matrix product.
onnx_model network() {
  random_source random(5);
  onnx_model model;
  const auto weights = [&](std::string_view name, const shape& extents) {
    model.constant(name, reals(extents, random.reals(detail::element_count(extents), -0.5, 0.5)));
  };
  weights("w1", {4, 3, 3, 3});
  weights("b1", {4});
  weights("w2", {4, 2, 2, 2});
  weights("w3", {32, 5});
  model.input("x", shape{dynamic_extent, 3, 4, 4}).output("y");
  model.node("Conv", {"x", "w1", "b1"}, {"conv"}, {{"pads", shape{1, 1, 1, 1}}}).node("Relu", {"conv"}, {"relu"});
  model.node("ConvTranspose", {"relu", "w2"}, {"large"}, {{"strides", shape{2, 2}}, {"group", std::int64_t{2}}});
  const attribute_map halving{{"kernel_shape", shape{2, 2}}, {"strides", shape{2, 2}}};
  model.node("MaxPool", {"large"}, {"pooled"}, halving).node("Add", {"pooled", "relu"}, {"sum"});
  model.node("Swish", {"sum"}, {"swish"}).node("Concat", {"swish", "relu"}, {"both"}, {{"axis", std::int64_t{1}}});
  model.node("AveragePool", {"both"}, {"mean"}, halving).node("Flatten", {"mean"}, {"flat"});
  return model.node("MatMul", {"flat", "w3"}, {"y"});
}

std::vector<tensor> image(std::uint64_t seed) { return {reals({1, 3, 4, 4}, random_source(seed).reals(48))}; }

}  // namespace

TEST_CASE("QuantizeLinear rounds ties to even and saturates, with scales that only a run can tell") {
  onnx_model model;
  model.input("x", shape{2, 2}).input("scale", shape{2}).constant("zero", vector_tensor<std::int8_t>({0, 100}));
  model.node("QuantizeLinear", {"x", "scale", "zero"}, {"y"}).output("y", dtype::int8);
  CHECK(model.run({reals({2, 2}, {5, 0.25F, 7, 99}), reals({2}, {2, 0.5F})}) ==
        tensor({2, 2}, std::vector<std::int8_t>{2, 100, 4, 127}));
}

TEST_CASE("DequantizeLinear takes int4 codes in blocks, the last of which may be short") {
  onnx_model model;
  model.add(encode_tensor("codes", tensor({1, 3}, std::vector<std::int8_t>{-8, 7, 3}), four_bit_type(true)));
  model.constant("scale", reals({1, 2}, {0.5F, 10})).output("y");
  CHECK(model.node("DequantizeLinear", {"codes", "scale"}, {"y"}, {{"block_size", std::int64_t{2}}}).run() ==
        reals({1, 3}, {-4, 3.5F, 30}));
}

TEST_CASE("DynamicQuantizeLinear and the integer products") {
  onnx_model model;
  model.input("x", shape{1, 2})
      .constant("w", tensor({2, 1}, std::vector<u8>{3, 10}))
      .constant("w_zero", scalar_tensor(u8{5}));
  model.node("DynamicQuantizeLinear", {"x"}, {"codes", "scale", "zero"});  // -110 to 400 in steps of 2
  model.node("MatMulInteger", {"codes", "w", "zero", "w_zero"}, {"y"}).output("y", dtype::int32);
  CHECK(model.run({reals({1, 2}, {-110, 400})}) == tensor({1, 1}, std::vector{-55 * -2 + 200 * 5}));

  onnx_model conv;
  conv.constant("x", tensor({1, 1, 2}, std::vector<u8>{3, 5})).constant("x_zero", scalar_tensor(u8{1}));
  conv.constant("w", tensor({2, 1, 2}, std::vector<u8>{1, 2, 9, 9})).constant("w_zero", vector_tensor<u8>({0, 10}));
  conv.node("ConvInteger", {"x", "w", "x_zero", "w_zero"}, {"y"}, {{"pads", shape{1, 0}}}).output("y", dtype::int32);
  CHECK(conv.run() == tensor({1, 2, 2}, std::vector{4, 10, -2, -6}));
}

TEST_CASE("a folded layer keeps the codes and the scales that the file states") {
  onnx_model model;
  model.input("x", shape{1, 2}).output("y");
  add_rounding(model, "x", "a", 0.5F, 10);
  model.constant("codes", tensor({2, 2}, std::vector<u8>{131, 126, 129, 132}))
      .constant("scales", reals({2}, {0.25F, 2}));
  model.constant("zeros", vector_tensor<u8>({128, 130})).node("DequantizeLinear", {"codes", "scales", "zeros"}, {"w"});
  add_rounding(model.node("MatMul", {"a", "w"}, {"product"}), "product", "y", 1, 100);

  const graph folded = load(model);
  REQUIRE(ops_of(folded) == "Quantize Linear Dequantize");
  const value& weights = folded.values[folded.nodes[1].inputs[1]];
  CHECK(*weights.constant == tensor({2, 2}, std::vector<std::int8_t>{3, 1, -2, 4}));
  CHECK(weights.quantized->maps == std::vector<affine>{{0.25F, 0}, {2, 2}});
  // w = [[0.75, -8], [0.25, 4]]
  CHECK(session(folded).run(std::vector{reals({1, 2}, {3, -4})})[0] == reals({1, 2}, {1, -40}));
}

TEST_CASE("scaling an image before its first QuantizeLinear needs no floats, since its range is known") {
  onnx_model model;
  model.input("x", shape{1, 2}, dtype::uint8)
      .output("y")
      .constant("mean", reals({2}, {100, 50}))
      .constant("deviation", reals({2}, {4, 8}));
  model.node("Cast", {"x"}, {"real"}, {{"to", std::int64_t{1}}}).node("Sub", {"real", "mean"}, {"centred"});
  add_rounding(model.node("Div", {"centred", "deviation"}, {"scaled"}), "scaled", "y", 0.5F, 128);
  const graph folded = load(model);
  CHECK(float_nodes(folded).empty());
  CHECK(session(folded).run(std::vector{tensor({1, 2}, std::vector<u8>{0, 250})})[0] == reals({1, 2}, {-25, 25}));
}

TEST_CASE("a node whose result has no scale stays in float, and is reported") {
  onnx_model model;
  add_rounding(model.input("x", shape{1, 2}).output("y"), "x", "a", 0.5F, 10);
  const graph folded = load(model.node("Softmax", {"a"}, {"y"}));
  CHECK(float_nodes(folded).back() == "y");
  CHECK(session(folded).run(std::vector{reals({1, 2}, {1.1F, 0.9F})})[0] == reals({1, 2}, {0.5F, 0.5F}));
}

TEST_CASE("models that ONNX Runtime quantized run in integers, to within one code of it") {
  const std::filesystem::path fixtures = "tests/formats/onnx/fixtures";
  for (const std::string format : {"qdq", "qoperator"}) {
    INFO(format);
    const graph model = load_model(fixtures / (format + ".onnx"));
    CHECK(float_nodes(model).empty());
    const float step = model.values[model.nodes.back().inputs[0]].quantized->per_tensor().scale;
    const tensor y = session(model).run(std::vector{load_array(fixtures / "x.npy")})[0];
    CHECK(largest_difference(y, load_array(fixtures / (format + "_y.npy"))) < 1.01F * step);
  }
}

TEST_CASE("a float model is written channel-first, with its results unchanged") {
  const temporary_folder folder;
  const graph model = load(network());
  save_model(model, folder / "out.onnx");
  const mapped_file file(folder / "out.onnx");
  const model_proto written = parse_model(file.text());
  CHECK(std::ranges::count(written.graph.nodes, "Transpose", &node_proto::op_type) == 1);  // of the grouped weights
  CHECK(written.graph.inputs.at(0).dims->at(0).extent == dynamic_extent);
  CHECK(largest_difference(session(read_onnx(folder / "out.onnx")).run(image(1))[0], session(model).run(image(1))[0]) <
        1e-5F);
}

TEST_CASE("a quantized model is written as QDQ, and read back as the integer model that it was") {
  const temporary_folder folder;
  sample_list samples({image(1), image(2), image(3)});
  for (const auto& [scheme, weight_type] :
       {std::pair{"w8a8", 2}, {"w7a8", 3}, {"w4a8", 22}, {"w8a16", 2}, {"w16a16", 5}, {"w8a6", 2}}) {
    INFO(std::string(scheme));
    const graph model = quantize(network().read(), samples, {.scheme = scheme}).model;
    write_onnx(model, folder / "out.onnx");
    const mapped_file file(folder / "out.onnx");
    const std::vector<tensor_proto> constants = parse_model(file.text()).graph.initializers;
    const auto weights = std::ranges::find(constants, shape{4, 3, 3, 3}, &tensor_proto::dims);
    REQUIRE(weights != constants.end());
    CHECK(weights->data_type == weight_type);

    const tensor expected = session(model).run(image(2))[0];
    const graph folded = load_model(folder / "out.onnx");
    CHECK(float_nodes(folded).empty());
    CHECK(largest_difference(session(folded).run(image(2))[0], expected) < 0.01F);
    CHECK(largest_difference(session(read_onnx(folder / "out.onnx")).run(image(2))[0], expected) < 0.05F);
  }
}

TEST_CASE("bodies are written so that they read the values around them by name") {
  onnx_model body;  // sum += x
  body.input("trip", shape{}, dtype::int64).input("go", shape{}, dtype::boolean).input("sum", shape{1});
  body.node("Add", {"sum", "x"}, {"next"}).output("go", dtype::boolean).output("next");
  const auto loop = encode_node("", "Loop", {"trips", "", "x"}, {"total"})
                        .add(node_field::attribute, encode_attribute("body", body.contents));
  const auto branch =
      encode_node("", "If", {"loops"}, {"y"})
          .add(node_field::attribute, encode_attribute("then_branch", onnx_model().add(loop).output("total").contents))
          .add(node_field::attribute, encode_attribute("else_branch", onnx_model().output("x").contents));
  onnx_model model;
  model.input("x", shape{1}).input("loops", shape{}, dtype::boolean).constant("trips", scalar_tensor(std::int64_t{3}));

  const temporary_folder folder;
  write_onnx(load(model.add(branch).output("y")), folder / "out.onnx");
  session written(read_onnx(folder / "out.onnx"));
  CHECK(written.run(std::vector{reals({1}, {5}), scalar_tensor(true)})[0] == reals({1}, {20}));
  CHECK(written.run(std::vector{reals({1}, {5}), scalar_tensor(false)})[0] == reals({1}, {5}));
}

TEST_CASE("an embedding table, a padding value beyond its range and a scatter are all quantized") {
  onnx_model model;
  model.input("ids", shape{2}, dtype::int64).output("y").constant("table", reals({3}, {-1, 0.5F, 1}));
  model.constant("pads", vector_tensor(shape{0, 1})).constant("value", scalar_tensor(3.0F));
  model.node("Gather", {"table", "ids"}, {"rows"}).node("Pad", {"rows", "pads", "value"}, {"padded"});
  model.node("ScatterElements", {"padded", "ids", "rows"}, {"y"}, {{"reduction", "add"}});
  const std::vector ids{vector_tensor(shape{2, 0})};
  sample_list samples(std::vector<std::vector<tensor>>{ids});
  const graph quantized = quantize(model.read(), samples, {.scheme = "w8a8"}).model;
  CHECK(float_nodes(quantized).empty());
  // [1, -1, 3] + [-1, 0, 1]
  CHECK(largest_difference(session(quantized).run(ids)[0], reals({3}, {0, -1, 4})) < 0.05F);
}

TEST_CASE("a model that fits no guessed size keeps the positions that TopK gives, when its scales are folded") {
  onnx_model model;
  model.input("x", shape{dynamic_extent}).output("y").constant("k", vector_tensor(shape{1000}));
  model.constant("scale", scalar_tensor(0.5F)).node("QuantizeLinear", {"x", "scale"}, {"x_codes"});
  model.node("DequantizeLinear", {"x_codes", "scale"}, {"rounded"}).node("TopK", {"rounded", "k"}, {"best", "unread"});
  model.node("QuantizeLinear", {"best", "scale"}, {"y_codes"}).node("DequantizeLinear", {"y_codes", "scale"}, {"y"});
  tensor x(dtype::float32, {1001});
  x.values<float>()[7] = 3.1F;
  tensor expected(dtype::float32, {1000});
  expected.values<float>()[0] = 3;
  CHECK(session(load(model)).run({x})[0] == expected);
}

TEST_CASE("a model that fits no guessed size is written, with ranks that follow from its inputs") {
  const temporary_folder folder;
  onnx_model model;
  model.input("x", shape{1, 1, dynamic_extent}).output("y").constant("k", vector_tensor(shape{1000}));
  model.node("TopK", {"x", "k"}, {"best", "unread"}).node("GlobalAveragePool", {"best"}, {"y"});
  write_onnx(load(model), folder / "out.onnx");
  tensor x(dtype::float32, {1, 1, 1001});
  x.values<float>()[7] = 500;
  CHECK(largest_difference(session(read_onnx(folder / "out.onnx")).run({x})[0], reals({1, 1, 1}, {0.5F})) < 1e-6F);
}

TEST_CASE("an operator that ONNX lacks is refused by name, and the earlier file stays") {
  const temporary_folder folder;
  write_file(folder / "out.onnx", "earlier");
  graph model;
  model.outputs = {model.add_node("odd", "Frobnicate", {model.add_input("x", dtype::float32, shape{1})})};
  CHECK_THROWS_WITH(write_onnx(model, folder / "out.onnx"), Contains("Frobnicate (node 'odd')"));
  CHECK(mapped_file(folder / "out.onnx").text() == "earlier");
}

}  // namespace requant::test::formats_onnx_tests
