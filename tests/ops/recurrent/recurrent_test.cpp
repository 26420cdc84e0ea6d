#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/ops/recurrent/gate_table.hpp>
#include <requant/ops/recurrent/layer.hpp>
#include <requant/runtime/isas.hpp>

#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::ops_recurrent_tests {
namespace {

using floats = std::vector<float>;
using names = std::vector<std::string>;
using input = detail::recurrent_input;

/// Sixteenths in [-1.25, 1.25], which 8-bit codes hold exactly.
tensor pattern(const shape& extents, std::size_t seed) {
  floats numbers(detail::element_count(extents));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = (static_cast<float>((i * 37 + seed * 11) % 41) - 20) / 16;
  }
  return {extents, numbers};
}

/// Three steps of two sequences, with three features and two hidden units.
struct recorded_case {
  std::string op;
  std::int64_t gates;
  std::int64_t directions;
  std::size_t input_count;
  attribute_map attributes;
  std::vector<int> expected;  ///< all outputs in turn, times 10^4, from ONNX Runtime 1.24

  test::node_case layer() const {
    const shape state{directions, 2, 2};
    std::vector inputs{test::fed(pattern({3, 2, 3}, 0)),
                       test::stored(pattern({directions, 2 * gates, 3}, 1)),
                       test::stored(pattern({directions, 2 * gates, 2}, 2)),
                       test::stored(pattern({directions, 4 * gates}, 3)),
                       test::fed(tensor({2}, std::vector{3, 2})),
                       test::fed(pattern(state, 5)),
                       test::fed(pattern(state, 6)),
                       test::stored(pattern({directions, 6}, 7))};
    inputs.resize(input_count);
    return {op, attributes, inputs, std::vector<std::optional<quantization>>(op == "LSTM" ? 3 : 2)};
  }
};

const std::vector<recorded_case> recorded{
    {"RNN",
     1,
     1,
     3,
     {},
     {-7713, 1089, -5627, 7866, 7937, -7471, 1275, -9464, -8354, 9742, 5109, 2855, -8354, 9742, 5109, 2855}},
    {"RNN",
     1,
     2,
     6,
     {{"direction", "bidirectional"}, {"activations", names{"Relu", "Softplus"}}},
     {1328, 12656, 5195, 27188, 1002, 2415, 2493, 2954, 21748, 0,     11470, 0, 1276, 8039, 629,  6145,
      0,    18094, 0,    0,     889,  7452, 0,    0,    0,     18094, 11470, 0, 1002, 2415, 2493, 2954}},
    {"RNN",
     1,
     2,
     4,
     {{"direction", "bidirectional"},
      {"activations", names{"Affine", "ScaledTanh"}},
      {"activation_alpha", floats{0.5F, 1.5F}},
      {"activation_beta", floats{0.25F, 0.75F}}},
     {3008,  6172,  4941,   10938, -3659,  -14406, 9126,  -14573, 13884, -2805, 9235,
      -6298, 7730,  -14034, 2365,  -14795, 2176,   13898, 11244,  4612,  -3118, -13913,
      -8400, -9934, 2176,   13898, 11244,  4612,   -3659, -14406, 9126,  -14573}},
    {"GRU",
     3,
     1,
     6,
     {{"direction", "reverse"}},
     {4891, -2385, -3076, -5230, -4136, -4423, -1467, -8602, -6157, -4699, 0, 0, 4891, -2385, -3076, -5230}},
    {"GRU",
     3,
     1,
     6,
     {{"linear_before_reset", 1}, {"clip", 0.75F}},
     {3111, -5190, -7268, -6462, 2410, -5138, -1841, -6387, -3541, -1452, 0, 0, -3541, -1452, -1841, -6387}},
    {"GRU",
     3,
     1,
     4,
     {{"activations", names{"HardSigmoid", "Elu"}},
      {"activation_alpha", floats{0.25F, 0.5F}},
      {"activation_beta", floats{0.5F}}},
     {10671, 133, -567, 2756, 10161, -1723, 17499, -2978, 793, 866, 12861, 256, 793, 866, 12861, 256}},
    {"LSTM", 4, 2, 8, {{"direction", "bidirectional"}}, {-34,   -1339,  -161,  -528,  218,  2936, 335,  1624,
                                                         -1767, -1308,  -2176, -2421, 1096, 692,  544,  2752,
                                                         -1217, -2588,  0,     0,     249,  867,  0,    0,
                                                         -1217, -2588,  -2176, -2421, 218,  2936, 335,  1624,
                                                         -1388, -10856, -3994, -4104, 6151, 3138, 6940, 11198}},
    {"LSTM", 4, 1, 7, {{"input_forget", 1}, {"clip", 1.0F}}, {192,   -1326, -906,  -617,  -1726, -639,  -2590,
                                                              -2680, -2619, -2111, 0,     0,     -2619, -2111,
                                                              -2590, -2680, -3748, -5804, -4301, -4593}},
    {"LSTM",
     4,
     1,
     4,
     {{"activations", names{"Sigmoid", "Softsign", "LeakyRelu"}}, {"activation_alpha", floats{0.25F}}},
     {-204, -705, -255, -926, -485, -194, -588,  -588,  -296,  -892,
      -690, -867, -296, -892, -690, -867, -1371, -7932, -3486, -4916}},
};

