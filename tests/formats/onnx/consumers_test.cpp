// What is written for each runtime. The files are read back with no passes, so they show their own operators and types.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/for_target.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/formats/onnx/parse.hpp>
#include <requant/model_files.hpp>
#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::formats_onnx_tests {
namespace {

graph as_written(const graph& model, onnx_consumer consumer = onnx_consumer::onnxruntime) {
  const temporary_folder folder;
  write_onnx(model, folder / "m.onnx", {.consumer = consumer});
  return read_onnx(folder / "m.onnx");
}

/// Operand `index` of each node of the operator `op`, where that is a constant.
std::vector<tensor> constant_operands(const graph& model, const std::string& op, std::size_t index) {
  std::vector<tensor> found;
  for (const node& current : model.nodes) {
    if (current.op != op || !current.has_input(index) || !model.values[current.inputs[index]].constant) continue;
    found.push_back(*model.values[current.inputs[index]].constant);
  }
  return found;
}

/// The types of the constants that are dequantized, as in "uint8 int32".
std::string stored_types(const graph& model) {
  std::string list;
  for (const tensor& codes : constant_operands(model, "DequantizeLinear", 0)) {
    list += detail::text(list.empty() ? "" : " ", codes.type());
  }
  return list;
}

struct two_layers {
  test::network net;
  value_id hidden = net.add("Linear", {net.input({1, 8}), net.weights({8, 8}), net.weights({8})}, {{"min", 0.0F}});
  value_id scaled = net.add("Add", {net.add("Mul", {hidden, net.number(3)}), net.number(-1)});
  graph model = net.ending_in({net.add("Linear", {scaled, net.weights({4, 8}), net.weights({4})})});
  sample_list data = net.samples(32, {1, 8});
};

}  // namespace

TEST_CASE_FIXTURE(two_layers, "for ONNX Runtime, only weights that cannot saturate are int8") {
  const graph integers = quantize(model, data, {.scheme = "w8a8"}).model;
  const graph written = as_written(integers);
  CHECK(stored_types(written) == "uint8 int32 uint8 int32");
  CHECK(agreement_db(integers, written, data.sample(0)) > 45);
  CHECK(stored_types(as_written(quantize(model, data, {.scheme = "w7a8"}).model)) == "int8 int32 int8 int32");
}

TEST_CASE_FIXTURE(two_layers, "for ONNX Runtime, signed activations are written as unsigned ones") {
  const graph integers = quantize(model, data, {.arithmetic = arithmetic_kind::tflite}).model;
  const graph written = as_written(integers);
  for (const tensor& zero_point : constant_operands(written, "QuantizeLinear", 2)) {
    CHECK(zero_point.type() == dtype::uint8);
  }
  CHECK(agreement_db(integers, written, data.sample(0)) > 30);
}

TEST_CASE("what ONNX Runtime would wrongly quantize is kept from its fusions") {
  test::network net;
  const value_id x = net.input({1, 9, 2});
  const auto pooled = [&](value_id source, std::int64_t dilation) {
    return net.add("AveragePool", {source}, {{"kernel_shape", shape{2}}, {"dilations", shape{dilation}}});
  };
  const value_id in_float = net.model.add_node("kept", "Conv", {pooled(pooled(x, 1), 2), net.weights({2, 1, 2})});
  const graph model = net.ending_in({net.add("Conv", {in_float, net.weights({2, 1, 2})})});
  sample_list data = net.samples(8, {1, 9, 2});
  const temporary_folder folder;
  write_onnx(quantize(model, data, {.layers = {layer_settings_called("kept=float")}}).model, folder / "m.onnx");

  const mapped_file file(folder / "m.onnx");
  std::string written;
  for (const auto& current : detail::onnx::parse_model(file.text()).graph.nodes) {
    if (current.op_type == "Sum" || current.op_type == "Conv" || current.op_type == "AveragePool") {
      written += detail::text(current.op_type, " ");
    }
  }
  CHECK(written == "AveragePool Sum AveragePool Sum Conv Conv ");
  CHECK(agreement_db(model, load_model(folder / "m.onnx"), data.sample(0)) > 25);
}

