#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <requant/data/numpy.hpp>
#include <requant/model_files.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/passes/streaming.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/context.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "support/networks.hpp"
#include "support/nodes.hpp"

namespace requant::test::streaming_tests {
namespace {

using doctest::Contains;
using floats = std::vector<float>;

/// Index `index` of `axis`, which keeps an extent of 1.
tensor part_of(const tensor& whole, std::int64_t axis, std::int64_t index) {
  const auto bound = [](std::int64_t number) { return stored(detail::vector_tensor(shape{number})); };
  return run_node("Slice", {}, {fed(whole), bound(index), bound(index + 1), bound(axis)});
}

/// The first output for each of `frames`, all joined.
floats stream(session& model, const std::vector<tensor>& frames) {
  floats joined;
  for (const tensor& frame : frames) {
    std::ranges::copy(detail::to_vector<float>(model.run({frame}).front()), std::back_inserter(joined));
  }
  return joined;
}

std::vector<tensor> frames_of(const tensor& clip, std::int64_t axis) {
  std::vector<tensor> frames;
  for (std::int64_t index = 0; index < clip.extents()[axis]; ++index) {
    frames.push_back(part_of(clip, axis, index));
  }
  return frames;
}

std::vector<tensor> single_numbers(const floats& numbers) { return frames_of({{std::ssize(numbers), 1}, numbers}, 0); }

/// y = 100 * x[now - 4] + 10 * x[now - 2] + x[now] + 0.5
graph digits_model() {
  const tensor weights({1, 3, 1}, floats{100, 10, 1});
  const tensor bias({1}, floats{0.5F});
  return node_case{"BufferTempConv", {{"dilation", 2}}, {fed(single_numbers({0})[0]), stored(weights), stored(bias)}}
      .make_graph();
}

TEST_CASE("a Fifo starts with zeros and drops its oldest frame") {
  session fifo(node_case{"Fifo", {{"size", 3}}, {fed(single_numbers({0})[0])}}.make_graph());
  CHECK(stream(fifo, single_numbers({1, 2, 3, 4})) == floats{0, 0, 1, 0, 1, 2, 1, 2, 3, 2, 3, 4});
  fifo.reset();
  CHECK(stream(fifo, single_numbers({5})) == floats{0, 0, 5});
}

TEST_CASE("a Fifo of codes starts with their zero point") {
  const tensor code({1}, std::vector<std::int16_t>{9});
  const quantization codes = codes_of<qint<16>>(1, -300);
  CHECK(run_node("Fifo", {{"size", 2}}, {fed(code, codes)}, codes) ==
        tensor({2, 1}, std::vector<std::int16_t>{-300, 9}));
}

TEST_CASE("BufferTempConv weighs frames that lie a dilation apart") {
  session digits(digits_model());
  CHECK(stream(digits, single_numbers({1, 2, 3, 4, 5, 6, 7, 8})) ==
        floats{1.5, 2.5, 13.5, 24.5, 135.5, 246.5, 357.5, 468.5});
}

TEST_CASE("a frame of another shape, and a history that is empty or vast, are refused") {
  graph model = digits_model();
  model.values[model.inputs[0]].extents = shape{dynamic_extent, 1};
  session digits(model);
  digits.run({tensor(dtype::float32, {1, 1})});
  CHECK_THROWS_WITH(digits.run({tensor(dtype::float32, {2, 1})}), Contains("frames of one shape"));
  CHECK_THROWS_WITH(run_node("Fifo", {{"size", 0}}, {fed(single_numbers({0})[0])}), Contains("is empty"));
  model.nodes.front().attributes["dilation"] = std::int64_t{1} << 60;
  CHECK_THROWS_WITH(session(model).run({tensor(dtype::float32, {1, 1})}), Contains("node 'subject'"));
}

TEST_CASE("streams share a plan, and one can take up where another was") {
  const plan planned(digits_model(), std::vector<shape>{{1, 1}});
  const auto push = [](context& into, float number) {
    into.input<float>(0)[0] = number;
    into.run();
    return into.output<float>(0)[0];
  };
  context first(planned);
  context second(planned);
  for (const float number : {1.0F, 2.0F, 3.0F, 4.0F}) {
    push(first, number);
    push(second, 9);
  }
  const std::vector<std::byte> saved(first.state().begin(), first.state().end());
  CHECK(push(first, 5) == 135.5);
  CHECK(push(second, 5) == 995.5);
  second.restore(saved);
  CHECK(push(second, 7) == 137.5);
  second.reset();
  CHECK(push(second, 7) == 7.5);
  CHECK_THROWS_WITH(second.restore(std::span(saved).first(3)), Contains("bytes, not 3"));
}

const std::string fixtures = "tests/streaming/fixtures/";

TEST_CASE("a model that quantizeml quantized gives its results exactly, and again after a reset") {
  const graph model = from_rq(to_rq(load_model(fixtures + "quantized.onnx")));
  CHECK(float_nodes(model).empty());
  const std::vector<tensor> frames = frames_of(load_array(fixtures + "frames.npy"), 0);
  const floats expected = detail::to_vector<float>(load_array(fixtures + "quantized_y.npy"));
  REQUIRE(frames.size() == 100);
  for (const isa set : available_isas()) {
    session integers(model, {.instruction_set = set});
    CHECK(stream(integers, frames) == expected);
    integers.reset();
    CHECK(stream(integers, frames) == expected);
  }

  graph raw = model;
  strip_conversions(raw);
  CHECK(session(raw).run({tensor(dtype::int8, frames[0].extents())}).front().type() == dtype::int8);
}

/// On the second half of the frames, with each element's variance over them as its signal.
double varying_sqnr_db(std::span<const float> expected, std::span<const float> actual, std::size_t frames) {
  const std::size_t frame_size = expected.size() / frames;
  const std::size_t scored = frames / 2;
  double signal = 0;
  double noise = 0;
  for (std::size_t element = 0; element < frame_size; ++element) {
    double sum = 0;
    double squares = 0;
    for (std::size_t i = (frames - scored) * frame_size + element; i < expected.size(); i += frame_size) {
      sum += expected[i];
      squares += std::pow(expected[i], 2);
      noise += std::pow(expected[i] - actual[i], 2) / static_cast<double>(scored);
    }
    signal += (squares - sum * sum / static_cast<double>(scored)) / static_cast<double>(scored - 1);
  }
  return 10 * std::log10(signal / noise);
}

TEST_CASE("a float model from quantizeml runs, and is calibrated on frames in order") {
  const graph model = load_model(fixtures + "float.onnx");
  const std::vector<tensor> frames = frames_of(load_array(fixtures + "frames.npy"), 0);
  const tensor expected = load_array(fixtures + "float_y.npy");
  const auto agreement_of = [&](const graph& candidate) {
    session streaming(candidate);
    return sqnr_db(expected, {expected.extents(), stream(streaming, frames)});
  };
  CHECK(agreement_of(model) > 110);

  std::vector<std::vector<tensor>> samples;
  std::ranges::transform(frames, std::back_inserter(samples), [](const tensor& frame) { return std::vector{frame}; });
  sample_list data(samples);
  for (const arithmetic_kind arithmetic : {arithmetic_kind::exact, arithmetic_kind::akida}) {
    const quantize_result result = quantize(model, data, {.arithmetic = arithmetic});
    CHECK(float_nodes(result.model).empty());
    CHECK(agreement_of(result.model) > 24);
    session in_integers(result.model);
    const double varying_db = varying_sqnr_db(expected.values<float>(), stream(in_integers, frames), frames.size());
    CHECK(result.sqnr_db == doctest::Approx(varying_db).epsilon(0.05));
  }
}

/// Whether the streaming form gives, frame after frame, the very numbers that `model` gives for the whole clip.
bool streams_alike(const graph& model, const tensor& clip, std::int64_t time_axis, const plan_options& options = {}) {
  session frame_by_frame(streaming_form(model, time_axis), options);
  floats expected;
  for (const tensor& frame : frames_of(session(model).run({clip}).front(), time_axis)) {
    std::ranges::copy(frame.values<float>(), std::back_inserter(expected));
  }
  return stream(frame_by_frame, frames_of(clip, time_axis)) == expected;
}

/// Dilated residual blocks on [1, T, C], each of a full and a depthwise convolution.
graph temporal_network(network& net, std::int64_t channels, std::int64_t taps) {
  value_id x = net.input({1, dynamic_extent, channels});
  for (const std::int64_t dilation : {1, 2, 5}) {
    const std::int64_t reach = (taps - 1) * dilation;
    const value_id mixed = net.add("Conv", {x, net.weights({channels, taps, channels}), net.weights({channels})},
                                   {{"dilations", shape{dilation}}, {"pads", shape{reach, 0}}, {"min", 0.0F}});
    const value_id padded =
        net.add("Conv", {mixed, net.weights({channels, taps, 1})},
                {{"dilations", shape{dilation}}, {"pads", shape{reach, reach}}, {"group", channels}});
    const value_id trimmed = net.add("Slice", {padded, net.integers({0}), net.integers({-reach}), net.integers({1})});
    x = net.add("Add", {x, net.add("Tanh", {trimmed})});
  }
  return net.ending_in({net.add("Softmax", {net.add("Linear", {x, net.weights({4, channels})})})});
}

TEST_CASE("the frame-by-frame form equals the whole-clip form bit for bit") {
  thread_pool pool(2);
  for (const auto& [channels, taps] : {std::pair{1, 2}, {7, 3}, {33, 4}}) {
    network net;
    const graph model = temporal_network(net, channels, taps);
    const tensor clip = net.noise({1, 40, channels});
    CHECK(streams_alike(model, clip, 1));
    sample_list data = net.samples(4, clip.extents());
    for (const char* scheme : {"w8a8", "w4a16"}) {
      const graph integers = quantize(model, data, {.scheme = scheme}).model;
      for (const isa set : available_isas()) {
        CHECK(streams_alike(integers, clip, 1, {set, &pool}));
      }
    }
  }
}

TEST_CASE("a 3-D model streams, spatial layers and all") {
  const graph model = load_model(fixtures + "clip.onnx");
  const tensor clip = network().noise({1, 3, 100, 4, 4});
  sample_list data({{clip}});
  CHECK(streams_alike(model, clip, 2));
  CHECK(streams_alike(quantize(model, data).model, clip, 2));
}

TEST_CASE("a node that looks ahead or across the clip is refused by name") {
  const auto refusal = [](const std::string& op, const std::vector<shape>& parameters, attribute_map attributes) {
    network net;
    std::vector<value_id> operands{net.input({1, 8, 2})};
    for (const shape& extents : parameters) {
      operands.push_back(net.weights(extents));
    }
    try {
      streaming_form(net.ending_in({net.add(op, operands, std::move(attributes))}), 1);
    } catch (const error& cause) {
      return doctest::String(cause.what());
    }
    return doctest::String("accepted");
  };
  CHECK(refusal("Conv", {{2, 3, 2}}, {{"pads", shape{2, 0}}}) == "accepted");
  CHECK(refusal("Conv", {{2, 3, 2}}, {{"pads", shape{1, 1}}}) == Contains("(Conv): it is not causal"));
  CHECK(refusal("Conv", {{2, 3, 2}}, {{"pads", shape{2, 2}}}) == Contains("after its last frame"));
  CHECK(refusal("Conv", {{2, 3, 2}}, {{"pads", shape{2, 0}}, {"strides", shape{2}}}) == Contains("stride along time"));
  CHECK(refusal("Softmax", {}, {{"axis", 1}}) == Contains("mixes the frames"));
  CHECK(refusal("ReduceMean", {}, {}) == Contains("mixes the frames"));
  CHECK(refusal("Add", {{8, 1}}, {}) == Contains("differs from one to the next"));
  CHECK(refusal("GlobalAveragePool", {}, {}) == Contains("a frame at a time"));
}

}  // namespace
}  // namespace requant::test::streaming_tests
