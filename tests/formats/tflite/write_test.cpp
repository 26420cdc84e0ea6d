// A written .tflite file computes what its model does. check_written.py gives the same small models to LiteRT, TFLite
// Micro and Vela, and sorts them into folders by Vela's verdict.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <requant/for_target.hpp>
#include <requant/formats/tflite/model_file.hpp>
#include <requant/formats/tflite/read.hpp>
#include <requant/formats/tflite/write.hpp>
#include <requant/model_files.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/quantize/quantize.hpp>

#include "formats/tflite/written.hpp"

namespace requant::test::formats_tflite_tests::writing {
namespace {

using doctest::Contains;

struct written_case {
  std::string name;
  graph model;
  sample_list samples;

  bool gives_positions() const { return name.starts_with("arg_max"); }
};

std::vector<written_case> cases_in(const std::vector<std::string>& folders) {
  std::vector<written_case> cases;
  for (const std::string& folder : folders) {
    for (const auto& file : std::filesystem::directory_iterator("tests/formats/tflite/written/" + folder)) {
      const graph model = load_model(file.path());
      const shape extents = model.values[model.inputs[0]].extents.value_or(shape{});
      cases.push_back({file.path().stem().string(), model, network().samples(8, extents, -2, 3)});
    }
  }
  REQUIRE(!cases.empty());
  return cases;
}

/// The largest difference between a model and the file that is written from it, over a stream of samples.
double change_by_writing(const graph& model, data_source& samples) {
  return largest_change(model, from_tflite(to_tflite(model)), samples);
}

graph quantized_for(const std::string& target, const graph& model, data_source& samples, std::string scheme = "w8a8") {
  return quantize(model, samples, for_target(target, {.scheme = std::move(scheme)})).model;
}

std::ptrdiff_t transposes_in(const graph& model) {
  return std::ranges::count_if(model.nodes, [](const node& each) { return each.is<ops::transpose>(); });
}

TEST_CASE("a float model reads back from .tflite with the same results") {
  for (written_case& each : cases_in({"npu", "cpu", "float"})) {
    INFO(each.name);
    CHECK(change_by_writing(each.model, each.samples) < 1e-4);
  }
}

TEST_CASE("a model that is quantized for LiteRT reads back with the same bits, and follows the float one") {
  for (written_case& each : cases_in({"npu", "cpu"})) {
    for (const std::string scheme : {"w8a8", "w8a16"}) {
      INFO(each.name, " ", scheme);
      const graph model = quantized_for("litert", each.model, each.samples, scheme);
      CHECK(change_by_writing(model, each.samples) == 0);
      if (!each.gives_positions()) CHECK(pooled_db(each.model, model, each.samples) > 24);
    }
  }
}

TEST_CASE("ethos-u accepts what Vela put on the NPU, and refuses what it left to the CPU") {
  for (written_case& each : cases_in({"npu"})) {
    INFO(each.name);
    const graph model = quantized_for("ethos-u", each.model, each.samples);
    CHECK_FALSE(to_tflite(model).empty());
    if (!each.gives_positions()) CHECK(pooled_db(each.model, model, each.samples) > 24);
  }
  for (written_case& each : cases_in({"cpu"})) {
    INFO(each.name);
    CHECK_THROWS_WITH(quantized_for("ethos-u", each.model, each.samples), Contains("ethos-u does not accept 1 node"));
  }
}

TEST_CASE("a file takes and gives codes under the model's names, channel-last and with no Transpose") {
  network net;
  const value_id hidden = net.add("Relu", {net.conv(net.input({dynamic_extent, 3, 6, 8}), {4, 3, 3, 3})});
  const graph model = net.ending_in({net.conv(hidden, {2, 1, 1, 4}), net.add("Sigmoid", {hidden})});
  sample_list samples = net.samples(4, {1, 3, 6, 8});
  graph read = from_tflite(to_tflite(quantized_for("litert", model, samples)));
  strip_conversions(read);
  CHECK(transposes_in(read) == 0);
  const value& x = read.values[read.inputs[0]];
  CHECK(x.name == "x0");
  CHECK(x.type == dtype::int8);
  CHECK(x.extents == shape{1, 6, 8, 3});
  REQUIRE(read.outputs.size() == 2);
  for (std::size_t i = 0; i < 2; ++i) {
    CHECK(read.values[read.outputs[i]].name == model.values[model.outputs[i]].name);
    CHECK(read.values[read.outputs[i]].type == dtype::int8);
  }
  CHECK(read.values[read.outputs[0]].extents == shape{1, 4, 6, 2});
}

TEST_CASE("an input of bytes keeps its meaning where the model only shifts and scales it") {
  network net;
  const value_id reals = net.add("Cast", {net.input({4}, dtype::uint8)}, {{"to", std::int64_t{0}}});
  const graph model = net.ending_in({net.add("Mul", {net.add("Sub", {reals, net.number(100)}), net.number(0.5F)})});
  const tensor bytes({4}, std::vector<std::uint8_t>{0, 99, 102, 255});
  sample_list samples({{bytes}});
  const graph read = from_tflite(to_tflite(quantized_for("litert", model, samples)));
  const tensor y = session(read).run({detail::converted(bytes, dtype::float32)})[0];
  CHECK(detail::to_vector<float>(y) == std::vector<float>{-50, -0.5F, 1, 77.5F});
}

TEST_CASE("a streaming layer keeps its frames in a variable") {
  network net;
  const value_id first = net.add("BufferTempConv", {net.input({1, 2, 4}), net.weights({6, 3, 4}), net.weights({6})},
                                 {{"dilation", std::int64_t{2}}});
  const value_id second = net.add("BufferTempConv", {first, net.weights({6, 2, 1})}, {{"group", std::int64_t{6}}});
  const graph model = net.ending_in({net.add("Fifo", {second}, {{"size", std::int64_t{3}}})});
  sample_list frames = net.samples(12, {1, 2, 4});
  CHECK(change_by_writing(model, frames) < 1e-4);
  CHECK(change_by_writing(quantized_for("litert", model, frames), frames) == 0);
}

TEST_CASE(
    "what has a builtin for floats only stays in float for LiteRT, and is refused for Ethos-U if it has no rewrite") {
  network net;
  const value_id hidden = net.add("Linear", {net.input({2, 8}), net.weights({8, 8})});
  const graph model = net.ending_in({net.add("LayerNormalization", {hidden, net.weights({8})})});
  sample_list samples = net.samples(8, {2, 8});
  CHECK(change_by_writing(quantized_for("litert", model, samples), samples) < 1e-4);
  CHECK_THROWS_WITH(quantize(model, samples, for_target("litert", {.integer_only = true})), Contains("integer-only"));
  const graph power = net.ending_in({net.add("Pow", {net.add("Exp", {hidden}), net.weights({8})})});
  CHECK_THROWS_WITH(quantized_for("ethos-u", power, samples), Contains("(Pow)"));
}

TEST_CASE("a function that is kept in floats is written as its nodes") {
  network net;
  const value_id hidden = net.add("Linear", {net.input({2, 8}), net.weights({8, 8})});
  const graph model = net.ending_in({net.add("Mul", {net.add("Sin", {hidden}), net.number(3)})});
  sample_list samples = net.samples(8, {2, 8});
  const layer_settings in_floats{.layers = [](const node& layer) { return layer.is<ops::table>(); },
                                 .keep_in_float = true};
  const graph quantized = quantize(model, samples, for_target("litert", {.layers = {in_floats}})).model;
  CHECK(operators_of(quantized) == "Quantize Linear Dequantize Sin Mul");
  CHECK(change_by_writing(quantized, samples) < 1e-5);
}

TEST_CASE("what LiteRT would compute in another way is not written") {
  network net;
  const value_id x = net.input({2, 8});
  sample_list samples = net.samples(8, {2, 8});
  const graph softmax = net.ending_in({net.add("Softmax", {x})});
  CHECK_THROWS_WITH(to_tflite(quantize(softmax, samples).model), Contains("quantize --target litert"));
  CHECK_THROWS_WITH(to_tflite(quantize(softmax, samples, {.arithmetic = arithmetic_kind::tflite}).model),
                    Contains("(Softmax): its result lacks the scale"));

  const graph odd = net.ending_in({net.add("Atan", {x}), net.add("Elu", {x}, {{"alpha", 2.0F}})});
  CHECK_THROWS_WITH(to_tflite(odd), Contains("(Atan): the target has no such operator"));
  CHECK_THROWS_WITH(to_tflite(odd), Contains("(Elu): its alpha is not 1"));
  CHECK_THROWS_WITH(to_tflite(net.ending_in({net.add("Relu", {net.input({1, dynamic_extent})})})),
                    Contains("the shape of input 'x1' is not fixed"));
}

TEST_CASE("litert: a constant that is joined to codes of 16 bits, or chosen in their place, gets the same codes") {
  network net;
  const value_id x = net.input({1, 4});
  const value_id mask = net.constant(tensor({4}, std::vector{true, false, false, true}));
  const value_id chosen = net.add("Where", {mask, x, net.number(-2)});
  const graph model = net.ending_in({net.add("Concat", {chosen, net.weights({1, 4})}, {{"axis", std::int64_t{0}}})});
  sample_list samples = net.samples(8, {1, 4});
  CHECK(pooled_db(model, quantized_for("litert", model, samples, "w8a16"), samples) > 60);
}

TEST_CASE("litert: an operator that may work in place gets a copy of a view whose memory is read again") {
  const auto slices_in = [](bool reads_again) {
    network net;
    const value_id shared = net.add("Add", {net.input({2, 8}), net.weights({8})});
    const value_id view = net.add("Reshape", {shared, net.integers({4, 4})});
    const value_id shares = net.add("Reshape", {net.add("Softmax", {view}), net.integers({2, 8})});
    const graph model = net.ending_in({net.add("Mul", {shares, reads_again ? shared : shares})});
    const std::vector<std::byte> bytes = to_tflite(model);
    const detail::tflite::reading::model_file file(bytes, detail::tflite::tflite_format);
    return std::ranges::count(file.subgraph(0)[detail::tflite::subgraph_fields::operators], std::string("SLICE"),
                              [&](const auto& step) { return file.kind_of(step); });
  };
  CHECK(slices_in(true) == 1);
  CHECK(slices_in(false) == 0);
}

TEST_CASE("litert: the transposes around a pixel shuffle merge into one") {
  network net;
  const value_id blocks = net.conv(net.input({1, 3, 5, 7}), {8, 1, 1, 3});
  const value_id larger = net.add("DepthToSpace", {blocks}, {{"blocksize", std::int64_t{2}}});
  const graph model = net.ending_in({net.conv(larger, {4, 1, 1, 2})});
  sample_list samples = net.samples(2, {1, 3, 5, 7});
  const graph lowered = lower(model, litert_target(), {.verify = &samples}).model;
  CHECK(transposes_in(from_tflite(to_tflite(lowered))) == 1);
}

}  // namespace
}  // namespace requant::test::formats_tflite_tests::writing
