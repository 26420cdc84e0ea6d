// Functions of two plain integers or two wide numbers, each as its operator computes it. Integers wrap.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <utility>

#include <requant/core/wide_math.hpp>
#include <requant/quant/rounding.hpp>

namespace requant::functions {

using detail::math::hypot;
using detail::math::pow;

/// `Function` is `std::plus<>`, `std::minus<>` or `std::multiplies<>`.
template <class Function>
constexpr std::int64_t wrapping(std::int64_t a, std::int64_t b) noexcept {
  return static_cast<std::int64_t>(Function{}(static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b)));
}

constexpr std::int64_t prelu(std::int64_t x, std::int64_t slope) noexcept {
  return x < 0 ? wrapping<std::multiplies<>>(x, slope) : x;
}

constexpr wide_real prelu(wide_real x, wide_real slope) noexcept { return x < 0 ? x * slope : x; }

/// Towards zero. It is 0 for a divisor of 0.
template <std::integral T>
constexpr T quotient(T a, T b) noexcept {
  if (std::cmp_equal(b, -1)) return static_cast<T>(0 - static_cast<std::uint64_t>(a));
  return b == 0 ? 0 : a / b;
}

/// It has the sign of the divisor, or with `truncates` that of the dividend. It is 0 for a divisor of 0.
template <std::integral T>
constexpr T remainder(T a, T b, bool truncates) noexcept {
  const T rest = b == 0 || std::cmp_equal(b, -1) ? 0 : a % b;
  return truncates || rest == 0 || std::cmp_less(rest, 0) == std::cmp_less(b, 0) ? rest : rest + b;
}

constexpr wide_real remainder(wide_real a, wide_real b, bool truncates) noexcept {
  const wide_real ratio = a / b;
  return a - b * (truncates && ratio < 0 ? detail::math::ceil(ratio) : detail::math::floor(ratio));
}

/// The quotient that goes with `remainder`.
constexpr std::int64_t quotient(std::int64_t a, std::int64_t b, bool truncates) noexcept {
  return quotient(a, b) - (remainder(a, b, truncates) == remainder(a, b, true) ? 0 : 1);
}

/// By squaring. A negative exponent truncates the reciprocal.
constexpr std::int64_t integer_power(std::int64_t base, std::int64_t exponent) noexcept {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  auto square = static_cast<std::uint64_t>(base);
  for (auto bits = static_cast<std::uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<std::int64_t>(result);
}

/// Of 64-bit integers. A distance that is negative, or at least 64, shifts every bit out.
template <std::integral T>
  requires(sizeof(T) == 8)
constexpr T bit_shift(T x, T distance, bool is_left) noexcept {
  if (static_cast<std::uint64_t>(distance) >= 64) return is_left ? 0 : x >> 32 >> 32;
  return is_left ? x << distance : x >> distance;
}

/// x / 2^shift, ties to even. A negative shift multiplies, and saturates at +-2^62.
constexpr std::int64_t rounding_shift(std::int64_t x, std::int64_t shift) noexcept {
  if (shift > 63) return 0;
  if (shift <= 0) {
    const std::int64_t factor = std::int64_t{1} << (shift < -62 ? 62 : -shift);
    const std::int64_t most = (std::int64_t{1} << 62) / factor;
    return std::clamp(x, -most, most) * factor;
  }
  const std::int64_t below = x >> shift;
  const std::uint64_t half = std::uint64_t{1} << (shift - 1);
  const std::uint64_t rest = static_cast<std::uint64_t>(x) & (2 * half - 1);
  return rest + static_cast<std::uint64_t>(below & 1) > half ? below + 1 : below;
}

using detail::magnitude_bits;

}  // namespace requant::functions
