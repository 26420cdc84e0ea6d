// How each target turns a real ratio into a mantissa and a shift. Nothing here calls libm or can be fused, so every
// machine derives the same multipliers.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/core/fixed_point.hpp>

namespace requant::detail {

/// `multiplier::nearest`, but with ties away from zero, as `frexp` followed by `round` gives.
constexpr multiplier normalised_multiplier(double ratio, int bits) noexcept {
  multiplier result = multiplier::nearest(ratio, bits);
  const double remainder = ratio * power_of_two(result.shift) - result.mantissa;
  const bool has_room = result.shift > -31;  // an even mantissa is never the largest, unless it has saturated
  if (has_room && remainder == (ratio < 0 ? -0.5 : 0.5)) result.mantissa += ratio < 0 ? -1 : 1;
  return result;
}

/// A 31-bit mantissa, or zero if the shift would pass `max_shift`.
constexpr multiplier flushed_multiplier(double ratio, int max_shift) noexcept {
  const multiplier result = normalised_multiplier(ratio, 31);
  return result.shift > max_shift ? multiplier{0, 31} : result;
}

/// The top 15 bits of a 31-bit mantissa, rounded but not renormalised: what TensorFlow Lite applies to 64-bit sums.
constexpr multiplier reduced_multiplier(multiplier full) noexcept {
  const std::int64_t mantissa = std::min<std::int64_t>(shift_right_rounded(full.mantissa, 16), 0x7FFF);
  return {static_cast<std::int32_t>(mantissa), full.shift - 16};
}

/// TOSA's shifts end at 62: beyond that the mantissa gives up its low bits.
constexpr multiplier tosa_multiplier(double ratio, int bits) noexcept {
  const multiplier result = normalised_multiplier(ratio, bits);
  if (result.shift <= 62) return result;
  return {result.mantissa >> std::min<std::int32_t>(result.shift - 62, 31), 62};
}

/// The float nearest to `ratio`, exactly.
constexpr multiplier float_multiplier(double ratio) noexcept { return multiplier::nearest(ratio, 24); }

/// floor(log2(value)) as float arithmetic gives it: the logarithm of a number just below 2^k rounds to k.
constexpr int floor_log2_in_float(float value) noexcept {
  constexpr double ln_2 = 0.693147180559945309;
  const int above = floor_log2(value) + 1;
  const double shortfall = (1 - value / power_of_two(above)) / ln_2;
  return static_cast<float>(above - shortfall) == static_cast<float>(above) ? above : above - 1;
}

/// An unsigned mantissa of `bits` bits and a shift of at most 31, derived in float. One is 1 / 2^0.
constexpr multiplier compass_multiplier(double ratio, int bits) noexcept {
  if (ratio != ratio) return {};  // the reciprocals of extreme scales overflow
  const auto magnitude = static_cast<float>(std::clamp(ratio < 0 ? -ratio : ratio, 0x1p-64, 0x1p31));
  const int shift = std::min(31, floor_log2_in_float(static_cast<float>((1 << bits) - 1) / magnitude));
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): this is the target's rounding
  const auto mantissa = static_cast<std::int32_t>(magnitude * static_cast<float>(power_of_two(shift)) + 0.5F);
  const std::int32_t sign = ratio < 0 ? -1 : 1;
  if (shift >= 0 && mantissa == std::int64_t{1} << shift) return {sign, 0};
  return {sign * mantissa, shift};
}

/// An unsigned 8-bit mantissa that saturates rather than renormalises, and a shift in [-31, 32].
constexpr multiplier akida_multiplier(double ratio) noexcept {
  if (ratio == 0) return {0, 8};
  const int shift = std::clamp(7 - floor_log2(ratio), -31, 32);
  const std::int64_t mantissa = std::clamp<std::int64_t>(round_half_even(ratio * power_of_two(shift)), -255, 255);
  return {static_cast<std::int32_t>(mantissa), shift};
}

}  // namespace requant::detail
