// The exponential and the inverse square root in fixed point. Qn means n bits after the binary point.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include <requant/core/fixed_point.hpp>
#include <requant/simd/fixed_lanes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// `real` * 2^`fraction_bits`, rounded and saturated to int32.
constexpr std::int32_t to_fixed(double real, int fraction_bits) noexcept {
  const std::int64_t fixed = round_half_even(real * power_of_two(fraction_bits));
  return static_cast<std::int32_t>(std::clamp<std::int64_t>(fixed, -INT32_MAX, INT32_MAX));
}

/// 2^-t in Q30 for t >= 0 in Q23. The error is below 2^-17 of the result, plus one unit.
template <class Arch>
REQUANT_ALWAYS_INLINE constexpr fixed_batch<Arch> negative_exp2(fixed_batch<Arch> t) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  // The minimax polynomial 1 + c1 f + ... + c4 f^4 for 2^-f on [0, 1]. Its last two terms need few bits.
  constexpr std::int32_t c1 = to_fixed(-0.69306356, 31);
  constexpr std::int32_t c2 = to_fixed(0.23945668, 32);
  constexpr std::int32_t c3 = to_fixed(-0.05322345, 19);
  constexpr std::int32_t c4 = to_fixed(0.00683182, 22);
  const type fraction = (t & type((1 << 23) - 1)) << 8;  // Q31
  const type coarse_fraction = fraction >> 16;           // Q15
  type sum = ((coarse_fraction * c4) >> 18) + c3;
  sum = ((coarse_fraction * sum) >> 2) + c2;
  sum = lanes::high_product(fraction, sum) + c1;
  sum = lanes::high_product(fraction, sum) + (1 << 30);
  return lanes::shift_right(sum, lanes::min(t >> 23, type(31)));
}

/// 1 / sqrt(u) in Q29 for u in [1/4, 1) in Q30, to 2^-23 of the result.
template <class Arch>
REQUANT_ALWAYS_INLINE constexpr fixed_batch<Arch> inverse_root(fixed_batch<Arch> u) noexcept {
  using lanes = fixed_lanes<Arch>;
  using type = fixed_batch<Arch>;
  // A line within 9 %, then Newton's steps y += y (1 - u y^2) / 2, each of which squares the error.
  constexpr std::int32_t intercept = to_fixed(2.13, 29);
  constexpr std::int32_t slope = to_fixed(1.215, 15);
  type y = type(intercept) - (u >> 16) * slope;
  for (int step = 0; step < 3; ++step) {
    const type shortfall = type(1 << 27) - lanes::high_product(lanes::high_product(u, y) << 3, y);  // Q27
    y = y + lanes::high_product(y, shortfall << 4);
  }
  return y;
}

/// The leading 31 bits of a positive number, which are in [2^30, 2^31).
constexpr std::int64_t leading_bits(std::int64_t value) noexcept {
  return static_cast<std::int64_t>((static_cast<std::uint64_t>(value) << std::countl_zero<std::uint64_t>(value)) >> 33);
}

constexpr int bit_length(std::int64_t value) noexcept { return 64 - std::countl_zero<std::uint64_t>(value); }

/// `dividend` / `divisor`, both positive. A mantissa of 31 bits leaves one of 30 or 31.
constexpr multiplier divided(multiplier dividend, std::int64_t divisor) noexcept {
  return {static_cast<std::int32_t>((std::int64_t{dividend.mantissa} << 30) / leading_bits(divisor)),
          dividend.shift + bit_length(divisor) - 1};
}

}  // namespace requant::detail::inline REQUANT_TARGET
