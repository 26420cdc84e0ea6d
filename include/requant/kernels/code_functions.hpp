// Functions on steps: codes less their zero points. Making one derives its integers from the scales; calling it uses no
// float. Results are not yet clamped to any codes.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <limits>

#include <requant/core/convert.hpp>
#include <requant/kernels/binary_functions.hpp>
#include <requant/quant/affine.hpp>
#include <requant/quant/fixed_logarithm.hpp>

namespace requant::functions {

/// a / b, to the nearest step. A divisor of zero saturates, and 0 / 0 is 0.
class code_quotient {
 public:
  constexpr code_quotient(const affine& a, const affine& b, const affine& y) noexcept
      : scale_(multiplier::nearest(static_cast<double>(a.scale) / b.scale / y.scale *
                                   detail::power_of_two(-fraction_bits))) {}

  constexpr std::int64_t operator()(std::int64_t a, std::int64_t b) const noexcept {
    if (b == 0) return a << 30;
    return detail::rescale((a << fraction_bits) / b, scale_, rounding::ties_up);
  }

 private:
  static constexpr int fraction_bits = 36;

  multiplier scale_;
};

/// Both operands move to a shared scale that is fine enough to hold both of their scales exactly, unless those are over
/// 2^13 apart.
class code_remainder {
 public:
  constexpr code_remainder(const affine& a, const affine& b, const affine& y, bool truncates) noexcept
      : truncates_(truncates) {
    const double unit = detail::power_of_two(detail::floor_log2(std::max(a.scale, b.scale)) - 36);
    weight_a_ = detail::round_half_even(a.scale / unit);
    weight_b_ = detail::round_half_even(b.scale / unit);
    scale_ = multiplier::nearest(unit / y.scale);
  }

  constexpr std::int64_t operator()(std::int64_t a, std::int64_t b) const noexcept {
    return detail::rescale(remainder(a * weight_a_, b * weight_b_, truncates_), scale_, rounding::ties_up);
  }

 private:
  std::int64_t weight_a_ = 0;
  std::int64_t weight_b_ = 0;
  multiplier scale_;
  bool truncates_;
};

/// a^b, as 2^(b * log2 a). Under a negative base the exponent counts as the nearest whole number, since its codes
/// seldom hold one exactly.
class code_power {
 public:
  static constexpr float least_scale = 0x1p-60F;  ///< those of the base and the result are above it

  constexpr code_power(const affine& base, const affine& exponent, const affine& y) noexcept
      : log_base_scale_(detail::fixed_log2(multiplier::nearest(base.scale))),
        log_output_scale_(detail::fixed_log2(multiplier::nearest(y.scale))),
        exponent_scale_(multiplier::nearest(exponent.scale)) {}

  constexpr std::int64_t operator()(std::int32_t base, std::int32_t exponent) const noexcept {
    if (base == 0 && exponent != 0) return exponent > 0 ? 0 : 1 << 30;
    const auto size = static_cast<std::uint32_t>(std::max<std::int32_t>({base, -base, 1}));
    const std::int64_t whole_exponent = detail::rescale(exponent, exponent_scale_, rounding::ties_up);

    // `rescale` gives 32 bits, so the product gives up a few of its fraction bits to hold logarithms up to 128.
    constexpr int dropped = 2;
    const multiplier scale = base < 0 ? multiplier{1, 0} : exponent_scale_;
    const std::int64_t factor = base < 0 ? saturate<qint<18>>(whole_exponent) : exponent;
    const std::int64_t log_power = detail::rescale((detail::fixed_log2(size) + log_base_scale_) * factor,
                                                   {scale.mantissa, scale.shift + dropped}, rounding::ties_up);
    const std::int64_t magnitude = detail::fixed_exp2((log_power << dropped) - log_output_scale_);
    return base < 0 && whole_exponent % 2 != 0 ? -magnitude : magnitude;
  }

 private:
  std::int64_t log_base_scale_;
  std::int64_t log_output_scale_;
  multiplier exponent_scale_;
};

/// The steps that are nearest to a plain integer.
class integer_to_steps {
 public:
  constexpr explicit integer_to_steps(const affine& y) noexcept : scale_(multiplier::nearest(1.0 / y.scale)) {}

  constexpr std::int32_t operator()(std::int64_t x) const noexcept {
    return detail::rescale(saturate<qint<48>>(x), scale_, rounding::ties_up);
  }

 private:
  multiplier scale_;
};

/// What some steps stand for, towards zero, and saturated to `Integer`. For `bool`, whether they are not zero.
template <std::integral Integer>
class steps_to_integer {
 public:
  /// The scale is below 2^31.
  constexpr explicit steps_to_integer(const affine& x) noexcept : scale_(multiplier::nearest(x.scale)) {}

  constexpr Integer operator()(std::int64_t steps) const noexcept {
    if constexpr (std::same_as<Integer, bool>) {
      return steps != 0;
    } else {
      using limits = std::numeric_limits<Integer>;
      constexpr code_range held{limits::min(), sizeof(Integer) < 8 ? std::int64_t(limits::max()) : INT64_MAX};
      const std::int64_t divisor = std::int64_t{1} << std::min<std::int32_t>(scale_.shift, 62);
      return static_cast<Integer>(held.clamp(steps * scale_.mantissa / divisor));
    }
  }

 private:
  multiplier scale_;
};

/// `static_cast`, but defined everywhere: a float or a wide number becomes an integer by truncating and saturating.
using detail::convert_element;

}  // namespace requant::functions