TEST_CASE("a quantized instance normalisation is written as one, and read back in integers") {
  test::network net;
  const std::vector operands{net.input({1, 12, 3}), net.weights({3}), net.weights({3})};
  const graph model = net.ending_in({net.add("GroupNormalization", operands, {{"num_groups", std::int64_t{3}}})});
  sample_list data = net.samples(8, {1, 12, 3});
  const temporary_folder folder;
  save_model(quantize(model, data).model, folder / "m.onnx");
  CHECK(mapped_file(folder / "m.onnx").text().find("InstanceNormalization") != std::string_view::npos);
  const graph loaded = load_model(folder / "m.onnx");
  CHECK(float_nodes(loaded).empty());
  CHECK(agreement_db(model, loaded, data.sample(0)) > 35);
}

TEST_CASE("a bias that is too large for the scale of its sums is still written as int32") {
  test::network net;
  const tensor bias({2}, std::vector<float>{300, 1e-4F});
  const graph model = net.ending_in({net.add("Linear", {net.input({1, 8}), net.weights({2, 8}), net.constant(bias)})});
  sample_list data = net.samples(8, {1, 8});
  const graph written = as_written(quantize(model, data, {.scheme = "w16a16"}).model);
  CHECK(stored_types(written) == "int16 int32");
  CHECK(agreement_db(model, written, data.sample(0)) > 80);
}

TEST_CASE("a Where on booleans is written with And and Or") {
  test::network net;
  std::vector<value_id> operands;
  std::generate_n(std::back_inserter(operands), 3, [&] { return net.input({4}, dtype::boolean); });
  const graph written = as_written(net.ending_in({net.add("Where", operands)}));
  CHECK(operators_of(written).find("Where") == std::string::npos);
  const auto truths = [](bool a, bool b, bool c, bool d) { return tensor({4}, std::vector{a, b, c, d}); };
  CHECK(session(written).run({truths(true, true, false, false), truths(true, false, true, false),
                              truths(false, true, false, true)})[0] == truths(true, false, false, true));
}

TEST_CASE("a row of zeros over its norm is zero in the file too, which reads back in integers") {
  test::network net;
  const value_id x = net.input({1, 4});
  const value_id norm = net.add("Max", {net.add("ReduceL2", {x, net.integers({1})}), net.number(1e-30F)});
  const graph model = net.ending_in({net.add("Div", {x, norm})});
  sample_list data = net.samples(16, {1, 4});
  const graph integers = quantize(model, data).model;
  const tensor zeros(dtype::float32, {1, 4});
  CHECK(session(as_written(integers)).run({zeros})[0] == zeros);

  const temporary_folder folder;
  save_model(integers, folder / "m.onnx");
  const graph loaded = load_model(folder / "m.onnx");
  CHECK(float_nodes(loaded).empty());
  CHECK(operators_of(loaded).find("Add") == std::string::npos);
}

TEST_CASE("a linear Resize is written along the last axes") {
  test::network net;
  const value_id scales = net.constant(detail::vector_tensor<float>({2, 1, 3, 1}));
  const graph model =
      net.ending_in({net.add("Resize", {net.input({2, 3, 4, 5}), no_value, scales}, {{"mode", "linear"}})});
  const graph written = as_written(model);
  CHECK(constant_operands(written, "Resize", 2).at(0) == detail::vector_tensor<float>({1, 1, 2, 3}));
  CHECK(agreement_db(model, written, {net.noise({2, 3, 4, 5})}) > 100);
}

TEST_CASE("a recurrent layer is written with time as its first axis") {
  test::network net;
  const std::vector operands{
      net.input({2, 5, 3}),  net.weights({1, 12, 3}), net.weights({1, 12, 4}), no_value, no_value,
      net.weights({2, 1, 4})};
  const graph model = net.ending_in({net.add("GRU", operands, {{"layout", std::int64_t{1}}})});
  const graph written = as_written(model);
  CHECK(!std::ranges::find(written.nodes, "GRU", &node::op)->attributes.contains("layout"));
  CHECK(agreement_db(model, written, {net.noise({2, 5, 3})}) > 100);
}

