#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <vector>

#include <requant/passes/tables.hpp>
#include <requant/train/tape.hpp>

#include "support/networks.hpp"

namespace requant::test::train_tests {
namespace {

namespace train = detail::train;

/// Holds the tape's forward pass to the interpreter's, and its gradient of a random weighted sum of the outputs to
/// central differences, for up to 40 elements of each float input.
void check_gradients(network& net, const graph& model, std::vector<tensor> inputs) {
  train::tape tape(model, model.inputs, builtin_operators());
  tape.forward(inputs);
  const std::vector<tensor> expected = session(model).run(inputs);
  std::vector<std::vector<float>> factors;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK(sqnr_db(expected[i], *tape.output(i).contents) > 100);
    tape.output(i).gradient = factors.emplace_back(detail::to_vector<float>(net.noise(expected[i].extents())));
  }
  tape.backward();

  const auto loss_with = [&](float& element, float number) {
    const float before = std::exchange(element, number);
    tape.forward(inputs);
    element = before;
    double loss = 0;
    for (std::size_t i = 0; i < factors.size(); ++i) {
      loss = std::inner_product(factors[i].begin(), factors[i].end(), tape.output(i).numbers().begin(), loss);
    }
    return loss;
  };
  constexpr float reach = 0x1p-10F;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    if (inputs[input].type() != dtype::float32) continue;
    INFO("input ", input);
    const std::span<float> numbers = inputs[input].values<float>();
    const std::vector<float> gradient = tape[model.inputs[input]].gradient;
    double worst = 0;
    double steepest = 0;
    for (std::size_t i = 0; i < numbers.size(); i += (numbers.size() / 40) | 1) {
      const double rise = loss_with(numbers[i], numbers[i] + reach) - loss_with(numbers[i], numbers[i] - reach);
      worst = std::max(worst, std::abs(rise / (2 * reach) - gradient[i]));
      steepest = std::max<double>(steepest, std::abs(gradient[i]));
    }
    CHECK(worst < 0.005 * steepest);
  }
}

void check_gradients(network& net, const std::vector<value_id>& outputs, double low = -1, double high = 1) {
  std::vector<tensor> inputs;
  for (const value_id id : net.model.inputs) {
    inputs.push_back(net.noise(*net.model.values[id].extents, low, high));
  }
  check_gradients(net, net.ending_in(outputs), inputs);
}

struct one_node {
  std::string op;
  std::vector<shape> inputs;
  attribute_map attributes{};
  std::vector<shape> integers{};  ///< constant operands, after the others
  double low = -1;
};

void check_each(const std::vector<one_node>& cases) {
  for (const one_node& tried : cases) {
    INFO(tried.op, " of ", detail::text(tried.inputs));
    network net;
    std::vector<value_id> operands;
    for (const shape& extents : tried.inputs) {
      operands.push_back(net.input(extents));
    }
    for (const shape& elements : tried.integers) {
      operands.push_back(net.integers(elements));
    }
    check_gradients(net, {net.add(tried.op, operands, tried.attributes)}, tried.low, tried.low + 2);
  }
}

attribute whole(std::int64_t number) { return number; }

}  // namespace

TEST_CASE("the gradients of layers and matrix products match central differences") {
  check_each({
      {"Conv", {{2, 5, 6, 3}, {4, 3, 2, 3}, {4}}, {{"pads", shape{1, 0, 2, 1}}}},
      {"Conv", {{1, 7, 8, 2}, {3, 3, 3, 2}}, {{"strides", shape{2, 3}}, {"auto_pad", std::string("SAME_UPPER")}}},
      {"Conv", {{1, 7, 7, 2}, {2, 2, 3, 2}}, {{"dilations", shape{3, 2}}, {"pads", shape{1, 1, 1, 1}}}},
      {"Conv", {{1, 4, 4, 6}, {4, 3, 3, 3}, {4}}, {{"group", whole(2)}, {"pads", shape{1, 1, 1, 1}}}},
      {"Conv", {{1, 4, 4, 3}, {6, 2, 2, 1}}, {{"group", whole(3)}}},
      {"Conv",
       {{2, 5, 4, 11}, {11, 3, 3, 1}, {11}},
       {{"group", whole(11)}, {"strides", shape{2, 1}}, {"pads", shape{1, 1, 1, 1}}}},
      {"Conv", {{1, 210, 2}, {2, 3, 2}, {2}}, {}},
      {"Conv", {{1, 3, 3, 4, 2}, {2, 2, 2, 2, 2}}, {{"pads", shape{1, 0, 0, 0, 1, 1}}}},
      {"Conv", {{1, 3, 3, 2}, {3, 1, 1, 2}, {3}}, {{"min", 0.0F}, {"max", 0.75F}}},
      {"Linear", {{2, 3, 9}, {18, 9}, {18}}, {}},
      {"Linear", {{7}, {5, 7}}, {{"min", 0.0F}}},
      {"MatMul", {{2, 1, 3, 4}, {3, 4, 5}}, {{"alpha", 0.5F}}},
      {"MatMul", {{2, 3, 4}, {2, 5, 4}}, {{"transpose_b", whole(1)}}},
      {"MatMul", {{2, 3, 4}, {4}}, {}},
      {"MatMul", {{4}, {2, 4, 3}}, {}},
  });
}

