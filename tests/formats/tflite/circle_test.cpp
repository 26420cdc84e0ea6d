// .circle files, both ways. record_onert.py had onert run the file that is written from each of its small models.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <requant/data/numpy.hpp>
#include <requant/files/output_file.hpp>
#include <requant/for_target.hpp>
#include <requant/formats/tflite/export/encode.hpp>
#include <requant/formats/tflite/export/file_builder.hpp>
#include <requant/formats/tflite/model_file.hpp>
#include <requant/formats/tflite/read.hpp>
#include <requant/formats/tflite/write.hpp>
#include <requant/formats/tflite/write_circle.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/quantize/quantize.hpp>

#include "formats/tflite/written.hpp"
#include "support/literals.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::formats_tflite_tests::circle {
namespace {

using doctest::Contains;
using namespace detail::tflite;

const std::filesystem::path recorded = "tests/formats/tflite/onert.npz";

/// The names of the arrays that end in `suffix`, without that.
std::vector<std::string> recorded_with(const std::string& suffix) {
  std::vector<std::string> names;
  for (const std::string& name : array_names(recorded)) {
    if (name.ends_with(suffix)) names.push_back(name.substr(0, name.size() - suffix.size()));
  }
  REQUIRE(names.size() > 60);
  return names;
}

graph recorded_model(const std::string& name) {
  const temporary_folder folder;
  write_file(folder / "model.onnx", load_array(recorded, name + "/model").bytes());
  return load_model(folder / "model.onnx");
}

sample_list samples_for(const graph& model) {
  return network().samples(8, model.values[model.inputs[0]].extents.value_or(shape{}), -2, 3);
}

/// Each builtin of a file with the type of its result, as in "CONV_2D:uint8".
std::set<std::string> kernels_in(std::span<const std::byte> bytes) {
  const reading::model_file file(bytes, circle_format);
  const std::vector<reading::table> tensors = file.subgraph(0)[subgraph_fields::tensors];
  std::set<std::string> kernels;
  for (const reading::table& step : file.subgraph(0)[subgraph_fields::operators]) {
    const value result = reading::declared_value(tensors[step[operator_fields::outputs].front()]);
    kernels.insert(detail::text(file.kind_of(step), ":", result.type));
  }
  return kernels;
}

double change_by_writing(const graph& model, data_source& samples, std::optional<circle_runtime> runtime = {}) {
  return largest_change(model, from_circle(to_circle(model, runtime)), samples);
}

graph quantized(const graph& model, data_source& samples, const std::string& scheme = "w8a8") {
  return quantize(model, samples, for_target("circle", {.scheme = scheme})).model;
}

bool has_floats_inside(const graph& model) {
  return std::ranges::any_of(model.nodes, [&](const node& each) {
    return !each.is<ops::dequantize>() && is_floating(model.values[each.outputs.back()].type);
  });
}

/// A file of one float operator, whose first operand is the input.
std::vector<std::byte> file_of(builtin code, const std::vector<tensor>& operands, const shape& result,
                               const writing::file_options& options = {}) {
  writing::file_model file{{circle_format}};
  const writing::file_builder<> make(file.main, "y");
  std::vector<writing::tensor_id> inputs =
      file.main.inputs = {file.main.add({"x", dtype::float32, operands[0].extents()})};
  for (const tensor& operand : std::span(operands).subspan(1)) {
    inputs.push_back(operand.size() == 0 ? no_tensor : make.constant(operand));
  }
  file.main.outputs = {make.emit(code, inputs, {"y", dtype::float32, result}, options)};
  return writing::encoder<>().encode(file);
}

TEST_CASE("a .circle file gives what onert gave, but that onert's means and bilinear resizes may be a code apart") {
  for (const std::string& name : recorded_with("/file")) {
    INFO(name);
    const tensor file = load_array(recorded, name + "/file");
    graph model = from_circle(file.bytes());
    strip_conversions(model);
    const tensor expected = load_array(recorded, name + "/y");
    const tensor found = session(model).run({load_array(recorded, name + "/x")})[0];
    const std::set<std::string> kernels = kernels_in(file.bytes());
    const bool rounds_otherwise = kernels.contains("MEAN:uint8") || kernels.contains("RESIZE_BILINEAR:uint8");
    CHECK(found.type() == expected.type());
    CHECK(largest_difference(found, expected) <= (is_floating(found.type()) ? 1e-4 : rounds_otherwise ? 1 : 0));
  }
}

TEST_CASE("a model is written in the kernels that onert ran for it, and reads back with the same results") {
  for (const std::string& name : recorded_with("/model")) {
    INFO(name);
    const graph model = recorded_model(name);
    sample_list samples = samples_for(model);
    CHECK(change_by_writing(model, samples) < 1e-4);
    if (name == "bilinear_3") continue;
    const graph codes = quantized(model, samples);
    CHECK(change_by_writing(codes, samples) <= (has_floats_inside(codes) ? 1e-4 : 0));
    const std::set<std::string> ran = kernels_in(load_array(recorded, name + "/bytes/file").bytes());
    std::set<std::string> written = kernels_in(to_circle(codes));
    std::erase_if(written, [](const std::string& kernel) { return kernel.starts_with("RESHAPE"); });
    CHECK(std::ranges::includes(ran, written));
  }
}

TEST_CASE("with 16-bit activations the weights are int16, and the file reads back with the same bits") {
  for (const char* name : {"conv_odd_padding", "conv_groups", "depthwise", "transposed_rectified", "linear_to_one",
                           "max_pool", "mean_of_line", "table_between_layers", "slice_of_pixels", "nearest_2"}) {
    const graph model = recorded_model(name);
    sample_list samples = samples_for(model);
    for (const std::string scheme : {"w8a16", "w16a16"}) {
      INFO(name, " ", scheme);
      const graph codes = quantized(model, samples, scheme);
      CHECK(pooled_db(model, codes, samples) > (scheme == "w8a16" ? 35 : 60));
      CHECK(change_by_writing(codes, samples) == 0);
      const graph read = from_circle(to_circle(codes));
      CHECK(std::ranges::count(read.values, dtype::int8, &value::type) == 0);
      CHECK_THROWS_WITH(to_circle(codes, circle_runtime::onert), Contains("no kernel for"));
    }
  }
}

TEST_CASE("Circle's own builtins are written for the runtime that has them") {
  const auto kernels = [](const graph& model, circle_runtime runtime) {
    sample_list samples = samples_for(model);
    CHECK(change_by_writing(model, samples, runtime) < 1e-5);
    return kernels_in(to_circle(model, runtime));
  };
  CHECK(kernels(recorded_model("rms_norm"), circle_runtime::onert).contains("RMS_NORM:float32"));
  CHECK(kernels(recorded_model("instance_norm"), circle_runtime::interpreter).contains("INSTANCE_NORM:float32"));
  CHECK_FALSE(kernels(recorded_model("instance_norm"), circle_runtime::onert).contains("INSTANCE_NORM:float32"));

  network net;
  const value_id steps =
      net.add("GRU", {net.input({5, 1, 4}), net.weights({1, 9, 4}), net.weights({1, 9, 3}), net.weights({1, 18})},
              {{"linear_before_reset", 1}});
  const value_id last = net.model.nodes.back().outputs.emplace_back(net.model.add_value({.name = "last"}));
  CHECK(kernels(net.ending_in({last}), circle_runtime::interpreter) == std::set<std::string>{"GRU:float32"});
  CHECK_FALSE(kernels(net.ending_in({steps}), circle_runtime::interpreter).contains("GRU:float32"));
}

TEST_CASE("GRU has the gates update, reset and candidate, and its weights for the input come first") {
  // From the state 0.5, with x = 1 and then 0. The update gate is sigmoid(ln 3) = 0.75, and then 0.5; the reset gate is
  // 0.5. So h = 0.375 + 0.25 tanh(1 + 0.5 (2 * 0.5 + 1)) = 0.6160069, and then 0.5 h + 0.5 tanh(0.5 (2 h + 1)).
  const std::vector operands{floats({2, 1, 1}, {1, 0}), floats({3, 1}, {std::log(3.0F), 0, 1}),
                             floats({0}, {}),           floats({3, 1}, {0, 0, 2}),
                             floats({3}, {0, 0, 1}),    floats({1, 1}, {0.5F})};
  const graph model = from_circle(file_of(circle_builtin::gru, operands, {1, 1, 1}));
  CHECK(largest_difference(session(model).run({operands[0]})[0], floats({1, 1, 1}, {0.7110912F})) < 1e-5);

  const auto every_step = writing::file_options{gru_options::type}.set(gru_options::return_sequences, true);
  CHECK_THROWS_WITH(from_circle(file_of(circle_builtin::gru, operands, {2, 1, 1}, every_step)),
                    Contains("(GRU): it can give only its last state"));
}

TEST_CASE("INSTANCE_NORM of three axes has its channels second, and may have one factor for all") {
  const std::vector operands{floats({1, 2, 2}, {1, 3, 10, 4}), floats({1}, {2}), floats({2}, {0, 1})};
  const auto options =
      writing::file_options{instance_norm_options::type}.set(instance_norm_options::activation, activation_kind::relu);
  const graph model = from_circle(file_of(circle_builtin::instance_norm, operands, {1, 2, 2}, options));
  CHECK(largest_difference(session(model).run({operands[0]})[0], floats({1, 2, 2}, {0, 2, 3, 0})) < 1e-5);
}

TEST_CASE("no operator reads an output, since onert would then reuse its memory") {
  network net;
  const value_id first = net.add("Tanh", {net.input({4})});
  const std::vector<std::byte> bytes = to_circle(net.ending_in({first, net.add("Exp", {net.add("Neg", {first})})}));
  const reading::model_file file(bytes, circle_format);
  const std::vector<std::int32_t> outputs = file.subgraph(0)[subgraph_fields::outputs];
  for (const reading::table& step : file.subgraph(0)[subgraph_fields::operators]) {
    CHECK(std::ranges::count(outputs, step[operator_fields::inputs].front()) == 0);
  }
  const graph read = from_circle(bytes);
  CHECK(read.values[read.outputs[0]].name == net.model.values[first].name);
}

TEST_CASE("each format refuses the other's files, and an operator of Circle that is not read is named") {
  network net;
  const graph model = net.ending_in({net.add("Relu", {net.input({2})})});
  CHECK_THROWS_WITH(from_circle(to_tflite(model)), "it is not a .circle file");
  CHECK_THROWS_WITH(from_tflite(to_circle(model)), "it is not a .tflite file");
  CHECK_THROWS_WITH(from_circle(file_of(builtin{-7}, {floats({1}, {0})}, {1})), Contains("ROPE"));
}

TEST_CASE("what ONE would compute in another way, or not at all, is not written") {
  const auto for_litert = [](const std::string& name) {
    const graph model = recorded_model(name);
    sample_list samples = samples_for(model);
    return quantize(model, samples, for_target("litert")).model;
  };
  CHECK_THROWS_WITH(to_circle(for_litert("average_pool")), Contains("rounds ties in another way"));
  CHECK_THROWS_WITH(to_circle(for_litert("linear_to_one")), Contains("quantize --target circle"));
  CHECK_THROWS_WITH(to_circle(for_litert("attention")), Contains("no kernel for BATCH_MATMUL of uint8"));
  network net;
  CHECK_THROWS_WITH(to_circle(net.ending_in({net.add("Fifo", {net.input({2})}, {{"size", 3}})})),
                    Contains("(Fifo): there is no kernel for VAR_HANDLE"));
}

TEST_CASE("a model is quantized for Circle, and written") {
  const graph model = recorded_model("classifier");
  sample_list samples = samples_for(model);
  const temporary_folder folder;
  const quantize_result result = quantize(model, samples, for_target("circle"));
  write_circle(result.model, folder / "model.circle", circle_runtime::onert);
  CHECK(largest_change(result.model, load_model(folder / "model.circle"), samples) == 0);
}

}  // namespace
}  // namespace requant::test::formats_tflite_tests::circle
