#include <doctest/doctest.h>

#include <cmath>
#include <string>

#include <requant/evaluate/noise_meter.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/quantize/judge/view_meter.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "support/networks.hpp"

namespace requant::test::pipeline_tests {
namespace {

const shape image{1, 3, 12, 10};

/// A residual block, a depthwise layer with hard-swish, pooling and a classifier.
graph small_cnn(network& net) {
  const attribute_map same{{"pads", shape{1, 1, 1, 1}}};
  const value_id input = net.input({dynamic_extent, 3, dynamic_extent, dynamic_extent});
  const value_id stem = net.add("Relu", {net.conv(input, {16, 3, 3, 3}, same)});
  value_id x = net.add("Relu", {net.add("Add", {net.conv(stem, {16, 3, 3, 16}, same), stem})});
  x = net.add("HardSwish", {net.conv(x, {16, 3, 3, 1}, {{"group", std::int64_t{16}}, {"strides", shape{2, 2}}})});
  x = net.add("Flatten", {net.add("GlobalAveragePool", {net.add("Transpose", {x}, {{"perm", shape{0, 2, 3, 1}}})})});
  return net.ending_in({net.add("Add", {net.add("MatMul", {x, net.weights({16, 64})}), net.weights({64})})});
}

bool mentions(const std::vector<std::string>& lines, std::string_view words) {
  return std::ranges::any_of(lines, [&](const std::string& line) { return line.find(words) != std::string::npos; });
}

TEST_CASE("channels are smoothed through the Reshape that an exporter puts before a Gemm") {
  test::network net;
  tensor gain = net.noise({32}, 0.5, 1);
  tensor weights = net.noise({8, 32});
  gain.values<float>()[0] = 100;
  for (std::size_t output = 0; output < 8; ++output) {
    weights.values<float>()[output * 32] /= 100;
  }
  const value_id normalised = net.add("LayerNormalization", {net.input({1, 6, 32}), net.constant(gain)});
  const value_id rows = net.add("Reshape", {normalised, net.integers({-1, 32})});
  const graph model = net.ending_in({net.add("Linear", {rows, net.constant(weights)})});
  sample_list data = net.samples(16, {1, 6, 32});
  // Another arithmetic, so that no widening makes up for it.
  const graph smoothed = quantize(model, data, {.arithmetic = arithmetic_kind::tflite}).model;
  CHECK(test::operators_of(smoothed).ends_with("LayerNormalization Linear Reshape Dequantize"));
  const graph plain = quantize(model, data, {.scheme = "w8a8", .arithmetic = arithmetic_kind::tflite}).model;
  CHECK(test::agreement_db(model, smoothed, data.sample(0)) > test::agreement_db(model, plain, data.sample(0)) + 10);
}

TEST_CASE("a model that its target restates is measured again") {
  network net;
  const graph model = net.ending_in({net.add("Linear", {net.input({1, 8}), net.weights({8, 8})})});
  sample_list data = net.samples(4, {1, 8});
  quantize_options options;
  options.target.restate = [&](graph& integer, std::span<const std::vector<shape>> sample_shapes, const registry&,
                               std::vector<std::string>& notes) {
    REQUIRE(sample_shapes.size() == 1);  // the samples all have the same
    CHECK(sample_shapes.front() == std::vector<shape>{shape{1, 8}});
    integer = model;
    notes.emplace_back("went back to float");
    return true;
  };
  const quantize_result result = quantize(model, data, options);
  CHECK(result.sqnr_db > 100);
  CHECK(mentions(result.notes, "went back to float"));
}

TEST_CASE("scores that share a large offset are judged by their differences") {
  const tensor expected({1, 2}, std::vector{-81.0F, -79.0F});
  const tensor actual({1, 2}, std::vector{-78.5F, -77.5F});
  const auto measured = [&](detail::view::kind kind) {
    const detail::view_meter meter({.is = kind}, std::vector{&expected});
    return detail::noise_meter{meter.signal_of_first(1), meter.noise_of(0, expected, actual)};
  };
  CHECK(measured(detail::view::kind::whole).noise == 2.5 * 2.5 + 1.5 * 1.5);
  CHECK(measured(detail::view::kind::contrast).signal == 4);  // the variance of -1 and 1, which is 2, for each
  CHECK(measured(detail::view::kind::contrast).noise == 0.5);
}

}  // namespace

TEST_CASE("a quantized network is integer-only, close to float, and takes sizes that calibration never saw") {
  network net;
  const graph model = small_cnn(net);
  sample_list data = net.samples(16, image);
  const quantize_result result = quantize(model, data);
  CHECK(float_nodes(result.model).empty());
  CHECK(result.warnings.empty());
  CHECK(result.sqnr_db > 30);
  CHECK(agreement_db(model, result.model, {net.noise({2, 3, 9, 14})}) > 28);
  CHECK(std::ranges::is_sorted(result.layers, {}, &layer_damage::sqnr_db));
  CHECK(to_rq(quantize(model, data).model) == to_rq(result.model));
}

TEST_CASE("every scheme and arithmetic gives the same bits on every instruction set, with threads, and once saved") {
  network net;
  const graph model = small_cnn(net);
  sample_list data = net.samples(8, image);
  const std::vector inputs = data.sample(0);
  thread_pool threads(3);
  const auto check = [&](const quantize_options& options, double least_db) {
    INFO(options.scheme, " ", std::string(to_string(options.arithmetic)));
    const graph quantized = quantize(model, data, options).model;
    CHECK(float_nodes(quantized).empty());
    CHECK(agreement_db(model, quantized, inputs) > least_db);
    const std::vector<tensor> expected = session(quantized, {isa::scalar}).run(inputs);
    for (const isa set : available_isas()) {
      CHECK(session(from_rq(to_rq(quantized)), {set, &threads}).run(inputs) == expected);
    }
  };
  check({.scheme = "w4a8"}, 10);
  check({.scheme = "w4b8a16"}, 10);
  check({.scheme = "W6A6"}, 18);
  check({.scheme = "w8a16"}, 36);
  check({.scheme = "w16a16"}, 65);
  for (std::size_t kind = 0; kind < detail::arithmetic_names.size(); ++kind) {
    check({.arithmetic = static_cast<arithmetic_kind>(kind)}, 20);
  }
}

TEST_CASE("4-bit weights are stored packed") {
  network net;
  const graph model = net.ending_in({net.add("MatMul", {net.input({1, 256}), net.weights({256, 32})})});
  sample_list data = net.samples(2, {1, 256});
  const graph wide = quantize(model, data, {.scheme = "w8a8"}).model;
  const graph narrow = quantize(model, data, {.scheme = "w4a8"}).model;
  CHECK(weight_bytes(wide) == 256 * 32 + 32 * (4 + 5));
  CHECK(weight_bytes(narrow) == 256 * 32 / 2 + 32 * (4 + 5));
  CHECK(to_rq(narrow).size() <= to_rq(wide).size() - 256 * 32 / 2);
}

TEST_CASE("bounded weights cannot overflow a 16-bit lane") {
  network net;
  const tensor weights({1, 8}, std::vector<float>{1, 1, 0, -1, 1, 1, 0, 0});
  const graph model = net.ending_in({net.add("Linear", {net.input({1, 8}), net.constant(weights)})});
  sample_list data = net.samples(2, {1, 8});
  const auto first_code = [&](weight_bound bound) {
    const quantize_result result = quantize(model, data, {.scheme = "w8a8", .bound = bound});
    CHECK(mentions(result.notes, "bounding") == (bound != weight_bound::none));
    return result.model.values[result.model.nodes[1].inputs[1]].constant->values<std::int8_t>()[0];
  };
  CHECK(first_code(weight_bound::none) == 127);
  CHECK((first_code(weight_bound::pairs) == 63 || first_code(weight_bound::pairs) == 64));  // 127 / 2
  CHECK((first_code(weight_bound::quads) == 31 || first_code(weight_bound::quads) == 32));  // 126 / 4
}

TEST_CASE("channels of zero or tiny weights keep their bias, also after an activation that never fires") {
  network net;
  const value_id x = net.input({1, 2});
  const tensor weights({3, 2}, std::vector<float>{0, 0, 1e-9F, -1e-9F, 0.5F, 0.25F});
  const value_id bias = net.constant(detail::vector_tensor<float>({0.75F, -1, 0.125F}));
  const auto quantized_db = [&](value_id input) {
    const graph model = net.ending_in({net.add("Linear", {input, net.constant(weights), bias})});
    sample_list data = net.samples(16, {1, 2});
    return agreement_db(model, quantize(model, data).model, data.sample(3));
  };
  CHECK(quantized_db(x) > 45);
  CHECK(quantized_db(net.add("Relu", {net.add("Sub", {x, net.weights({2}, 5, 6)})})) > 60);
}

TEST_CASE("integer inputs stay exact through a cast, a shift and a scale") {
  network net;
  const value_id real =
      net.add("Cast", {net.input({3}, dtype::uint8)}, {{"to", static_cast<std::int64_t>(dtype::float32)}});
  const graph model = net.ending_in({net.add("Mul", {net.add("Sub", {real, net.number(128)}), net.number(0.25F)})});
  const std::vector inputs{detail::vector_tensor<std::uint8_t>({0, 129, 255})};
  sample_list data({inputs});
  CHECK(session(quantize(model, data).model).run(inputs)[0] == detail::vector_tensor<float>({-32, 0.25F, 31.75F}));
}

TEST_CASE("a tensor that would wreck the result is widened, unless the scheme is named") {
  // The first channel is 300 times the others, and the second layer weighs it accordingly.
  network net;
  tensor first = net.noise({8, 8});
  tensor second = net.noise({8, 8});
  for (std::size_t i = 0; i < 8; ++i) {
    first.values<float>()[i] *= 300;
    second.values<float>()[8 * i] /= 300;
  }
  const value_id hidden = net.add("Linear", {net.input({4, 8}), net.constant(first)});
  const graph model = net.ending_in({net.add("Linear", {hidden, net.constant(second)})});
  sample_list data = net.samples(16, {4, 8});
  const std::string culprit = model.values[hidden].name;

  const quantize_result literal = quantize(model, data, {.scheme = "w8a8"});
  CHECK(literal.sqnr_db < 15);
  CHECK(mentions(literal.warnings, culprit));
  const quantize_result widened = quantize(model, data);
  CHECK(widened.sqnr_db > 35);
  CHECK(mentions(widened.notes, culprit));
}

TEST_CASE("an offset that all scores share does not hide their damage from the warning") {
  // Scores lie around -80 and differ by about 1. A hidden channel that dwarfs the rest makes errors of that size.
  const auto quantized_with = [](float outlier, const std::string& scheme) {
    network net;
    tensor first = net.noise({8, 8});
    tensor second = net.noise({128, 8});
    for (std::size_t i = 0; i < 8; ++i) {
      first.values<float>()[i] *= outlier;
    }
    for (std::size_t i = 0; i < 128; ++i) {
      second.values<float>()[8 * i] /= outlier;
    }
    const value_id hidden = net.model.add_node("hidden", "Linear", {net.input({4, 8}), net.constant(first)});
    const value_id scores = net.add("Linear", {hidden, net.constant(second), net.weights({128}, -80.1, -79.9)});
    sample_list data = net.samples(16, {4, 8});
    const graph model = net.ending_in({scores});
    quantize_result result = quantize(model, data, {.scheme = scheme});
    CHECK(pooled_db(model, result.model, data) > 30);
    return result;
  };
  const quantize_result wrecked = quantized_with(300, "w8a8");
  CHECK(wrecked.sqnr_db < 12);
  CHECK(mentions(wrecked.warnings, "the most damage is done at 'hidden'"));
  CHECK(mentions(wrecked.warnings, "--layer 'hidden=a16'"));
  CHECK(quantized_with(1, "w8a8").warnings.empty());
  CHECK(quantized_with(300, "").sqnr_db > 30);
}

TEST_CASE("a transformer block keeps its accuracy when one channel and one token dwarf the rest") {
  network net;
  tensor table = net.noise({6, 16});
  std::ranges::for_each(table.values<float>().first(16), [](float& x) { x *= 40; });
  tensor gain = net.noise({16}, 0.5, 1);
  tensor weights = net.noise({16, 16});
  gain.values<float>()[0] *= 50;
  for (std::size_t row = 0; row < 16; ++row) {
    weights.values<float>()[16 * row] /= 50;
  }
  const value_id embedded = net.add("Gather", {net.constant(table), net.input({dynamic_extent}, dtype::int64)});
  const value_id normalised = net.add("LayerNormalization", {embedded, net.constant(gain)});
  const graph model = net.ending_in({net.add("Linear", {normalised, net.constant(weights)})});
  sample_list data({{detail::vector_tensor(shape{0, 1, 2})}, {detail::vector_tensor(shape{3, 4, 5, 1})}});

  const quantize_result result = quantize(model, data);
  CHECK(float_nodes(result.model).empty());
  CHECK_FALSE(mentions(result.notes, "widened"));
  CHECK(agreement_db(model, result.model, data.sample(1)) > 33);
  CHECK(quantize(model, data, {.scheme = "w8a8"}).sqnr_db < result.sqnr_db - 10);
}

TEST_CASE("a spelt-out rotary embedding moves its halves without rounding them") {
  network net;
  value_id x = net.input({1, 32, 8});
  SUBCASE("as it comes") {}
  SUBCASE("after its heads are moved") { x = net.add("Transpose", {x}, {{"perm", shape{1, 0, 2}}}); }
  const auto half = [&](std::int64_t first) {
    return net.add("Slice", {x, net.integers({first}), net.integers({first + 4}), net.integers({-1})});
  };
  const value_id turned = net.add("Concat", {net.add("Neg", {half(4)}), half(0)}, {{"axis", std::int64_t{-1}}});
  const value_id straight = net.add("Mul", {x, net.weights({32, 8})});
  const graph model = net.ending_in({net.add("Add", {straight, net.add("Mul", {turned, net.weights({32, 8})})})});
  sample_list data = net.samples(16, {1, 32, 8});
  const graph quantized = quantize(model, data).model;
  CHECK(operators_of(quantized).find("Table") == std::string::npos);
  CHECK(operators_of(quantized).find("Requantize") == std::string::npos);
  CHECK(agreement_db(model, quantized, data.sample(0)) > 46.5);  // rounding x alone gives 20 log10(255) = 48.1 dB
}

TEST_CASE("a mask that arrives as an input never enters a range") {
  network net;
  const value_id scores = net.input({1, 4});
  const graph model = net.ending_in({net.add("Softmax", {net.add("Add", {scores, net.input({4})})})});
  const auto masked = [&](const std::vector<float>& mask) {
    return std::vector{net.noise({1, 4}), detail::vector_tensor(mask)};
  };
  sample_list data({masked({0, 0, 0, 0}), masked({0, 0, -INFINITY, 0}), masked({0, -3e38F, 0, -1e4F})});
  const graph quantized = quantize(model, data).model;
  CHECK(float_nodes(quantized).empty());
  CHECK(agreement_db(model, quantized, data.sample(1)) > 40);
  CHECK(agreement_db(model, quantized, data.sample(2)) > 40);
}

TEST_CASE("the parts of an output that joins unlike ranges keep their own scales") {
  network net;
  const value_id x = net.input({1, 4});
  const value_id boxes = net.add("Linear", {x, net.weights({4, 4}, -1e5, 1e5)});
  const graph model = net.ending_in({net.add("Concat", {boxes, net.add("Sigmoid", {x})}, {{"axis", std::int64_t{1}}})});
  sample_list data = net.samples(16, {1, 4});
  const graph quantized = quantize(model, data).model;
  CHECK(float_nodes(quantized).empty());
  const tensor joined = session(quantized).run({tensor(dtype::float32, {1, 4})})[0];
  CHECK(joined.values<float>()[7] == doctest::Approx(0.5).epsilon(0.001));
}

TEST_CASE("a part that is transposed on its way into a Concat is rounded once") {
  network net;
  const value_id x = net.input({4, 4});
  const auto layer = [&](value_id from, double size) {
    return net.add("Linear", {from, net.weights({4, 4}, -size, size)});
  };
  const value_id turned = net.add("Transpose", {layer(x, 1)}, {{"perm", shape{1, 0}}});
  const value_id joined = net.add("Concat", {turned, layer(x, 2)}, {{"axis", std::int64_t{0}}});
  const graph model = net.ending_in({layer(joined, 1)});
  sample_list data = net.samples(16, {4, 4});
  const graph quantized = quantize(model, data, {.scheme = "w8a8"}).model;
  CHECK(std::ranges::count(quantized.nodes, "Transpose", &node::op) == 1);
  CHECK(std::ranges::count(quantized.nodes, "Requantize", &node::op) == 0);
  CHECK(agreement_db(model, quantized, data.sample(0)) > 30);
}

TEST_CASE("a raw model takes and gives its codes") {
  network net;
  const graph model = net.ending_in({net.add("Neg", {net.input({2})})});
  sample_list data({{detail::vector_tensor<float>({0, 255})}, {detail::vector_tensor<float>({255, 0})}});
  graph raw = quantize(model, data, {.arithmetic = arithmetic_kind::onnx}).model;
  strip_conversions(raw);
  CHECK(raw.values[raw.inputs[0]].name == "x0");
  CHECK(session(raw).run({detail::vector_tensor<std::uint8_t>({0, 55})})[0] ==
        detail::vector_tensor<std::uint8_t>({255, 200}));
}

TEST_CASE("fp8 and fp4 are simulated, and say so") {
  network net;
  const graph model = small_cnn(net);
  sample_list data = net.samples(4, image);
  const quantize_result eight = quantize(model, data, {.scheme = "fp8"});
  CHECK(mentions(eight.warnings, "simulated"));
  CHECK_FALSE(float_nodes(eight.model).empty());
  CHECK(pooled_db(model, eight.model, data) > 20);
  CHECK(pooled_db(model, eight.model, data) < 45);
  CHECK(quantize(model, data, {.scheme = "fp4"}).sqnr_db < eight.sqnr_db - 6);
}

TEST_CASE("bad samples and settings are refused by name") {
  network net;
  const graph model = net.ending_in({net.add("Relu", {net.input({1})})});
  sample_list spoilt({{detail::vector_tensor<float>({1})}, {detail::vector_tensor<float>({std::nanf("")})}});
  CHECK_THROWS_WITH(quantize(model, spoilt), "the samples: input 'x0' holds NaN in sample 1");
  sample_list none(std::vector<std::vector<tensor>>{});
  CHECK_THROWS_WITH(quantize(model, none), "the samples: there are no samples");
  sample_list data = net.samples(2, {1});
  CHECK_THROWS_WITH(quantize(model, data, {.scheme = "w1a8"}), "the scheme 'w1a8' has a width outside 2 to 16 bits");
  CHECK_THROWS_AS(quantize(model, data, {.scheme = "w8a8x"}), error);
  CHECK_THROWS_WITH(quantize(quantize(model, data).model, data), "the model is already quantized");
}

}  // namespace requant::test::pipeline_tests
