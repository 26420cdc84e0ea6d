// Operators that ONNX lacks are written as others. check_converted.py gives such files to ONNX Runtime.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <requant/data/numpy.hpp>
#include <requant/formats/onnx.hpp>
#include <requant/formats/tflite/read.hpp>
#include <requant/model_files.hpp>

#include "support/literals.hpp"
#include "support/networks.hpp"
#include "support/temporary_folder.hpp"

namespace requant::test::formats_onnx_tests::spelt {
namespace {

graph through_onnx(const graph& model) {
  const temporary_folder folder;
  write_onnx(model, folder / "m.onnx");
  return read_onnx(folder / "m.onnx");
}

/// The first output for each frame, with the states that follow the model's own inputs carried from zeros.
std::vector<tensor> carried_through(const graph& written, const std::vector<std::vector<tensor>>& frames) {
  std::vector<tensor> states;
  for (std::size_t index = frames[0].size(); index < written.inputs.size(); ++index) {
    const value& state = written.values[written.inputs[index]];
    CHECK(state.name == detail::text("state.", states.size()));
    states.emplace_back(state.type, state.extents.value_or(shape{}));
  }
  session running(written);
  std::vector<tensor> results;
  for (std::vector<tensor> inputs : frames) {
    inputs.insert(inputs.end(), states.begin(), states.end());
    const std::vector<tensor> outputs = running.run(inputs);
    states.assign(outputs.end() - std::ssize(states), outputs.end());
    results.push_back(outputs[0]);
  }
  return results;
}

/// The lowest SQNR of a written model over a stream, against the model itself.
double stream_db(const graph& model, const std::vector<std::vector<tensor>>& frames) {
  const std::vector<tensor> found = carried_through(through_onnx(model), frames);
  session running(model);
  double lowest = 999;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    lowest = std::min(lowest, sqnr_db(running.run(frames[index])[0], found[index]));
  }
  return lowest;
}

tensor written_result(const std::string& op, const std::vector<tensor>& operands,
                      const attribute_map& attributes = {}) {
  test::network net;
  std::vector<value_id> inputs;
  for (const tensor& operand : operands) {
    inputs.push_back(net.input(operand.extents(), operand.type()));
  }
  const value_id y = net.add(op, inputs, attributes);
  net.model.values[y].type = operands[0].type();
  return session(through_onnx(net.ending_in({y}))).run(operands)[0];
}

TEST_CASE("the steps of integer arithmetic keep their results in ONNX") {
  const tensor x = longs({8}, {5, 6, 7, 10, -5, -6, -10, 3});
  const tensor distances = longs({8}, {1, 2, 1, 2, 1, 2, 2, 0});
  CHECK(written_result("RoundingShift", {x, distances}) == longs({8}, {2, 2, 4, 2, -2, -2, -2, 3}));
  CHECK(written_result("RoundingShift", {longs({1}, {-3}), longs({1}, {-2})}) == longs({1}, {-12}));
  CHECK(written_result("BitShift", {x, distances}, {{"direction", "RIGHT"}}) ==
        longs({8}, {2, 1, 3, 2, -3, -2, -3, 3}));
  CHECK(written_result("BitShift", {x, distances}, {{"direction", "LEFT"}}) ==
        longs({8}, {10, 24, 14, 40, -10, -24, -40, 3}));
  CHECK(written_result("BitLength", {longs({5}, {0, -1, 255, -256, 256})}) == longs({5}, {0, 0, 8, 8, 9}));
}

TEST_CASE("patches that no Linear reads keep their order in ONNX") {
  const tensor line = floats({1, 3, 2}, {1, 2, 3, 4, 5, 6});
  CHECK(written_result("Im2Row", {line}, {{"kernel_shape", shape{2}}, {"pads", shape{1, 0}}}) ==
        floats({1, 3, 4}, {0, 0, 1, 2, 1, 2, 3, 4, 3, 4, 5, 6}));
}

TEST_CASE("streaming layers take and give their frames as states") {
  test::network net;
  const value_id fifo = net.add("Fifo", {net.input({1})}, {{"size", 3}});
  net.model.values[fifo].extents = shape{3, 1};
  const auto frame = [](float x) { return std::vector{floats({1}, {x})}; };
  CHECK(carried_through(through_onnx(net.ending_in({fifo})), {frame(1), frame(2), frame(3), frame(4)}) ==
        std::vector{floats({3, 1}, {0, 0, 1}), floats({3, 1}, {0, 1, 2}), floats({3, 1}, {1, 2, 3}),
                    floats({3, 1}, {2, 3, 4})});

  test::network other;
  const value_id layer =
      other.add("BufferTempConv", {other.input({1, 2, 4}), other.weights({6, 3, 2}), other.weights({6})},
                {{"dilation", 2}, {"group", 2}});
  std::vector<std::vector<tensor>> frames(8);
  std::ranges::generate(frames, [&] { return std::vector{other.noise({1, 2, 4})}; });
  CHECK(stream_db(other.ending_in({layer}), frames) > 100);
}

TEST_CASE("an LSTM that clips its cell does so in ONNX") {
  for (const std::int64_t layout : {0, 1}) {
    test::network net;
    const value_id y = net.add("LSTM",
                               {net.input({5, 2, 4}), net.weights({1, 12, 4}), net.weights({1, 12, 3}),
                                net.weights({1, 24}), no_value, no_value, no_value, net.weights({1, 9})},
                               {{"cell_clip", 0.2F}, {"layout", layout}});
    CHECK(stream_db(net.ending_in({y}), {{net.noise({5, 2, 4}, -3, 3)}}) > 100);
  }
}

TEST_CASE("every recorded .tflite file is written as ONNX, and those with a state keep their results over a stream") {
  const std::filesystem::path recorded = "tests/formats/tflite_reading/fixtures/recorded.npz";
  std::size_t with_state = 0;
  for (const std::string& name : array_names(recorded)) {
    if (!name.ends_with("/file")) continue;
    INFO(name);
    const graph model = from_tflite(load_array(recorded, name).bytes());
    if (through_onnx(model).inputs.size() == model.inputs.size()) continue;
    ++with_state;
    const value& x = model.values[model.inputs[0]];
    test::network net;
    std::vector<std::vector<tensor>> frames(5);
    std::ranges::generate(frames, [&] { return std::vector{net.noise(x.extents.value_or(shape{}), -2, 2)}; });
    CHECK(stream_db(model, frames) > 30);
  }
  CHECK(with_state >= 6);
}

TEST_CASE("a layer's plain bias counts in the steps of its sums, and a Reshape may label integers as codes") {
  test::network net;
  const auto with_scale = [&](value_id id, float scale) {
    net.model.values[id].type = dtype::int8;
    net.model.values[id].quantized = quantization{{{scale}}, qint<8>::codes};
    return id;
  };
  const value_id x = with_scale(net.add("Reshape", {net.input({2}, dtype::int8), net.integers({1, 2})}), 0.5F);
  const value_id weights = with_scale(net.constant(tensor({1, 2}, std::vector<std::int8_t>{4, 8})), 0.25F);
  const value_id bias = net.constant(tensor({1}, std::vector<std::int32_t>{16}));
  const value_id y = net.add("Dequantize", {with_scale(net.add("Linear", {x, weights, bias}), 1)});
  // (2 * 4 + 3 * 8 + 16) / 8
  CHECK(session(through_onnx(net.ending_in({y}))).run({tensor({2}, std::vector<std::int8_t>{2, 3})})[0] ==
        floats({1, 1}, {6}));
}

TEST_CASE("codes that a Pad leaves as plain integers are padded with their zero point") {
  test::network net;
  const value_id x = net.add("Reshape", {net.input({2}, dtype::int8), net.integers({2})});
  net.model.values[x].type = dtype::int8;
  net.model.values[x].quantized = quantization{{{0.5F, 3}}, qint<8>::codes};
  const graph model = net.ending_in({net.add("Pad", {x, net.integers({1, 0})})});
  CHECK(session(through_onnx(model)).run({tensor({2}, std::vector<std::int8_t>{7, -9})})[0] ==
        tensor({3}, std::vector<std::int8_t>{3, 7, -9}));
}

TEST_CASE("a Pad of some axes lists them all, in the layout that it is written in") {
  test::network net;
  const value_id x = net.add("Transpose", {net.input({1, 1, 2})}, {{"perm", shape{2, 0, 1}}});
  const value_id y = net.add("Pad", {x, net.integers({1, 0, 0, 1}), no_value, net.integers({0, -1})});
  const graph written = through_onnx(net.ending_in({y}));
  const auto pad = std::ranges::find(written.nodes, "Pad", &node::op);
  REQUIRE(pad != written.nodes.end());
  CHECK_FALSE(pad->has_input(3));
  CHECK(session(written).run({floats({1, 1, 2}, {5, 7})})[0] == floats({3, 1, 2}, {0, 0, 5, 0, 7, 0}));
}

TEST_CASE("a dilated convolution that keeps its size states its padding") {
  test::network net;
  const value_id y = net.add("Conv", {net.input({1, 8, 9, 2}), net.weights({3, 2, 3, 2})},
                             {{"auto_pad", "SAME_UPPER"}, {"dilations", shape{3, 2}}, {"strides", shape{1, 2}}});
  const graph written = through_onnx(net.ending_in({y}));
  const auto layer = std::ranges::find(written.nodes, "Conv", &node::op);
  REQUIRE(layer != written.nodes.end());
  CHECK(std::get<shape>(layer->attributes.at("pads")) == shape{1, 2, 2, 2});
}

}  // namespace
}  // namespace requant::test::formats_onnx_tests::spelt
