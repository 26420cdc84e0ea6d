#include <cmath>
#include <limits>
#include <string_view>

#include <doctest/doctest.h>

#include <requant/core/spelling.hpp>

namespace requant::core_tests {

TEST_CASE("a real number is read in every usual spelling, and nothing else is") {
  using detail::spelling::number_in;
  CHECK(number_in<double>("+.5") == 0.5);
  CHECK(number_in<double>("-2.") == -2.0);
  CHECK(number_in<float>("1E-3") == 0.001F);
  CHECK(number_in<double>("Infinity") == std::numeric_limits<double>::infinity());
  CHECK(number_in<double>("-inf") == -std::numeric_limits<double>::infinity());
  CHECK(std::isnan(number_in<double>("NaN").value_or(0)));
  for (const std::string_view words : {"", "-", "++1", " 1", "1 ", "1e", "1-2", "1,5", "0x10", "info", "1e999"}) {
    CHECK_MESSAGE(!number_in<double>(words), words);
  }
}

TEST_CASE("taking a number leaves what follows it") {
  std::string_view rest = "2.5e1-3)";
  CHECK(detail::spelling::take_number<double>(rest) == 25.0);
  CHECK(detail::spelling::take_number<int>(rest) == -3);
  CHECK(!detail::spelling::take_number<double>(rest));
  CHECK(rest == ")");
}

}  // namespace requant::core_tests
