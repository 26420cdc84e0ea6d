// Rounded numbers in text.
#pragma once

#include <array>
#include <charconv>
#include <string>
#include <system_error>

namespace requant::detail {

/// With a point for the decimals, whatever the locale.
inline std::string decimal(double number, int precision, std::chars_format format = std::chars_format::fixed) {
  std::array<char, 64> digits{};
  const auto [end, failure] = std::to_chars(digits.begin(), digits.end(), number, format, precision);
  return failure == std::errc{} ? std::string(digits.begin(), end) : "?";
}

}  // namespace requant::detail
