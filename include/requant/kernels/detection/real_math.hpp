// The functions that detectors need, in double precision and in fixed point.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <cstdlib>

#include <requant/kernels/fixed_real.hpp>
#include <requant/quant/fixed_logarithm.hpp>

namespace requant::detail {

constexpr int bits_of(fixed_real x) noexcept {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(x.raw < 0 ? -x.raw : x.raw)));
}

/// a / b for a positive b.
constexpr double quotient(double a, double b) noexcept { return a / b; }

constexpr fixed_real quotient(fixed_real a, fixed_real b) noexcept {
  const int lift = std::clamp(61 - bits_of(a), 0, fixed_real::fraction_bits);
  const std::int64_t divisor = std::max<std::int64_t>(b.raw >> (fixed_real::fraction_bits - lift), 1);
  return fixed_real::from_raw(divide_rounded(a.raw << lift, divisor));
}

/// The same for two integers.
template <class Real>
constexpr Real ratio_of(std::int64_t a, std::int64_t b) noexcept {
  if constexpr (std::same_as<Real, fixed_real>) {
    return quotient(fixed_real::from_raw(a), fixed_real::from_raw(b));
  } else {
    return static_cast<Real>(a) / static_cast<Real>(b);
  }
}

/// e^x, kept finite.
REQUANT_LAZY double exponential(double x) noexcept { return std::exp(std::min(x, 64.0)); }

/// It saturates at 1024.
constexpr fixed_real exponential(fixed_real x) noexcept {
  constexpr std::int64_t log2_e = round_half_even(1.4426950408889634 * power_of_two(logarithm_bits));
  const std::int64_t log2_result =
      shift_right_rounded(std::clamp<fixed_real>(x, -64, 64).raw * log2_e, fixed_real::fraction_bits);
  return fixed_real::from_raw(fixed_exp2(log2_result + (std::int64_t{fixed_real::fraction_bits} << logarithm_bits)));
}

/// 1 / (1 + e^-x)
template <class Real>
Real logistic(Real x) noexcept {
  const Real small = exponential(std::min(x, 0 - x));
  return quotient(x < 0 ? small : Real(1), 1 + small);
}

/// A power of two that makes `length` large enough for products of such lengths to keep their digits.
constexpr double zoom_for(double) noexcept { return 1; }

constexpr fixed_real zoom_for(fixed_real length) noexcept {
  return std::int64_t{1} << std::clamp(30 - bits_of(length), 0, 20);
}

}  // namespace requant::detail