TEST_CASE("the gradients of arithmetic with broadcasting match central differences") {
  check_each({
      {"Add", {{2, 1, 5}, {3, 1}}, {{"min", 0.0F}}},
      {"Sub", {{3, 5}, {5}}, {}},
      {"Sub", {{}, {3, 5}}, {{"max", 0.5F}}},
      {"Mul", {{2, 3, 5}, {2, 1, 5}}, {{"min", -0.25F}}},
      {"Div", {{3, 5}, {3, 1}}, {}, {}, 0.5},
      {"Pow", {{3, 5}, {5}}, {}, {}, 0.5},
      {"Max", {{3, 5}, {5}}, {}},
      {"Min", {{3, 5}, {3, 5}}, {}},
      {"PRelu", {{3, 5}, {5}}, {}},
  });
}

TEST_CASE("the gradients of activations, alone and as a table, match central differences") {
  for (const char* op : {"Relu", "LeakyRelu", "Elu", "Selu", "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Swish",
                         "Gelu", "Mish", "Softplus", "Erf", "Exp", "Abs"}) {
    check_each({{op, {{4, 5}}}});
  }
  check_each({{"Clip", {{4, 5}}, {{"min", -0.5F}, {"max", 0.25F}}}, {"Sqrt", {{9}}, {}, {}, 0.5}});

  network net;
  const value_id x = net.input({4, 5});
  graph model = net.ending_in({net.add("Mul", {x, net.add("Sigmoid", {net.add("Mul", {x, net.number(1.7F)})})})});
  detail::fuse_tables(model, builtin_operators());
  REQUIRE(operators_of(model) == "Table");
  check_gradients(net, model, {net.noise({4, 5}, -3, 3)});

  CHECK(train::slope_at(0, [](double number) { return number > 0 ? 1.0 : 0.0; }) == 0);
}

TEST_CASE("the gradients of pooling and reductions match central differences") {
  const attribute_map window{{"kernel_shape", shape{3, 2}}, {"strides", shape{2, 2}}, {"pads", shape{1, 1, 1, 0}}};
  attribute_map with_padding = window;
  with_padding.insert({{"count_include_pad", whole(1)}, {"ceil_mode", whole(1)}});
  check_each({
      {"MaxPool", {{2, 5, 4, 3}}, window},
      {"AveragePool", {{2, 5, 4, 3}}, window},
      {"AveragePool", {{1, 6, 4, 3}}, with_padding},
      {"GlobalAveragePool", {{2, 3, 2, 9}}},
      {"GlobalMaxPool", {{2, 3, 3}}},
      {"ReduceMean", {{2, 3, 4}}, {{"keepdims", whole(0)}}, {{0, -1}}},
      {"ReduceSum", {{2, 3, 4}}},
      {"ReduceMax", {{2, 3, 4}}, {}, {{1}}},
      {"ReduceMin", {{2, 3, 4}}, {}, {{2}}},
  });
}

TEST_CASE("the gradients of softmax and the normalisations match central differences") {
  check_each({
      {"Softmax", {{3, 6}}},
      {"Softmax", {{2, 4, 3}, {4, 1}}, {{"axis", whole(1)}}},
      {"LogSoftmax", {{4, 3}}, {{"axis", whole(0)}}},
      {"LayerNormalization", {{3, 7}, {7}, {7}}},
      {"LayerNormalization", {{2, 3, 4}, {3, 4}}, {{"axis", whole(1)}, {"epsilon", 0.1F}}},
      {"RMSNormalization", {{3, 7}, {7}}},
      {"GroupNormalization", {{2, 3, 6}, {6}, {6}}, {{"num_groups", whole(2)}}},
  });
}

