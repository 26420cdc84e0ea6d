#include <doctest/doctest.h>

#include <limits>

#include <requant/core/fixed_point.hpp>
#include <requant/core/qint.hpp>

namespace requant::core_tests {

TEST_CASE("a multiplier keeps its mantissa normalised") {
  CHECK(multiplier::nearest(0.5) == multiplier{1 << 30, 31});
  CHECK(multiplier::nearest(3.0, 8) == multiplier{192, 6});
  CHECK(multiplier::nearest(-0.75, 4) == multiplier{-12, 4});
  CHECK(multiplier::nearest(1024.0, 8) == multiplier{128, -3});
  CHECK(multiplier::nearest(0.9999, 8) == multiplier{128, 7});  // 255.97 rounds up and out of 8 bits
  CHECK(multiplier::nearest(0.0).mantissa == 0);
}

TEST_CASE("each rounding helper breaks ties as it says") {
  CHECK(detail::round_half_even(2.5) == 2);
  CHECK(detail::round_half_even(-3.5) == -4);
  CHECK(detail::round_half_even(std::numeric_limits<double>::quiet_NaN()) == 0);
  CHECK(detail::shift_right_rounded(-3, 1) == -1);
  CHECK(detail::shift_right_rounded(3, 1) == 2);
  CHECK(detail::divide_rounded(-3, 2) == -2);
}

TEST_CASE("codes saturate to the bit width, not to the storage") {
  CHECK(saturate<qint<4>>(-100) == -8);
  CHECK(saturate<quint<6>>(100) == 63);
  CHECK(code_range{-127, 127}.bits() == 8);
  CHECK(code_range{0, 256}.bits() == 9);
}

}  // namespace requant::core_tests
