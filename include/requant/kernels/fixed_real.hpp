// A real number in fixed point, so that one body of code serves floats and codes.
#pragma once

#include <algorithm>
#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>

#include <requant/core/fixed_point.hpp>

namespace requant::detail {

/// raw / 2^20. Products and quotients are rounded; the right side of a product must be below 2^23.
struct fixed_real {
  static constexpr int fraction_bits = 20;
  static constexpr std::int64_t one = std::int64_t{1} << fraction_bits;

  std::int64_t raw = 0;

  constexpr fixed_real() = default;
  constexpr fixed_real(std::integral auto whole) noexcept : raw(static_cast<std::int64_t>(whole) * one) {}

  static constexpr fixed_real from_raw(std::int64_t bits) noexcept {
    fixed_real number;
    number.raw = bits;
    return number;
  }

  friend constexpr fixed_real operator+(fixed_real a, fixed_real b) noexcept { return from_raw(a.raw + b.raw); }
  friend constexpr fixed_real operator-(fixed_real a, fixed_real b) noexcept { return from_raw(a.raw - b.raw); }

  friend constexpr fixed_real operator*(fixed_real a, fixed_real b) noexcept {
    return from_raw((a.raw >> fraction_bits) * b.raw + shift_right_rounded((a.raw & (one - 1)) * b.raw, fraction_bits));
  }

  friend constexpr fixed_real operator/(fixed_real a, std::int64_t divisor) noexcept {
    return from_raw(divide_rounded(a.raw, divisor));
  }

  friend constexpr auto operator<=>(const fixed_real&, const fixed_real&) = default;
};

constexpr std::int64_t floor_of(fixed_real x) noexcept { return x.raw >> fixed_real::fraction_bits; }
REQUANT_LAZY std::int64_t floor_of(double x) noexcept { return static_cast<std::int64_t>(std::floor(x)); }

constexpr fixed_real divided_by(fixed_real x, std::int64_t count) noexcept { return x / count; }
constexpr double divided_by(double x, std::int64_t count) noexcept { return x / static_cast<double>(count); }

/// A setting as a `Real`, made while planning. Fixed point holds it to +-2^22, which is beyond every coordinate.
template <class Real>
constexpr Real real_from(double number) noexcept {
  if constexpr (std::same_as<Real, fixed_real>) {
    return fixed_real::from_raw(round_half_even(std::clamp(number, -0x1p22, 0x1p22) * fixed_real::one));
  } else {
    return number;
  }
}

/// Where the search for a maximum starts.
template <class Real>
constexpr Real lowest_real() noexcept {
  if constexpr (std::same_as<Real, fixed_real>) {
    return -(std::int64_t{1} << 40);
  } else {
    return -HUGE_VAL;
  }
}

}  // namespace requant::detail
