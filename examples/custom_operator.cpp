// A runtime with an operator of its own, on the small single header. It registers, and so compiles, only two operators.
#include <algorithm>
#include <array>
#include <cstdint>
#include <iostream>
#include <requant/requant.hpp>

/// Reverses the last axis.
struct mirror {
  static constexpr std::string_view name = "Mirror";
  using signatures = requant::forms<requant::signature<float>, requant::signature<requant::centered>>;
  static constexpr auto rule = requant::quantize_rule::pass_through;

  void infer(requant::shape_context& context) const {
    if (context.input(0).rank() == 0) throw requant::error("a scalar has no axis to reverse");
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  template <class Signature>
  requant::step prepare(Signature, requant::plan_context& context) const {
    using number = std::conditional_t<requant::float_form<Signature>, float, std::int32_t>;
    return [row = static_cast<std::size_t>(context.input(0).extents.back())](const requant::frame& run) {
      for (std::size_t first = 0; first < run.input<number>(0).size(); first += row) {
        std::ranges::reverse_copy(run.input<number>(0).subspan(first, row), &run.output<number>(0)[first]);
      }
    };
  }
};

int main() {
  requant::registry operators;
  requant::register_family(operators, requant::family<mirror, requant::ops::relu>{});

  requant::graph built;
  const requant::value_id x = built.add_input("x", requant::dtype::float32, requant::shape{requant::dynamic_extent});
  built.outputs = {built.add_node("y", "Relu", {built.add_node("mirrored", "Mirror", {x})})};
  const std::vector<std::byte> file = requant::to_rq(built);

  const requant::plan planned(requant::from_rq(file), std::array{requant::shape{3}}, {}, operators);
  requant::context context(planned);
  std::ranges::copy(std::array{1.0F, -2.0F, 3.0F}, context.input<float>(0).begin());
  context.run();
  for (const float y : context.output<float>(0)) {
    std::cout << y << ' ';
  }
}
