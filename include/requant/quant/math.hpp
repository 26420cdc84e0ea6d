// Activation functions that are constant expressions, so that their tables can be compile-time constants.
#pragma once

#include <algorithm>
#include <limits>
#include <numbers>

#include <requant/core/fixed_point.hpp>

namespace requant::math {

/// e^x, with a relative error below 1e-15. Gives 0 below -708 and infinity above 709.
constexpr double exp(double x) noexcept {
  if (x < -708) return 0;
  if (x > 709) return std::numeric_limits<double>::infinity();
  // e^x = 2^k e^r for r = x - k ln 2. The first part of ln 2 is short enough for its product with k to be exact.
  const auto k = static_cast<int>(detail::round_half_even(x * std::numbers::log2e));
  const double r = (x - k * 0x1.62e42feep-1) - k * 0x1.a39ef35793c76p-33;
  double series = 1;
  for (int power = 13; power > 0; --power) {
    series = 1 + series * r / power;
  }
  return series * detail::power_of_two(k);
}

/// The error function, with an absolute error below 1e-14.
constexpr double erf(double x) noexcept {
  if (x <= -6) return -1;
  if (x >= 6) return 1;
  // erf x = 2 / sqrt(pi) e^(-x^2) sum of 2^n x^(2n+1) / (2n+1)!!, whose terms have one sign and so never cancel.
  double series = 1;
  double term = 1;
  for (int odd = 3; term > series * 0x1p-56; odd += 2) {
    term *= 2 * x * x / odd;
    series += term;
  }
  return 2 * std::numbers::inv_sqrtpi * x * series * exp(-x * x);
}

/// 1 / (1 + e^-x)
constexpr double sigmoid(double x) noexcept { return x < -708 ? 0 : 1 / (1 + exp(-x)); }

/// The hyperbolic tangent, with an absolute error below 1e-15.
constexpr double tanh(double x) noexcept { return 2 * sigmoid(2 * x) - 1; }

/// x sigmoid(x)
constexpr double silu(double x) noexcept { return x * sigmoid(x); }

/// x times the normal distribution function of x.
constexpr double gelu(double x) noexcept { return x * (1 + erf(x / std::numbers::sqrt2)) / 2; }

/// x clamp(x / 6 + 1/2, 0, 1)
constexpr double hard_swish(double x) noexcept { return x * std::clamp(x + 3, 0.0, 6.0) / 6; }

}  // namespace requant::math
