// The planner and the interpreter, on operators defined here as a user would define them.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include <requant/runtime/context.hpp>
#include <requant/runtime/register.hpp>
#include <requant/runtime/session.hpp>

#include "support/nodes.hpp"

namespace requant::runtime_tests {
namespace {

using detail::to_vector;
using floats = std::vector<float>;

/// y = 2x, reported element by element so that others can be fused into it.
struct twice {
  static constexpr std::string_view name = "Twice";
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  template <class Signature>
  step prepare(Signature, plan_context& context) const {
    using number = std::conditional_t<float_form<Signature>, float, std::int32_t>;
    context.accept_epilogue();
    return [](const frame& run) {
      for (std::size_t i = 0; i < run.input<number>(0).size(); ++i) {
        run.output<number>(0)[i] = 2 * run.input<number>(0)[i];
        run.finish_block(i, 1);
      }
    };
  }
};

/// The positive elements: its size depends on its data.
struct positives {
  static constexpr std::string_view name = "Positives";
  using signatures = forms<>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    floats kept = to_vector<float>(context.constant(0));
    std::erase_if(kept, [](float x) { return x <= 0; });
    context.set_constant(0, detail::vector_tensor(kept));
  }
};

/// The sum of all the inputs so far.
struct accumulate {
  static constexpr std::string_view name = "Accumulate";
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const { context.set_output(0, dtype::float32, {}); }

  step prepare(auto, plan_context& context) const {
    return [total = context.reserve_state<float>(1)](const frame& run) {
      run.output<float>(0)[0] = run.get(total)[0] += run.input<float>(0)[0];
    };
  }
};

const registry& operators() {
  static const registry all = [] {
    registry extended = builtin_operators();
    register_family(extended, family<twice, positives, accumulate>{});
    return extended;
  }();
  return all;
}

graph chain(const std::vector<std::string>& ops, dtype type = dtype::float32) {
  graph model;
  value_id last = model.add_input("x", type, shape{dynamic_extent});
  for (const std::string& op : ops) {
    last = model.add_node(detail::text("n", model.nodes.size()), op, {last});
  }
  model.outputs = {last};
  return model;
}

tensor reals(const floats& elements) { return detail::vector_tensor(elements); }

}  // namespace

TEST_CASE("a session plans again for each shape") {
  session running(chain({"Twice", "Neg"}), {}, operators());
  CHECK(running.run({reals({1, 2})})[0] == reals({-2, -4}));
  CHECK(running.run({reals({3, -4, 5})})[0] == reals({-6, 8, -10}));
  CHECK(running.run({reals({})})[0] == reals({}));
}

TEST_CASE("elementwise nodes are fused into their producer, unless another node reads its result") {
  graph model = chain({"Twice", "Neg", "Relu"});
  const std::array inputs{reals({1, -2})};
  session fused(model, {}, operators());
  REQUIRE(fused.profile(inputs).size() == 1);
  CHECK(fused.profile(inputs)[0].op == "Twice+Neg+Relu");
  CHECK(fused.run(inputs)[0] == reals({0, 4}));

  model.outputs.push_back(model.nodes[0].outputs[0]);
  session apart(model, {}, operators());
  CHECK(apart.profile(inputs).size() == 3);
  CHECK(apart.run(inputs)[1] == reals({2, -4}));
}

TEST_CASE("the float form serves float16, and the centered form every width") {
  const tensor halves = detail::converted(reals({1.5F, -3}), dtype::float16);
  CHECK(session(chain({"Twice", "Neg"}, dtype::float16), {}, operators()).run({halves})[0] ==
        detail::converted(reals({-3, 6}), dtype::float16));

  const test::node_case doubled{
      "Twice",
      {},
      {test::fed(detail::vector_tensor<std::uint8_t>({0, 10, 12, 255}), test::codes_of<quint<8>>(1, 10))},
      {test::codes_of<qint<4>>(1, -1)}};
  CHECK(session(doubled.make_graph(), {}, operators()).run(doubled.fed_inputs())[0] ==
        detail::vector_tensor<std::int8_t>({-8, -1, 3, 7}));
}

TEST_CASE("what follows a size that depends on data is planned while running") {
  const graph model = chain({"Neg", "Positives", "Twice", "Neg", "Abs", "Positives"});
  session running(model, {}, operators());
  CHECK(running.run({reals({-1, 2, -3})})[0] == reals({2, 6}));
  CHECK(running.run({reals({1, 2, -4})})[0] == reals({8}));
  CHECK_FALSE(plan(model, std::array{shape{3}}, {}, operators()).is_static());
}

TEST_CASE("each context has its own state") {
  const plan shared(chain({"Accumulate"}), std::array{shape{1}}, {}, operators());
  context first(shared);
  context second(shared);
  first.input<float>(0)[0] = 2;
  second.input<float>(0)[0] = 5;
  first.run();
  second.run();
  first.run();
  CHECK(first.output<float>(0)[0] == 4);
  CHECK(second.output<float>(0)[0] == 5);
  first.reset();
  first.run();
  CHECK(first.output<float>(0)[0] == 2);
}

TEST_CASE("a long chain needs room for its input and two more tensors") {
  const plan planned(chain(std::vector<std::string>(50, "Twice")), std::array{shape{1024}}, {}, operators());
  CHECK(planned.arena_bytes() == 3 * 1024 * sizeof(float));
}

TEST_CASE("errors name the node or the input") {
  CHECK_THROWS_WITH(session(chain({"Frobnicate"})).run({reals({1})}),
                    "node 'n0' (Frobnicate): the operator is not supported");
  CHECK_THROWS_WITH(session(chain({"Exp"}, dtype::int32)).run({tensor(dtype::int32, {1})}),
                    "node 'n0' (Exp): there is no form from int32 to int32");
  CHECK_THROWS_WITH(session(chain({"Exp"})).run({tensor(dtype::int32, {1})}), "input 'x' takes float32, not int32");
  CHECK_THROWS_WITH(session(chain({"Exp"})).run({tensor(dtype::float32, {1, 1})}),
                    "input 'x' has the shape [-1], not [1, 1]");
  CHECK_THROWS_WITH(test::run_node("Relu", {{"slope", 1.0F}}, {test::fed(reals({1}))}),
                    "node 'subject' (Relu): attribute 'slope' is not supported");
}

}  // namespace requant::runtime_tests
