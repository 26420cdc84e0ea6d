// A user's operators take part in passes through their traits.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/summary.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/streaming.hpp>
#include <requant/runtime/register.hpp>

#include "support/literals.hpp"
#include "support/networks.hpp"

namespace requant::test::own_operator_tests {
namespace {

struct same_shape {
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const { context.set_output(0, dtype::float32, context.input(0).extents); }
};

/// y[..., c] = x[..., c] * w[c, 0] + bias[c]. It has no fused clamp.
template <trait Traits>
struct gain : same_shape {
  static constexpr std::string_view name = "Gain";
  static constexpr trait traits = Traits;

  step prepare(auto, plan_context&) const {
    return [](const frame& run) {
      const auto x = run.input<float>(0);
      const auto weights = run.input<float>(1);
      const auto bias = run.input<float>(2);
      for (std::size_t i = 0; i < x.size(); ++i) {
        const std::size_t channel = i % weights.size();
        run.output<float>(0)[i] = x[i] * weights[channel] + (bias.empty() ? 0 : bias[channel]);
      }
    };
  }
};

template <trait Traits>
struct twice : same_shape {
  static constexpr std::string_view name = "Twice";
  static constexpr trait traits = Traits;

  step prepare(auto, plan_context&) const {
    return [](const frame& run) {
      std::ranges::transform(run.input<float>(0), run.output<float>(0).begin(), [](float x) { return 2 * x; });
    };
  }
};

template <trait Traits>
struct reverse : same_shape {
  static constexpr std::string_view name = "Reverse";
  static constexpr trait traits = Traits;

  step prepare(auto, plan_context&) const {
    return [](const frame& run) { std::ranges::reverse_copy(run.input<float>(0), run.output<float>(0).begin()); };
  }
};

template <class Operator>
registry builtins_and() {
  registry operators = builtin_operators();
  register_operator<Operator>(operators);
  return operators;
}

/// Gain(x) * [4, 5] + [1, -20], where the gains are [2, 3]. `clamp` goes on the Add.
graph gain_and_batch_norm(const attribute_map& clamp = {}) {
  network net;
  const value_id gained = net.add("Gain", {net.input({1, 2}), net.constant(floats({2, 1}, {2, 3}))});
  const value_id scaled = net.add("Mul", {gained, net.constant(floats({2}, {4, 5}))});
  return net.ending_in({net.add("Add", {scaled, net.constant(floats({2}, {1, -20}))}, clamp)});
}

TEST_CASE("a batch norm is folded into a user's weighted operator") {
  const registry operators = builtins_and<gain<trait::weighted>>();
  graph model = gain_and_batch_norm();
  optimize(model, operators);
  REQUIRE(operators_of(model) == "Gain");
  CHECK(*model.values[model.nodes[0].inputs.at(1)].constant == floats({2, 1}, {8, 15}));
  CHECK(*model.values[model.nodes[0].inputs.at(2)].constant == floats({2}, {1, -20}));
  CHECK(session(model, {}, operators).run({floats({1, 2}, {1, 1})})[0] == floats({1, 2}, {9, -5}));

  graph unknown = gain_and_batch_norm();
  optimize(unknown, builtins_and<gain<trait::none>>());
  CHECK(operators_of(unknown) == "Gain Mul Add");
}

TEST_CASE("a clamp stays apart from a weighted operator that has no attributes for it") {
  const registry operators = builtins_and<gain<trait::weighted>>();
  graph model = gain_and_batch_norm({{"min", 0.0F}, {"max", 6.0F}});
  optimize(model, operators);
  REQUIRE(operators_of(model) == "Gain Clip");
  CHECK(model.nodes[0].attributes.empty());
  CHECK(session(model, {}, operators).run({floats({1, 2}, {1, 1})})[0] == floats({1, 2}, {6, 0}));
}

TEST_CASE("a scale in front of a user's weighted operator stays, since the trait tells nothing of its input") {
  network net;
  const value_id scaled = net.add("Mul", {net.input({1, 2}), net.number(4)});
  graph model = net.ending_in({net.add("Gain", {scaled, net.constant(floats({2, 1}, {2, 3}))})});
  optimize(model, builtins_and<gain<trait::weighted>>());
  CHECK(operators_of(model) == "Mul Gain");
}

TEST_CASE("a user's elementwise operator streams") {
  network net;
  const graph model = net.ending_in({net.add("Twice", {net.input({1, 2, 5})})});
  const registry operators = builtins_and<twice<trait::elementwise>>();
  const graph streamed = streaming_form(model, 2, operators);
  CHECK(streamed.values[streamed.outputs[0]].extents == shape{1, 2, 1});
  CHECK(session(streamed, {}, operators).run({floats({1, 2, 1}, {3, -1})})[0] == floats({1, 2, 1}, {6, -2}));

  CHECK_THROWS_WITH(streaming_form(model, 2, builtins_and<twice<trait::none>>()),
                    doctest::Contains("no form that takes a frame at a time"));
}

TEST_CASE("a user's elementwise operator keeps the extents that are fixed beside a symbolic one") {
  const auto noted_with = [](const registry& operators) {
    network net;
    graph model = net.ending_in({net.add("Twice", {net.input({dynamic_extent, 3})})});
    annotate(model, operators);
    return model.values[model.outputs[0]].extents;
  };
  CHECK(noted_with(builtins_and<twice<trait::elementwise>>()) == shape{dynamic_extent, 3});
  CHECK(noted_with(builtins_and<twice<trait::none>>()) == shape{dynamic_extent, dynamic_extent});
}

TEST_CASE("a user's operator that rearranges a model's input is no float node") {
  network net;
  const value_id codes = net.add("Quantize", {net.add("Reverse", {net.input({4})})});
  net.model.values[codes].quantized = quantization{{{0.5F, 0}}, qint<8>::codes};
  net.model.values[codes].type = dtype::int8;
  const graph model = net.ending_in({net.add("Dequantize", {codes})});
  CHECK(float_nodes(model, builtins_and<reverse<trait::rearranges>>()).empty());
  CHECK(float_nodes(model, builtins_and<reverse<trait::none>>()) ==
        std::vector{model.nodes[0].name, model.nodes[1].name});
}

}  // namespace
}  // namespace requant::test::own_operator_tests
