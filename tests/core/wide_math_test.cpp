// The elementary functions of wide numbers, against the C library's for doubles.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include <requant/core/wide_math.hpp>

#include "support/random.hpp"

namespace requant::core_tests {
namespace {

namespace math = detail::math;

/// Magnitudes from 2^least to 2^greatest, drawn evenly in their logarithm.
struct octave_range {
  double least;
  double greatest;
  bool has_negatives = true;
};

/// The fewest bits that are right in a seeded sweep. Where a function magnifies a relative error of its operand, as
/// exp(x) does by x, its own may be as many times larger.
double right_bits(const auto& function, octave_range operands) {
  constexpr double nudge = 0x1p-40;
  test::random_source random(34);
  double worst = 0;
  for (int draw = 0; draw < 2000; ++draw) {
    const double sign = operands.has_negatives && draw % 2 == 0 ? -1 : 1;
    const wide_real x = sign * std::exp2(random.real(operands.least, operands.greatest));
    const double exact = function(static_cast<double>(x));
    const double magnified = std::abs(function(static_cast<double>(x) * (1 - nudge)) - exact) / nudge;
    const double error = std::abs(static_cast<double>(function(x)) - exact) / std::max(std::abs(exact), magnified);
    if (!(error <= worst)) worst = error;
  }
  return -std::log2(worst);
}

}  // namespace

TEST_CASE("wide roots, exponentials and logarithms are right to 28 bits") {
  CHECK(right_bits([](auto x) { return math::sqrt(x); }, {-200, 200, false}) > 28);
  CHECK(right_bits([](auto x) { return math::hypot(x, decltype(x)(3)); }, {-20, 20}) > 28);
  CHECK(right_bits([](auto x) { return math::exp(x); }, {-20, 9}) > 28);
  CHECK(right_bits([](auto x) { return math::expm1(x); }, {-40, 9}) > 28);
  CHECK(right_bits([](auto x) { return math::log(x); }, {-200, 200, false}) > 28);
  CHECK(right_bits([](auto x) { return math::log(x); }, {-1, 1, false}) > 28);
  CHECK(right_bits([](auto x) { return math::log1p(x); }, {-40, 0}) > 28);
  CHECK(right_bits([](auto x) { return math::pow(x, decltype(x)(0.75)); }, {-10, 10, false}) > 28);
  CHECK(right_bits([](auto x) { return math::pow(decltype(x)(10), x); }, {-10, 6}) > 28);
}

TEST_CASE("wide circular functions are right to 28 bits") {
  CHECK(right_bits([](auto x) { return math::sin(x); }, {-40, 4}) > 28);
  CHECK(right_bits([](auto x) { return math::cos(x); }, {-40, 4}) > 28);
  CHECK(right_bits([](auto x) { return math::tan(x); }, {-40, 4}) > 28);
  CHECK(right_bits([](auto x) { return math::asin(x); }, {-20, 0}) > 28);
  CHECK(right_bits([](auto x) { return math::acos(x); }, {-20, 0}) > 28);
  CHECK(right_bits([](auto x) { return math::atan(x); }, {-20, 20}) > 28);
}

TEST_CASE("wide hyperbolic functions are right to 28 bits") {
  CHECK(right_bits([](auto x) { return math::sinh(x); }, {-20, 8}) > 28);
  CHECK(right_bits([](auto x) { return math::cosh(x); }, {-20, 8}) > 28);
  CHECK(right_bits([](auto x) { return math::tanh(x); }, {-20, 8}) > 28);
  CHECK(right_bits([](auto x) { return math::asinh(x); }, {-20, 20}) > 28);
  CHECK(right_bits([](auto x) { return math::acosh(x); }, {0, 20, false}) > 28);
  CHECK(right_bits([](auto x) { return math::atanh(x); }, {-20, 0}) > 28);
}

TEST_CASE("the wide erf, which sums up to 70 rounded terms, is right to 27 bits") {
  CHECK(right_bits([](auto x) { return math::erf(x); }, {-20, 3}) > 27);
}

TEST_CASE("the sine of a wide number loses nothing to whole turns") {
  test::random_source random(35);
  for (int draw = 0; draw < 2000; ++draw) {
    const wide_real angle = random.real(-1e9, 1e9);
    REQUIRE(std::abs(static_cast<double>(math::sin(angle)) - std::sin(static_cast<double>(angle))) < 0x1p-28);
    REQUIRE(std::abs(static_cast<double>(math::cos(angle)) - std::cos(static_cast<double>(angle))) < 0x1p-28);
  }
}

TEST_CASE("wide numbers are rounded to whole ones as doubles are") {
  for (const double offset : {0.0, 1e9}) {
    for (int quarters = -14; quarters <= 14; ++quarters) {
      const double x = offset + quarters / 4.0;
      CAPTURE(x);
      CHECK(math::floor(wide_real(x)) == std::floor(x));
      CHECK(math::ceil(wide_real(x)) == std::ceil(x));
      CHECK(math::nearbyint(wide_real(x)) == std::nearbyint(x));
    }
  }
  CHECK(math::floor(wide_real(-1e-30)) == -1);
  CHECK(math::nearbyint(wide_real(1e-30)) == 0);
  CHECK(math::ceil(wide_real(1e30)) == 1e30);
}

TEST_CASE("wide functions take their limits at the ends of their domains") {
  constexpr wide_real zero = 0;
  constexpr wide_real one = 1;
  constexpr wide_real greatest = wide_real::greatest();
  CHECK(math::exp(zero) == 1);
  CHECK(math::exp(-greatest) == 0);
  CHECK(math::exp(greatest) == greatest);
  CHECK(math::log(one) == 0);
  CHECK(math::log(zero) == -greatest);
  CHECK(math::sqrt(zero) == 0);
  CHECK(math::sqrt(-one) == 0);
  CHECK(math::sin(zero) == 0);
  CHECK(math::cos(zero) == 1);
  CHECK(math::tanh(greatest) == 1);
  CHECK(math::erf(zero) == 0);
  CHECK(math::erf(-greatest) == -1);
  CHECK(math::acos(one) == 0);
  CHECK(static_cast<double>(math::acos(-one)) == doctest::Approx(std::numbers::pi).epsilon(1e-9));
  CHECK(static_cast<double>(math::asin(-one)) == doctest::Approx(-std::numbers::pi / 2).epsilon(1e-9));
  CHECK(static_cast<double>(math::atan(greatest)) == doctest::Approx(std::numbers::pi / 2).epsilon(1e-9));
}

TEST_CASE("a wide power takes a base of zero or below") {
  const auto power = [](wide_real base, wide_real exponent) { return static_cast<double>(math::pow(base, exponent)); };
  CHECK(power(0, 0) == 1);
  CHECK(power(0, 3) == 0);
  CHECK(std::isinf(power(0, -1)));
  CHECK(power(-3, 2) == 9);
  CHECK(power(-2, 3) == doctest::Approx(-8).epsilon(1e-8));
  CHECK(power(-2, -4) == doctest::Approx(0.0625).epsilon(1e-8));
}

}  // namespace requant::core_tests
