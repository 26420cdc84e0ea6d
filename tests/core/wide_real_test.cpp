// The arithmetic and the conversions of wide numbers. A double holds each of them exactly, and is the reference.
#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>

#include <requant/core/wide_real.hpp>

#include "support/random.hpp"

namespace requant::core_tests {
namespace {

/// Of either sign, and from 2^-octaves to 2^octaves.
double any_double(test::random_source& random, int octaves) {
  const double size = std::ldexp(random.real(1, 2), static_cast<int>(random.integer(-octaves, octaves)));
  return random.next() % 2 == 0 ? size : -size;
}

/// Half a step of a 32-bit magnitude is at most 2^-32 of it. The reference is rounded too, at 2^-53.
bool is_nearest(wide_real found, double exact) {
  return std::abs(static_cast<double>(found) - exact) <= (0x1p-32 + 0x1p-52) * std::abs(exact);
}

/// How many seeded pairs give another result than the nearest.
template <class Operation>
int misses_of(Operation operation, int octaves) {
  test::random_source random(31);
  int misses = 0;
  for (int pair = 0; pair < 5000; ++pair) {
    const wide_real a = any_double(random, octaves);
    const wide_real b = any_double(random, octaves);
    if (!is_nearest(operation(a, b), operation(static_cast<double>(a), static_cast<double>(b)))) ++misses;
  }
  return misses;
}

}  // namespace

TEST_CASE("wide sums, differences, products and quotients are rounded to the nearest") {
  for (const int octaves : {0, 3, 40, 400}) {
    CAPTURE(octaves);
    CHECK(misses_of(std::plus{}, octaves) == 0);
    CHECK(misses_of(std::minus{}, octaves) == 0);
    CHECK(misses_of(std::multiplies{}, octaves) == 0);
    CHECK(misses_of(std::divides{}, octaves) == 0);
  }
}

TEST_CASE("wide numbers count exactly up to 2^32, and are rounded beyond") {
  constexpr std::int64_t limit = std::int64_t{1} << 32;
  CHECK(static_cast<std::int64_t>(wide_real(limit - 2) + 1) == limit - 1);
  CHECK(static_cast<std::int64_t>(wide_real(limit - 1) + 1) == limit);
  CHECK(wide_real(limit) - wide_real(limit - 1) == 1);
  CHECK(static_cast<std::int64_t>(wide_real(4 * limit + 3)) == 4 * limit);  // steps of 8
  CHECK(static_cast<std::int64_t>(wide_real(4 * limit + 5)) == 4 * limit + 8);
  CHECK(static_cast<std::int64_t>(wide_real(4 * limit - 1)) == 4 * limit);  // the rounding carries into the exponent
  CHECK(wide_real(7) - 7 == wide_real());
}

TEST_CASE("wide numbers have the order of the reals") {
  test::random_source random(32);
  for (int pair = 0; pair < 5000; ++pair) {
    const wide_real a = any_double(random, pair % 50);
    const wide_real b = pair % 10 == 0 ? 0 : any_double(random, pair % 50);
    REQUIRE((a < b) == (static_cast<double>(a) < static_cast<double>(b)));
  }
  CHECK(wide_real(-0.0) == wide_real(0.0));
}

TEST_CASE("every float but NaN comes back from a wide number as it was") {
  for (std::uint32_t high = 0; high < 1U << 16; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0xFFFFU}) {
      const auto number = std::bit_cast<float>(high << 16 | low);
      REQUIRE(static_cast<float>(wide_real(number)) == (std::isnan(number) ? 0 : number));
    }
  }
}

TEST_CASE("a wide number becomes the nearest float, also a subnormal or an infinite one") {
  test::random_source random(33);
  for (int draw = 0; draw < 5000; ++draw) {
    const wide_real number = std::ldexp(any_double(random, 140), -15);
    const auto exact = static_cast<double>(number);
    // Either neighbour may take a tie.
    REQUIRE(std::abs(static_cast<float>(number) - exact) == std::abs(static_cast<float>(exact) - exact));
  }
  CHECK(static_cast<float>(wide_real::scaled(-1, 128)) == -std::numeric_limits<float>::infinity());
  CHECK(static_cast<float>(wide_real::scaled(3, -151)) == std::numeric_limits<float>::denorm_min());
  CHECK(static_cast<float>(wide_real::scaled(1, -151)) == 0);
}

TEST_CASE("a wide number becomes an integer towards zero, and saturates") {
  CHECK(static_cast<int>(wide_real(2.75)) == 2);
  CHECK(static_cast<int>(wide_real(-2.75)) == -2);
  CHECK(static_cast<int>(wide_real(1e-30)) == 0);
  CHECK(static_cast<std::int8_t>(wide_real(127.5)) == 127);
  CHECK(static_cast<std::int8_t>(wide_real(128)) == 127);
  CHECK(static_cast<std::int8_t>(wide_real(-128)) == -128);
  CHECK(static_cast<std::uint8_t>(wide_real(255)) == 255);
  CHECK(static_cast<std::uint8_t>(wide_real(-3)) == 0);
  CHECK(static_cast<std::int64_t>(wide_real(1e30)) == std::numeric_limits<std::int64_t>::max());
  CHECK(static_cast<std::int64_t>(wide_real(std::numeric_limits<std::int64_t>::min())) ==
        std::numeric_limits<std::int64_t>::min());
}

TEST_CASE("wide arithmetic saturates, underflows to zero, and has no NaN") {
  constexpr wide_real greatest = wide_real::greatest();
  CHECK(wide_real(std::numeric_limits<double>::infinity()) == greatest);
  CHECK(greatest + greatest == greatest);
  CHECK(greatest * -greatest == -greatest);
  CHECK(greatest * 0 == 0);
  CHECK(greatest - greatest == 0);
  CHECK(wide_real(-1) / 0 == -greatest);
  CHECK(wide_real(0) / 0 == 0);
  CHECK(wide_real::scaled(1, -3000) * wide_real::scaled(1, -3000) == 0);
  CHECK(wide_real::scaled(1, 2000) * wide_real::scaled(3, -2000) == 3);  // both are far beyond a double
}

}  // namespace requant::core_tests