/// The same layer on codes, as its quantize rule leaves it.
test::node_case in_integers(test::node_case layer, const quantization& x_codes) {
  for (std::size_t index = 0; index < layer.inputs.size(); ++index) {
    test::argument& given = layer.inputs[index];
    if (index == input::lengths) continue;
    given.quantized = index == input::x ? x_codes : test::codes_of<qint<8>>(1.0F / 16);
    given.contents = detail::quantize_tensor(*given.contents, *given.quantized);
  }
  const names usual = layer.op == "RNN" ? names{"Tanh"} : names{"Sigmoid", "Tanh", "Tanh"};
  const names listed =
      detail::attribute_or(layer.attributes, "activations", layer.op == "GRU" ? names{"Sigmoid", "Tanh"} : usual);
  const auto functions =
      detail::parse_activations(listed, detail::attribute_or(layer.attributes, "activation_alpha", floats{}),
                                detail::attribute_or(layer.attributes, "activation_beta", floats{}));
  const bool repeats = !layer.attributes.contains("activations") && layer.inputs[input::w].contents->extents()[0] == 2;
  std::vector<std::int16_t> tables(functions.size() * (repeats ? 2 : 1) * detail::gate_table::size);
  for (std::size_t i = 0; i * detail::gate_table::size < tables.size(); ++i) {
    detail::gate_table::fill(functions[i % functions.size()],
                             {&tables[i * detail::gate_table::size], detail::gate_table::size});
  }
  layer.inputs.resize(input::tables);
  layer.inputs.push_back(test::stored(detail::vector_tensor(tables)));
  layer.attributes["state_bound"] = 16.0F;
  std::ranges::fill(layer.outputs, test::codes_of<qint<16>>(1.0F / 2048));
  return layer;
}

/// All outputs in turn.
floats results_of(const test::node_case& layer) {
  floats all;
  for (const tensor& output : layer.run()) {
    const tensor reals = layer.outputs[0] ? detail::dequantize_tensor(output, *layer.outputs[0]) : output;
    std::ranges::copy(reals.values<float>(), std::back_inserter(all));
  }
  return all;
}

float distance(const floats& a, const floats& b) {
  REQUIRE(a.size() == b.size());
  float worst = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    worst = std::max(std::abs(a[i] - b[i]), worst);
  }
  return worst;
}

/// Checks the integer form against `expected`, and that every instruction set gives the same codes.
void check_integers(test::node_case layer, const floats& expected, float tolerance) {
  const floats found = results_of(layer);
  CHECK(distance(found, expected) < tolerance);
  for (const isa set : available_isas()) {
    layer.options.instruction_set = set;
    CHECK(results_of(layer) == found);
  }
}

}  // namespace

