// A program's own operators, which are quantized and trained by their traits.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <string_view>
#include <vector>

#include <requant/quantize/quantize.hpp>
#include <requant/runtime/register.hpp>
#include <requant/train/tape.hpp>

#include "support/networks.hpp"

namespace requant::test::own_operator_tests {
namespace {

struct on_one_row {
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const { context.set_output(0, dtype::float32, context.input(0).extents); }
};

/// A row times the transpose of a square matrix.
struct square_layer : on_one_row {
  static constexpr std::string_view name = "SquareLayer";
  static constexpr trait traits = trait::weighted;

  step prepare(auto, plan_context&) const {
    return [](const frame& run) {
      const std::span<const float> x = run.input<float>(0);
      for (std::size_t i = 0; i < x.size(); ++i) {
        run.output<float>(0)[i] = std::inner_product(x.begin(), x.end(), &run.input<float>(1)[i * x.size()], 0.0F);
      }
    };
  }
};

struct reversal : on_one_row {
  static constexpr std::string_view name = "Reversal";
  static constexpr trait traits = trait::rearranges;

  step prepare(auto, plan_context&) const {
    return [](const frame& run) { std::ranges::reverse_copy(run.input<float>(0), run.output<float>(0).begin()); };
  }
};

template <trait Traits>
struct unit_length : on_one_row {
  static constexpr std::string_view name = "UnitLength";
  static constexpr trait traits = Traits;

  step prepare(auto, plan_context&) const {
    return [](const frame& run) {
      const std::span<const float> x = run.input<float>(0);
      const float length = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0F));
      std::ranges::transform(x, run.output<float>(0).begin(), [&](float number) { return number / length; });
    };
  }
};

template <trait Traits>
bool widens_what_it_reads() {
  registry operators = builtin_operators();
  register_operator<unit_length<Traits>>(operators);
  network net;
  const value_id sums = net.add("Linear", {net.input({1, 8}), net.weights({8, 8})});
  const graph model = net.ending_in({net.add("UnitLength", {sums})});
  sample_list data = net.samples(8, {1, 8});
  const quantize_result result = quantize(model, data, {}, operators);
  return std::ranges::count(result.notes, "gave 16 bits to the 1 tensors that lead into normalisations") == 1;
}

}  // namespace

TEST_CASE("a program's own layer and mover have gradients") {
  using numbers = std::vector<float>;
  registry operators;
  register_operator<square_layer>(operators);
  register_operator<reversal>(operators);
  network net;
  const value_id x = net.input({1, 2});
  const value_id weights = net.constant(tensor({2, 2}, numbers{3, 4, 5, 6}));
  const graph model = net.ending_in({net.add("Reversal", {net.add("SquareLayer", {x, weights})})});

  detail::train::tape tape(model, std::vector{x, weights}, operators);
  tape.forward(std::vector{tensor({1, 2}, numbers{1, 2})});
  CHECK(detail::to_vector<float>(*tape.output(0).contents) == numbers{17, 11});
  tape.output(0).gradient = {1, 10};
  tape.backward();
  CHECK(tape[x].gradient == numbers{35, 46});
  CHECK(tape[weights].gradient == numbers{10, 20, 1, 2});
}

TEST_CASE("what leads into a program's own normalisation gets 16 bits") {
  CHECK(widens_what_it_reads<trait::normalises>());
  CHECK_FALSE(widens_what_it_reads<trait::none>());
}

}  // namespace requant::test::own_operator_tests
