// Powers.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>

#include <requant/core/convert.hpp>
#include <requant/ops/arithmetic/binary.hpp>
#include <requant/ops/arithmetic/family.hpp>
#include <requant/quant/fixed_logarithm.hpp>

namespace requant {
namespace detail {

/// By squaring; it wraps. A negative exponent truncates the reciprocal.
constexpr std::int64_t integer_power(std::int64_t base, std::int64_t exponent) noexcept {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<std::int64_t>(result);
}

/// a^b on codes less their zero points, as 2^(b * log2 a). Under a negative base the exponent counts as the nearest
/// whole number, since its codes seldom hold one exactly.
class code_power {
 public:
  REQUANT_LAZY explicit code_power(const binary_encodings& x)
      : log_base_scale_(log_of_scale(x.a)),
        log_output_scale_(log_of_scale(x.y)),
        exponent_scale_(multiplier::nearest(x.b.map.scale)) {}

  std::int64_t operator()(std::int32_t base, std::int32_t exponent) const noexcept {
    if (base == 0 && exponent != 0) return exponent > 0 ? 0 : 1 << 30;
    const std::int64_t log_base = fixed_log2(static_cast<std::uint32_t>(base == 0 ? 1 : std::abs(base)));
    const std::int64_t whole_exponent = rescale(exponent, exponent_scale_, rounding::ties_up);

    // `rescale` gives 32 bits, so the product gives up a few of its fraction bits to hold logarithms up to 128.
    constexpr int dropped = 2;
    const multiplier scale = base < 0 ? multiplier{1, 0} : exponent_scale_;
    const std::int64_t factor = base < 0 ? saturate<qint<18>>(whole_exponent) : exponent;
    const std::int64_t log_power =
        rescale((log_base + log_base_scale_) * factor, {scale.mantissa, scale.shift + dropped}, rounding::ties_up);
    const std::int64_t magnitude = fixed_exp2((log_power << dropped) - log_output_scale_);
    return base < 0 && whole_exponent % 2 != 0 ? -magnitude : magnitude;
  }

 private:
  REQUANT_LAZY static std::int64_t log_of_scale(const encoding& side) {
    require(side.map.scale > 0x1p-60F, "a scale of ", side.map.scale, " is too small");
    return fixed_log2(multiplier::nearest(side.map.scale));
  }

  std::int64_t log_base_scale_;
  std::int64_t log_output_scale_;
  multiplier exponent_scale_;
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<pow, Lazy> : pow, detail::binary_operator {
  double apply(double base, double exponent) const { return std::pow(base, exponent); }

  /// A computed operand of plain integers has no calibrated range.
  void quantize(quantize_context& context) const {
    const bool has_ranges = context.is_real_input(0) && (context.is_real_input(1) || context.input(1).constant);
    has_ranges ? binary_operator::quantize(context) : context.apply(quantize_rule::none);
  }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, detail::broadcast(context.input(0).extents, context.input(1).extents));
  }

  step prepare(float_form auto, plan_context& context) const {
    read_exponent_as(context, dtype::float32);
    return context.elementwise(detail::each_pair<float>(
        context, [](float base, float exponent) { return exponent == 2 ? base * base : std::pow(base, exponent); }));
  }

  step prepare(integer_form auto, plan_context& context) const {
    if (!is_floating(context.input(1).type)) {
      read_exponent_as(context, dtype::int64);
      return context.elementwise(detail::each_pair<std::int64_t>(context, detail::integer_power));
    }
    read_exponent_as(context, dtype::float64);
    return context.elementwise(detail::each_pair<std::int64_t, double>(context, [](std::int64_t base, double exponent) {
      return detail::convert_element<std::int64_t>(std::pow(static_cast<double>(base), exponent));
    }));
  }

  step prepare(wide_form auto, plan_context& context) const {
    read_exponent_as(context, dtype::wide);
    return detail::each_wide_pair(context,
                                  [](wide_real base, wide_real exponent) { return detail::math::pow(base, exponent); });
  }

  step prepare(quantized_form auto, plan_context& context) const {
    return detail::each_code_pair(context, detail::code_power(detail::binary_encodings(context)));
  }

 private:
  static void read_exponent_as(plan_context& context, dtype type) {
    detail::require(!context.input(1).quantized, "the exponent is quantized but the base is not");
    context.read_as(1, type);
  }
};

}  // namespace ops
}  // namespace requant
