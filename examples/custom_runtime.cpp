// The interpreter inside a runtime of your own: four operators, one of them yours, and your own memory and threads.
// It builds on the small single header, and with -fno-exceptions -fno-rtti.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include <requant/requant.hpp>

namespace {

/// Reverses all the codes of a tensor.
struct reverse {
  static constexpr std::string_view name = "Reverse";
  using signatures = requant::forms<requant::signature<requant::qint<8>>>;
  static constexpr auto rule = requant::quantize_rule::pass_through;

  void infer(requant::shape_context& context) const {
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  requant::step prepare(auto, requant::plan_context&) const {
    return [](const requant::frame& run) {
      std::ranges::reverse_copy(run.input<std::int8_t>(0), run.output<std::int8_t>(0).begin());
    };
  }
};

/// Stands in for a file that `requant quantize` wrote: y = x + reverse(x), in steps of 1/8.
std::vector<std::byte> model_file() {
  requant::graph model;
  const auto x = model.add_input("x", requant::dtype::float32, requant::shape{3});
  const auto codes = model.add_node("codes", "Quantize", {x});
  const auto reversed = model.add_node("reversed", "Reverse", {codes});
  const auto sum = model.add_node("sum", "Add", {codes, reversed});
  model.outputs = {model.add_node("y", "Dequantize", {sum})};
  for (const requant::value_id id : {codes, reversed, sum}) {
    model.values[id].quantized = requant::quantization{{{0.125F, 0}}, requant::qint<8>::codes};
  }
  return requant::to_rq(model);
}

/// Any number of threads may do this at once with one plan. It allocates nothing.
void serve(const requant::plan& plan, std::span<const float> x, std::span<float> y) {
  alignas(requant::plan::arena_alignment) std::array<std::byte, 1024> arena;  // at least plan.arena_bytes()
  requant::context context(plan, nullptr, arena);
  context.run(std::array{std::as_bytes(x)}, std::array{std::as_writable_bytes(y)});
}

}  // namespace

int main() {
  namespace ops = requant::ops;
  requant::registry operators;
  requant::register_family(operators, requant::family<ops::quantize, ops::add, ops::dequantize, reverse>{});

  const std::vector<std::byte> bytes = model_file();
  const requant::outcome<requant::plan> plan = requant::try_load(bytes, operators);
  if (!plan) {
    std::puts(plan.message());
    return EXIT_FAILURE;
  }

  const std::array<std::array<float, 3>, 2> requests{{{1, 2, 4}, {0.5F, -1, 0}}};
  std::array<std::array<float, 3>, 2> answers{};
  std::jthread other([&] { serve(*plan, requests[1], answers[1]); });
  serve(*plan, requests[0], answers[0]);
  other.join();
  for (const auto& [left, middle, right] : answers) {
    std::printf("%g %g %g\n", left, middle, right);
  }

  std::puts(requant::try_load(std::span(bytes).first(40), operators).message());
  std::puts(requant::try_load(bytes, requant::registry{}).message());
}