TEST_CASE("recurrent layers give ONNX Runtime's results, in floats and in integers") {
  for (const recorded_case& known : recorded) {
    INFO("case ", &known - recorded.data());
    floats expected;
    std::ranges::transform(known.expected, std::back_inserter(expected),
                           [](int n) { return static_cast<float>(n) / 1e4F; });
    CHECK(distance(results_of(known.layer()), expected) < 1e-4F);
    check_integers(in_integers(known.layer(), test::codes_of<quint<8>>(1.0F / 32, 100)), expected, 2e-3F);
  }
}

TEST_CASE("a wide LSTM follows its float form along a sequence, with inputs of 8 or 16 bits") {
  test::random_source random(1);
  const auto sixteenths = [&](const shape& extents, std::int64_t most) {
    floats numbers(detail::element_count(extents));
    std::ranges::generate(numbers, [&] { return static_cast<float>(random.integer(-most, most)) / 16; });
    return tensor(extents, numbers);
  };
  const test::node_case layer{"LSTM",
                              {},
                              {test::fed(sixteenths({25, 2, 45}, 31)), test::stored(sixteenths({1, 148, 45}, 127)),
                               test::stored(sixteenths({1, 148, 37}, 3))},
                              {std::nullopt, std::nullopt}};
  const floats expected = results_of(layer);
  check_integers(in_integers(layer, test::codes_of<qint<8>>(1.0F / 64)), expected, 4e-3F);
  check_integers(in_integers(layer, test::codes_of<quint<16>>(1.0F / 16384, 32768)), expected, 4e-3F);
}

TEST_CASE("the batch-first layout is a transposition of the other") {
  test::node_case layer = recorded[6].layer();
  const std::vector<tensor> time_first = layer.run();
  layer.attributes["layout"] = 1;
  for (const std::size_t index : {input::x, input::initial_h, input::initial_c}) {
    layer.inputs[index].contents = detail::transposed(*layer.inputs[index].contents, {1, 0, 2});
  }
  const std::vector<tensor> batch_first = layer.run();
  const auto numbers = detail::to_vector<float>;
  CHECK(distance(numbers(batch_first[0]), numbers(detail::transposed(time_first[0], {2, 0, 1, 3}))) < 1e-6F);
  CHECK(distance(numbers(batch_first[2]), numbers(detail::transposed(time_first[2], {1, 0, 2}))) < 1e-6F);
}

TEST_CASE("an empty sequence leaves the initial state") {
  test::node_case layer = recorded[3].layer();
  layer.inputs[input::x] = test::fed(tensor(dtype::float32, {0, 2, 3}));
  layer.inputs[input::lengths] = {};
  CHECK(layer.run()[1] == layer.inputs[input::initial_h].contents);
}

TEST_CASE("recurrent layers refuse what does not fit") {
  const auto with_attribute = [](const std::string& name, attribute setting) {
    test::node_case layer = recorded[3].layer();
    layer.attributes[name] = std::move(setting);
    return layer.run();
  };
  CHECK_THROWS_WITH(with_attribute("direction", "sideways"), doctest::Contains("'direction'"));
  CHECK_THROWS_WITH(with_attribute("direction", "bidirectional"), doctest::Contains("W must have the shape [2, 6, 3]"));
  CHECK_THROWS_WITH(with_attribute("hidden_size", 3), doctest::Contains("'hidden_size'"));
  CHECK_THROWS_WITH(with_attribute("activations", names{"Tanh"}), doctest::Contains("must name 2"));
  CHECK_THROWS_WITH(with_attribute("activations", names{"Tanh", "Cosh"}), doctest::Contains("'Cosh'"));

  test::node_case layer = recorded[3].layer();
  layer.inputs[input::lengths] = test::fed(tensor({2}, std::vector{1, 4}));
  CHECK_THROWS_WITH(layer.run(), doctest::Contains("sequence length 4"));
}

}  // namespace requant::ops_recurrent_tests
