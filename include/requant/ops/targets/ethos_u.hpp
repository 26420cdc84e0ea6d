// The operators of Arm's Ethos-U that have no counterpart among the others.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/kernels/upscale_pool.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/pooling/pool_steps.hpp>
#include <requant/ops/targets/family.hpp>
#include <requant/ops/terms.hpp>
#include <requant/ops/window_attributes.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<ethosu_identity, Lazy> : ethosu_identity {
  static constexpr trait traits = trait::elementwise;
  using signatures = forms<signature<any_quantized>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  bool permute(layout_context&) const { return true; }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, context.input(0).extents); }

  /// What both stages make of each of the 256 bytes.
  std::array<std::byte, 256> results_of(const plan_context& context) const {
    const operand& x = context.input(0);
    const operand& y = context.output(0);
    detail::require(size_of(x.type) == 1 && size_of(y.type) == 1, "expected codes of 8 bits");
    detail::require(!table || (table->size() == 256 && table->type() == y.type), "the table needs 256 entries of ",
                    y.type);
    const code_range inputs = code_range::of_width(8, x.quantized->codes.is_signed());
    const code_range rescaled = table ? inputs : y.quantized->codes;
    const float end_scale = scale.value_or(y.map().scale);
    const std::int64_t end_zero = zero_point.value_or(y.map().zero_point);
    detail::require(std::isnormal(end_scale) && end_scale > 0, "attribute 'scale' cannot be ", end_scale);
    detail::require(qint<16>::codes.contains(end_zero), "attribute 'zero_point' cannot be ", end_zero);

    const detail::arithmetic_rules rules = detail::rules_of(context.arithmetic());
    const multiplier ratio = rules.from_ratio(double{x.map().scale} / end_scale);
    std::array<std::byte, 256> results{};
    for (std::int64_t code = inputs.min; code <= inputs.max; ++code) {
      const auto moved = rescaled.clamp(detail::rescale(code - x.map().zero_point, ratio, rules.rounds) + end_zero);
      results[static_cast<std::uint8_t>(code)] =
          table ? table->bytes()[moved - inputs.min] : std::byte{static_cast<std::uint8_t>(moved)};
    }
    return results;
  }

  step prepare(auto, plan_context& context) const {
    return context.elementwise([results = results_of(context)](const frame& run, std::size_t first, std::size_t count) {
      std::ranges::transform(run.input<std::uint8_t>(0).subspan(first, count), run.output(0).subspan(first).begin(),
                             [&](std::uint8_t byte) { return results[byte]; });
    });
  }
};

template <class Lazy>
struct definition<ethosu_upscale_pool, Lazy> : ethosu_upscale_pool {
  using signatures = forms<signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, place(context).output); }

  step prepare(auto, plan_context& context) const {
    detail::require(context.input(0).map() == context.output(0).map(), "the output must have the input's scale");
    return [pool = geometry(context), factors = reciprocals(context), mode = rules().rounds](const frame& run) {
      kernels::upscale_pool(pool, factors, mode, run.input<std::int32_t>(0), run.output<std::int32_t>(0));
    };
  }

  pooling_shape geometry(const shape_context& context) const {
    const shape& x = context.input(0).extents;
    return {static_cast<std::size_t>(x.front()), place(context).space, static_cast<std::size_t>(x.back())};
  }

  detail::arithmetic_rules rules() const { return detail::rules_of(arithmetic_of_mode()); }

  /// Of each count of taps.
  std::vector<multiplier> reciprocals(const shape_context& context) const {
    std::vector<multiplier> all(place(context).space.taps() + 1);
    for (std::size_t count = 1; count < all.size(); ++count) {
      all[count] = rules().from_ratio(1.0 / static_cast<double>(count));
    }
    return all;
  }

  double terms(operand_shapes) const { return detail::window_terms(kernel_shape); }

 private:
  detail::placed_window place(const shape_context& context) const {
    constexpr std::int64_t longest_side = 8;
    const shape& x = context.input(0).extents;
    detail::require(x.size() == 4, "expected four axes but found the shape ", x);
    detail::require(std::ranges::all_of(kernel_shape, [](std::int64_t side) { return side <= longest_side; }),
                    "attribute 'kernel_shape' is past the limit of ", +longest_side);
    return detail::window_attributes{.pads = pads}.place({x[0], 2 * x[1], 2 * x[2], x[3]}, kernel_shape);
  }

  arithmetic_kind arithmetic_of_mode() const {
    constexpr auto names = std::to_array<std::string_view>({"TFL", "NATURAL", "TRUNCATE"});
    constexpr std::array kinds{arithmetic_kind::ethos_u, arithmetic_kind::ethos_u_natural,
                               arithmetic_kind::ethos_u_truncate};
    return kinds[detail::position_among("rounding", rounding_mode, names)];
  }
};

}  // namespace requant::ops
