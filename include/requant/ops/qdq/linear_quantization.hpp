// ONNX's own spelling of quantization, in which codes are plain integers and their scales are operands. Where the
// scales are constant, `optimize` turns these nodes, and what lies between them, into integer operators.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/ops/operand_checks.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/ops/qdq/family.hpp>

namespace requant {
namespace detail {

/// Which scale and zero point each element of a tensor has.
struct scale_layout {
  axis_split x{1, 1, 0};
  std::size_t block = 0;  ///< 0 if there is one scale for each index along the axis

  /// Calls `action(element, scale)` with the two positions.
  template <class Action>
  void for_each(const Action& action) const {
    for (std::size_t row = 0; row < x.outer * x.extent; ++row) {
      const std::size_t index = row % x.extent;
      const std::size_t first =
          block == 0 ? index : (row / x.extent * ceil_div(x.extent, block) + index / block) * x.inner;
      for (std::size_t i = 0; i < x.inner; ++i) {
        action(row * x.inner + i, block == 0 ? first : first + i);
      }
    }
  }
};

template <class Operator>
struct linear_quantizer : Operator {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  scale_layout layout(const shape_context& context) const {
    const operand& x = context.input(0);
    const operand& scale = context.input(1);
    require(!context.has_input(2) || context.input(2).size() == scale.size(),
            "scales and zero points differ in number");
    if (scale.size() == 1) return {.x = {1, 1, x.size()}};
    require(this->block_size >= 0, "attribute 'block_size' is negative");
    const std::size_t along = resolve_axis(this->axis, x.rank());
    shape expected{x.extents[along]};
    if (this->block_size > 0) {
      expected = x.extents;
      expected[along] = x.extents[along] / this->block_size + (x.extents[along] % this->block_size > 0 ? 1 : 0);
    }
    require(scale.extents == expected, "the scales have the shape ", scale.extents, ", not ", expected);
    return {split_at(x.extents, along), static_cast<std::size_t>(this->block_size)};
  }

  static void read_as_floats(plan_context& context) {
    for (std::size_t index = 0; index < context.input_count(); ++index) {
      context.read_as(index, dtype::float32);
    }
  }
};

/// clamp(round(x / scale) + zero_point), ties to even. NaN gives the lowest code.
template <class Code>
Code linear_code(float x, float scale, float zero_point, code_range codes) noexcept {
  const float code = std::nearbyint(x / scale) + zero_point;
  return static_cast<Code>(std::min(std::max(static_cast<float>(codes.min), code), static_cast<float>(codes.max)));
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<quantize_linear, Lazy> : detail::linear_quantizer<quantize_linear> {
  static constexpr trait traits = trait::quantizes | trait::keeps_rank;

  void infer(shape_context& context) const {
    layout(context);
    const dtype type = context.has_input(2) ? context.input(2).type : detail::dtype_numbered(to);
    detail::require(detail::holds_codes(type), "codes of type ", type, " are not supported");
    context.set_output(0, type, context.input(0).extents);
  }

  step prepare(auto, plan_context& context) const {
    read_as_floats(context);
    const code_range codes = detail::codes_in(context.output(0).type, bits);
    return detail::visit_quantized(context.output(0).type, [&]<class Q>(Q) -> step {
      return [scales = layout(context), codes](const frame& run) {
        const std::span<const float> x = run.input<float>(0);
        const std::span<const float> scale = run.input<float>(1);
        const std::span<const float> zero = run.input<float>(2);
        const std::span<storage_t<Q>> y = run.output<storage_t<Q>>(0);
        scales.for_each([&](std::size_t i, std::size_t s) {
          y[i] = detail::linear_code<storage_t<Q>>(x[i], scale[s], zero.empty() ? 0 : zero[s], codes);
        });
      };
    });
  }
};

template <class Lazy>
struct definition<dequantize_linear, Lazy> : detail::linear_quantizer<dequantize_linear> {
  static constexpr trait traits = trait::dequantizes | trait::keeps_rank;

  void infer(shape_context& context) const {
    layout(context);
    context.set_output(0, dtype::float32, context.input(0).extents);
  }

  step prepare(auto, plan_context& context) const {
    read_as_floats(context);
    return [scales = layout(context)](const frame& run) {
      const std::span<const float> x = run.input<float>(0);
      const std::span<const float> scale = run.input<float>(1);
      const std::span<const float> zero = run.input<float>(2);
      const std::span<float> y = run.output<float>(0);
      scales.for_each([&](std::size_t i, std::size_t s) { y[i] = (x[i] - (zero.empty() ? 0 : zero[s])) * scale[s]; });
    };
  }
};

template <class Lazy>
struct definition<dynamic_quantize_linear, Lazy> : dynamic_quantize_linear {
  using signatures = forms<signature<float, any_type>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    context.set_output(0, dtype::uint8, context.input(0).extents);
    context.set_output(1, dtype::float32, {});
    context.set_output(2, dtype::uint8, {});
  }

  step prepare(auto, plan_context&) const {
    return [](const frame& run) {
      constexpr code_range codes = quint<8>::codes;
      const std::span<const float> x = run.input<float>(0);
      real_range range;
      for (const float number : x) {
        range = {std::min(range.min, number), std::max(range.max, number)};
      }
      const float scale = range.max > range.min ? (range.max - range.min) / codes.max : 1;
      const auto zero_point = detail::linear_code<std::uint8_t>(-range.min, scale, 0, codes);
      const std::span<std::uint8_t> y = run.output<std::uint8_t>(0);
      std::ranges::transform(x.first(y.size()), y.begin(), [&](float number) {
        return detail::linear_code<std::uint8_t>(number, scale, zero_point, codes);
      });
      std::ranges::fill(run.output<float>(1), scale);
      std::ranges::fill(run.output<std::uint8_t>(2), zero_point);
    };
  }
};

}  // namespace ops
}  // namespace requant
