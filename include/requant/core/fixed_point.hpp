// Real factors as an integer and a shift, and the integer helpers that kernels share.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include <requant/core/small_float.hpp>

namespace requant {
namespace detail {

/// The nearest integer, ties to even. Saturates at +-2^62; NaN gives 0.
constexpr std::int64_t round_half_even(double value) noexcept {
  constexpr std::int64_t limit = std::int64_t{1} << 62;
  if (!(value < static_cast<double>(limit))) return value > 0 ? limit : 0;
  if (value <= -static_cast<double>(limit)) return -limit;
  const auto whole = static_cast<std::int64_t>(value);
  const double fraction = value - static_cast<double>(whole);
  // No branch, since it would go either way by chance. The number just below a half makes an odd one round its ties
  // away.
  constexpr std::array<double, 2> greatest_kept{0.5, 0x1.fffffffffffffp-2};
  const double kept = greatest_kept[static_cast<std::size_t>(whole & 1)];
  return whole + static_cast<int>(fraction > kept) - static_cast<int>(fraction < -kept);
}

/// floor(log2 |value|) of a normal double.
constexpr int floor_log2(double value) noexcept {
  return static_cast<int>((std::bit_cast<std::uint64_t>(value) >> 52) & 0x7FF) - 1023;
}

/// value / 2^shift for a shift in [0, 62], ties towards +infinity.
constexpr std::int64_t shift_right_rounded(std::int64_t value, int shift) noexcept {
  return shift == 0 ? value : ((value >> (shift - 1)) + 1) >> 1;
}

/// a * b modulo 2^32, for products that fit unless an element lies outside its codes.
constexpr std::int32_t wrapping_product(std::int32_t a, std::int32_t b) noexcept {
  return static_cast<std::int32_t>(static_cast<std::uint32_t>(a) * static_cast<std::uint32_t>(b));
}

/// numerator / denominator for a positive denominator, ties away from zero.
constexpr std::int64_t divide_rounded(std::int64_t numerator, std::int64_t denominator) noexcept {
  return (numerator + (numerator < 0 ? -denominator : denominator) / 2) / denominator;
}

template <std::integral T>
constexpr T ceil_div(T count, std::type_identity_t<T> group) noexcept {
  return (count + group - 1) / group;
}

template <std::integral T>
constexpr T round_up(T count, std::type_identity_t<T> group) noexcept {
  return ceil_div(count, group) * group;
}

}  // namespace detail

/// The real number mantissa / 2^shift. An arithmetic decides how one is chosen and how its products round.
struct multiplier {
  std::int32_t mantissa = 0;
  std::int32_t shift = 0;

  /// The multiplier nearest to `ratio` whose mantissa has `bits` bits beside its sign, and whose shift is in
  /// [-31, 94]: outside that, every product with a 64-bit sum is zero or saturates.
  static constexpr multiplier nearest(double ratio, int bits = 31) noexcept {
    const std::int64_t limit = std::int64_t{1} << bits;
    int shift = bits - 1 - detail::floor_log2(ratio);
    if (shift > 94) return {0, 62};
    if (shift <= -31) return {static_cast<std::int32_t>(ratio < 0 ? 1 - limit : limit - 1), -31};
    std::int64_t mantissa = detail::round_half_even(ratio * detail::power_of_two(shift));
    if (mantissa == limit || mantissa == -limit) {
      mantissa /= 2;
      --shift;
    }
    return {static_cast<std::int32_t>(mantissa), shift};
  }

  constexpr double value() const noexcept { return mantissa * detail::power_of_two(-shift); }

  friend constexpr bool operator==(const multiplier&, const multiplier&) = default;
};

}  // namespace requant