TEST_CASE("the gradients of operators that move data match central differences") {
  check_each({
      {"Transpose", {{2, 3, 4}}, {{"perm", shape{2, 0, 1}}}},
      {"Reshape", {{2, 3, 4}}, {}, {{6, -1}}},
      {"Concat", {{2, 3}, {2, 5}}, {{"axis", whole(1)}}},
      {"Slice", {{5, 6}}, {}, {{4, 1}, {0, 6}, {0, 1}, {-2, 2}}},
      {"Pad", {{3, 4}}, {{"mode", std::string("reflect")}}, {{1, 2, 0, 1}}},
      {"Expand", {{3, 1}}, {}, {{2, 3, 4}}},
      {"Gather", {{4, 3}}, {}, {{2, 0, 2}}},
  });

  SUBCASE("padding with ones, a part joined twice, a split, and a shape that is computed") {
    network net;
    const value_id x = net.input({2, 3});
    const value_id padded = net.add("Pad", {x, net.integers({0, 1, 0, 0}), net.number(1)});
    const value_id joined = net.add("Concat", {x, padded, x}, {{"axis", whole(1)}});
    const value_id left = net.add("Split", {joined, net.integers({4, 6})}, {{"axis", whole(1)}});
    const value_id right = net.model.nodes.back().outputs.emplace_back(net.model.add_value({.name = "right"}));
    check_gradients(net, {net.add("Mul", {left, net.add("Reshape", {padded, net.add("Shape", {left})})}), right});
  }
}

TEST_CASE("a gradient follows indices and shapes that change from run to run") {
  network net;
  const value_id table = net.input({3});
  const value_id indices = net.input({dynamic_extent}, dtype::int64);
  train::tape tape(net.ending_in({net.add("Gather", {table, indices})}), std::vector{table}, builtin_operators());
  const auto gradient_for = [&](const shape& picked) {
    tape.forward(std::vector{net.noise({3}), detail::vector_tensor(picked)});
    std::ranges::fill(tape[table].gradient, 0.0F);
    std::ranges::fill(tape.output(0).gradient, 1.0F);
    tape.backward();
    return tape[table].gradient;
  };
  CHECK(gradient_for({0, 0}) == std::vector<float>{2, 0, 0});
  CHECK(gradient_for({2, 1}) == std::vector<float>{0, 1, 1});
  CHECK(gradient_for({2, 2, 2}) == std::vector<float>{0, 0, 3});
}

TEST_CASE("an operator with no gradient is refused by name, but only where one has to pass") {
  network net;
  const value_id x = net.input({4});
  const value_id factor = net.weights({4});
  const value_id sums = net.add("CumSum", {x, net.constant(detail::scalar_tensor<std::int64_t>(0))});
  const graph model = net.ending_in({net.add("Mul", {sums, factor})});
  const std::vector inputs{net.noise({4})};
  CHECK_NOTHROW(train::tape(model, std::vector{factor}, builtin_operators()).forward(inputs));
  CHECK_THROWS_WITH(train::tape(model, std::vector{x}, builtin_operators()).forward(inputs),
                    "node 'CumSum_3' (CumSum): the operator has no gradient");
}

TEST_CASE("fake quantization rounds, and has the straight-through gradients of x, its step and its zero point") {
  network net;
  const value_id x = net.input({10});
  const value_id map = net.constant(detail::vector_tensor<float>({0.5F, 1}));  // the levels -0.5, 0, 0.5 and 1
  const graph model = net.ending_in({net.add("FakeQuantize", {x, map}, {{"lowest", 0.0F}, {"highest", 3.0F}})});
  train::tape tape(model, std::vector{x, map}, builtin_operators());
  tape.forward(std::vector{detail::vector_tensor<float>({-2, -0.625F, 0.125F, 0.25F, 0.75F, 4, 0, 0, 0.375F, 9})});
  CHECK(*tape.output(0).contents == detail::vector_tensor<float>({-0.5F, -0.5F, 0, 0, 1, 1, 0, 0, 0.5F, 1}));

  tape.output(0).gradient = {1, 2, 4, 8, 16, 32, 0, 0, 64, 128};
  tape.backward();
  CHECK(tape[x].gradient == std::vector<float>{0, 2, 4, 8, 16, 0, 0, 0, 64, 0});
  CHECK(tape[map].gradient[0] == 1 * -1 + 2 * 0.25 + 4 * -0.25 + 8 * -0.5 + 16 * 0.5 + 32 * 2 + 64 * 0.25 + 128 * 2);
  CHECK(tape[map].gradient[1] == (1 + 32 + 128) * -0.5);

  SUBCASE("while dropping, about half the numbers pass unrounded and unclipped, both ways") {
    tape.drops().is_on = true;
    tape.forward(std::vector{detail::vector_tensor(std::vector<float>(1000, 7))});
    std::ranges::fill(tape.output(0).gradient, 1.0F);
    tape.backward();
    const auto passed = std::ranges::count(tape.output(0).numbers(), 7.0F);
    CHECK(std::abs(passed - 500) < 60);
    CHECK(std::ranges::count(tape.output(0).numbers(), 1.0F) == 1000 - passed);
    CHECK(std::ranges::equal(tape[x].gradient, tape.output(0).numbers(),
                             [](float gradient, float y) { return gradient == (y == 7 ? 1.0F : 0.0F); }));
  }
}

}  // namespace requant::test::train_tests
