// The elementary functions, for floats and for wide numbers alike. The wide ones are right to about 28 bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <numbers>
#include <utility>

#include <requant/core/config.hpp>
#include <requant/core/integer_root.hpp>
#include <requant/core/wide_real.hpp>

namespace requant::detail::math {

using std::abs, std::ceil, std::floor, std::nearbyint, std::sqrt, std::hypot, std::pow, std::erf;
using std::acos, std::asin, std::atan, std::cos, std::sin, std::tan;
using std::acosh, std::asinh, std::atanh, std::cosh, std::sinh, std::tanh;
using std::exp, std::expm1, std::log, std::log1p;

template <class T>
concept wide = std::same_as<T, wide_real>;

inline constexpr wide_real ln_2 = std::numbers::ln2;
inline constexpr wide_real log2_e = std::numbers::log2e;
inline constexpr wide_real root_of_2 = std::numbers::sqrt2;
inline constexpr wide_real half_pi = std::numbers::pi / 2;

constexpr wide_real times_power_of_two(wide_real x, int exponent) noexcept {
  wide_real::parts held = x.split();
  held.exponent += exponent;
  return wide_real::of(held);
}

constexpr wide_real half(wide_real x) noexcept { return times_power_of_two(x, -1); }

constexpr wide_real with_sign_of(wide_real sign, wide_real size) noexcept { return sign < 0 ? -size : size; }

constexpr wide_real abs(wide auto x) noexcept { return with_sign_of(x, x); }

constexpr wide_real floor(wide auto x) noexcept {
  if (x.split().exponent >= 0) return x;
  const wide_real whole = static_cast<std::int64_t>(x);
  return whole > x ? whole - 1 : whole;
}

constexpr wide_real ceil(wide auto x) noexcept { return -floor(-x); }

/// Ties go to the even neighbour.
constexpr wide_real nearbyint(wide auto x) noexcept {
  const auto [is_negative, magnitude, exponent] = x.split();
  if (exponent >= 0) return x;
  if (exponent < -32) return 0;
  const std::uint64_t is_odd = (magnitude >> -exponent) & 1;
  const std::uint64_t under_half = (std::uint64_t{1} << (-exponent - 1)) - 1;
  return wide_real::of({is_negative, (magnitude + under_half + is_odd) >> -exponent, 0});
}

/// Of a negative number, 0.
constexpr wide_real sqrt(wide auto x) noexcept {
  const auto [is_negative, magnitude, exponent] = x.split();
  if (is_negative) return 0;
  const int shift = 32 - (exponent & 1);
  return wide_real::scaled(integer_root(magnitude << shift), (exponent - shift) / 2);
}

constexpr wide_real hypot(wide auto a, wide auto b) noexcept { return sqrt(a * a + b * b); }

/// 1 + x r(1) (1 + x r(2) (1 + ...)) for |x| < 1, in fixed point. `ratio(n)` gives r(n) as a fraction.
template <int Terms>
constexpr wide_real nested_series(wide_real x, auto ratio) noexcept {
  constexpr int fraction_bits = 30;
  const auto step = static_cast<std::int64_t>(times_power_of_two(x, fraction_bits + 1));
  std::int64_t sum = std::int64_t{1} << fraction_bits;
  REQUANT_UNROLL(11)  // so that each divisor is a constant
  for (int term = Terms; term > 0; --term) {
    const auto [above, below] = ratio(term);
    sum = (std::int64_t{1} << fraction_bits) + ((step * sum) >> (fraction_bits + 1)) * above / below;
  }
  return wide_real::scaled(sum, -fraction_bits);
}

/// (e^x - 1) / x, for |x| <= 1/2.
constexpr wide_real exp_quotient(wide_real x) noexcept {
  return nested_series<9>(x, [](int term) { return std::pair(1, term + 1); });
}

/// atanh(x) / x, for a `square` of x^2 up to 1/25; and atan(x) / x for one of -x^2.
constexpr wide_real atanh_quotient(wide_real square) noexcept {
  return nested_series<7>(square, [](int term) { return std::pair(2 * term - 1, 2 * term + 1); });
}

constexpr wide_real exp(wide auto x) noexcept {
  if (abs(x) > wide_real::greatest_exponent) return x < 0 ? 0 : wide_real::greatest();
  const wide_real doublings = nearbyint(x * log2_e);
  const wide_real rest = x - doublings * ln_2;
  return times_power_of_two(1 + rest * exp_quotient(rest), static_cast<int>(doublings));
}

constexpr wide_real expm1(wide auto x) noexcept { return abs(x) < half(1) ? x * exp_quotient(x) : exp(x) - 1; }

/// ln(1 + x), for x from -0.3 to 0.5.
constexpr wide_real log_near_one(wide_real x) noexcept {
  const wide_real ratio = x / (x + 2);
  return 2 * ratio * atanh_quotient(ratio * ratio);
}

/// Of a number that is not positive, the lowest there is.
constexpr wide_real log(wide auto x) noexcept {
  if (x <= 0) return -wide_real::greatest();
  const int doublings = (x * root_of_2).split().exponent + 31;
  return doublings * ln_2 + log_near_one(times_power_of_two(x, -doublings) - 1);
}

constexpr wide_real log1p(wide auto x) noexcept { return 4 * abs(x) < 1 ? log_near_one(x) : log(1 + x); }

/// Under a negative base, the exponent counts as the nearest whole number.
constexpr wide_real pow(wide auto base, wide auto exponent) noexcept {
  if (exponent == 2) return base * base;
  if (base == 0) return exponent < 0 ? wide_real::greatest() : wide_real(exponent == 0);
  if (base > 0) return exp(exponent * log(base));
  const wide_real whole = nearbyint(exponent);
  const wide_real size = exp(whole * log(-base));
  return floor(half(whole)) == half(whole) ? size : -size;
}

/// sin(x + quarters * pi / 2). The angle is counted in 2^-64 of a turn, so whole turns wrap away exactly.
constexpr wide_real sine_after(wide_real x, std::uint64_t quarters) noexcept {
  constexpr std::uint64_t turns_in_a_radian = 0x28BE'60DB'9391'054AULL;  // 2^64 / (2 pi)
  const auto [is_negative, magnitude, exponent] = x.split();
  const auto shifted = [](std::uint64_t number, int shift) -> std::uint64_t {
    if (shift <= -64 || shift >= 64) return 0;
    return shift < 0 ? number >> -shift : number << shift;
  };
  const std::uint64_t size = shifted(magnitude * (turns_in_a_radian >> 32), exponent + 32) +
                             shifted(magnitude * (turns_in_a_radian & 0xFFFF'FFFFU), exponent);
  const std::uint64_t angle = (is_negative ? 0 - size : size) + (quarters << 62);
  const std::uint64_t quarter = (angle + (std::uint64_t{1} << 61)) >> 62;
  const wide_real rest = wide_real::scaled(static_cast<std::int64_t>(angle - (quarter << 62)), -62) * half_pi;
  const int odd = quarter % 2 == 0 ? 1 : -1;
  const wide_real series =
      nested_series<6>(-rest * rest, [odd](int term) { return std::pair(1, 2 * term * (2 * term + odd)); });
  const wide_real result = odd > 0 ? rest * series : series;
  return quarter < 2 ? result : -result;
}

constexpr wide_real sin(wide auto x) noexcept { return x.split().exponent < -48 ? x : sine_after(x, 0); }
constexpr wide_real cos(wide auto x) noexcept { return sine_after(x, 1); }
constexpr wide_real tan(wide auto x) noexcept { return sin(x) / cos(x); }

/// Halving the angle twice brings it within reach of the series.
constexpr wide_real atan(wide auto x) noexcept {
  const bool is_steep = abs(x) > 1;
  wide_real slope = is_steep ? 1 / x : x;
  for (int halving = 0; halving < 2; ++halving) {
    slope = slope / (1 + sqrt(1 + slope * slope));
  }
  const wide_real angle = 4 * slope * atanh_quotient(-slope * slope);
  return is_steep ? with_sign_of(x, half_pi) - angle : angle;
}

constexpr wide_real asin(wide auto x) noexcept { return atan(x / sqrt((1 - x) * (1 + x))); }
constexpr wide_real acos(wide auto x) noexcept { return 2 * atan(sqrt((1 - x) / (1 + x))); }

constexpr wide_real sinh(wide auto x) noexcept { return half(expm1(x) - expm1(-x)); }
constexpr wide_real cosh(wide auto x) noexcept { return half(exp(x) + exp(-x)); }

constexpr wide_real tanh(wide auto x) noexcept {
  const wide_real fall = expm1(-2 * abs(x));
  return with_sign_of(x, -fall / (fall + 2));
}

constexpr wide_real asinh(wide auto x) noexcept {
  return with_sign_of(x, log1p(abs(x) + x * x / (1 + sqrt(1 + x * x))));
}
constexpr wide_real acosh(wide auto x) noexcept { return log1p(x - 1 + sqrt((x - 1) * (x + 1))); }
constexpr wide_real atanh(wide auto x) noexcept { return half(log1p(x) - log1p(-x)); }

/// Taylor's series below 1. Beyond it, 2 / sqrt(pi) e^(-x^2) times the sum of x (2 x^2)^n / (1 3 5 ... (2n + 1)), whose
/// terms do not cancel.
constexpr wide_real erf(wide auto x) noexcept {
  constexpr wide_real slope = 2 * std::numbers::inv_sqrtpi;
  const wide_real square = x * x;
  if (square < 1) {
    return slope * x *
           nested_series<11>(-square, [](int term) { return std::pair(2 * term - 1, term * (2 * term + 1)); });
  }
  if (square > 22) return with_sign_of(x, 1);
  const wide_real twice_square = 2 * square;
  wide_real sum = x;
  wide_real term = x;
  wide_real before = 0;
  for (int divisor = 3; sum != before; divisor += 2) {
    term = term * twice_square / divisor;
    before = std::exchange(sum, sum + term);
  }
  return std::clamp<wide_real>(slope * exp(-square) * sum, -1, 1);
}

}  // namespace requant::detail::math
