// Rounded numbers in text.
#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <string>
#include <system_error>

#include <requant/core/config.hpp>

namespace requant::detail {

/// With a point for the decimals, whatever the locale.
REQUANT_LAZY std::string decimal(double number, int precision, std::chars_format format = std::chars_format::fixed) {
  std::array<char, 64> digits{};
  const auto [end, failure] = std::to_chars(digits.begin(), digits.end(), number, format, precision);
  return failure == std::errc{} ? std::string(digits.begin(), end) : "?";
}

/// Such as "1.25 MB".
REQUANT_LAZY std::string describe_bytes(std::size_t bytes) {
  const bool is_large = bytes >= 1'000'000;
  const double amount = static_cast<double>(bytes) / (is_large ? 1e6 : 1e3);
  return decimal(amount, is_large ? 2 : 1) + (is_large ? " MB" : " kB");
}

}  // namespace requant::detail