TEST_CASE("signed codes of an input stay signed up to the first conversion") {
  test::network net;
  const value_id reals =
      net.add("Cast", {net.input({1, 2, 3, 3}, dtype::int8)}, {{"to", static_cast<std::int64_t>(dtype::float32)}});
  const graph model = net.ending_in({net.conv(reals, {2, 1, 1, 2})});
  const std::vector inputs{detail::converted(net.noise({1, 2, 3, 3}, -128, 127), dtype::int8)};
  sample_list data({inputs});
  CHECK(agreement_db(model, as_written(quantize(model, data).model), inputs) > 35);
}

TEST_CASE_FIXTURE(two_layers, "for TensorRT, all codes are int8 without a zero point, and the rest is float") {
  const graph written = as_written(quantize(model, data, for_target("tensorrt")).model, onnx_consumer::tensorrt);
  CHECK(stored_types(written) == "int8 int8");
  const std::vector<tensor> zero_points = constant_operands(written, "QuantizeLinear", 2);
  CHECK(zero_points.size() >= 2);
  CHECK(std::ranges::count(zero_points, tensor(dtype::int8, {})) == std::ssize(zero_points));
  CHECK(agreement_db(model, written, data.sample(0)) > 30);
}

TEST_CASE_FIXTURE(two_layers, "for OpenVINO, weights have 7 bits and no codes have 16") {
  const graph written = as_written(quantize(model, data, for_target("openvino")).model, onnx_consumer::openvino);
  CHECK(stored_types(written) == "int8 int8");
  for (const tensor& weights : constant_operands(written, "DequantizeLinear", 0)) {
    CHECK(
        std::ranges::all_of(weights.values<std::int8_t>(), [](std::int8_t code) { return -63 <= code && code <= 63; }));
  }
  for (const tensor& zero_point : constant_operands(written, "QuantizeLinear", 2)) {
    CHECK(zero_point.type() == dtype::uint8);
  }
  CHECK(agreement_db(model, written, data.sample(0)) > 30);
  CHECK_THROWS_WITH(for_target("openvino", {.scheme = "w8a8"}), "openvino takes weights of at most 7 bits");
}

TEST_CASE("for OpenVINO, a Concat is not rounded again, and an average pool reads real numbers") {
  test::network net;
  const value_id x = net.input({1, 6, 2});
  const value_id joined = net.add("Concat", {x, x}, {{"axis", std::int64_t{2}}});
  const attribute_map window{{"kernel_shape", shape{3}}, {"pads", shape{1, 1}}, {"count_include_pad", std::int64_t{1}}};
  const graph model = net.ending_in({net.add("AveragePool", {joined}, window)});
  sample_list data = net.samples(8, {1, 6, 2});
  const graph written = as_written(quantize(model, data, for_target("openvino")).model, onnx_consumer::openvino);
  CHECK(operators_of(written).find("Concat Max ") != std::string::npos);
  CHECK(agreement_db(model, written, data.sample(0)) > 35);
}

TEST_CASE("a model past the limit of one file keeps its weights beside it") {
  test::network net;
  const value_id hidden = net.add("Linear", {net.input({1, 130}), net.weights({131, 130})});
  const graph model = net.ending_in({net.add("Linear", {hidden, net.weights({129, 131})})});
  const temporary_folder folder;
  write_onnx(model, folder / "small.onnx");
  CHECK(!std::filesystem::exists(folder / "small.onnx.data"));

  write_onnx(model, folder / "large.onnx", {.most_bytes_in_one_file = 100'000});
  CHECK(std::filesystem::file_size(folder / "large.onnx") < 2000);
  CHECK(std::filesystem::file_size(folder / "large.onnx.data") == 17 * 4096 + 129 * 131 * 4);
  CHECK(agreement_db(model, read_onnx(folder / "large.onnx"), {net.noise({1, 130})}) > 120);
}

}  // namespace requant::test::formats_onnx_tests
