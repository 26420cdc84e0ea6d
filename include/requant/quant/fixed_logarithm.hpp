// Logarithms and powers of two in integers, a bit at a time: slow, exact to a few units, and the same everywhere.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <requant/core/fixed_point.hpp>

namespace requant::detail {

/// The fraction bits of a logarithm.
inline constexpr int logarithm_bits = 26;

/// log2(value) for a positive value. Squaring a number in [1, 2) doubles its logarithm, which brings out the next bit.
constexpr std::int64_t fixed_log2(std::uint32_t value) noexcept {
  const int spare_bits = std::countl_zero(value);
  std::int64_t logarithm = 31 - spare_bits;
  std::uint64_t rest = value << spare_bits;  // 31 fraction bits
  for (int bit = 0; bit < logarithm_bits; ++bit) {
    rest = (rest * rest) >> 31;
    const auto next_bit = static_cast<int>(rest >> 32);
    logarithm = 2 * logarithm + next_bit;
    rest >>= next_bit;
  }
  return logarithm;
}

/// log2 of a positive multiplier.
constexpr std::int64_t fixed_log2(multiplier value) noexcept {
  return fixed_log2(static_cast<std::uint32_t>(value.mantissa)) - (std::int64_t{value.shift} << logarithm_bits);
}

/// 2^(1/2), 2^(1/4) and so on, with 30 fraction bits: each is the square root of the one before, by Newton's method.
inline constexpr auto roots_of_two = [] {
  std::array<std::int64_t, logarithm_bits> roots{};
  std::int64_t square = std::int64_t{2} << 30;
  for (std::int64_t& root : roots) {
    root = square;
    for (int step = 0; step < 6; ++step) {
      root = (root + (square << 30) / root + 1) / 2;
    }
    square = root;
  }
  return roots;
}();

/// The integer nearest to 2^logarithm, saturating at 2^30.
constexpr std::int64_t fixed_exp2(std::int64_t logarithm) noexcept {
  const std::int64_t whole = logarithm >> logarithm_bits;
  if (whole >= 30) return 1 << 30;
  if (whole < -1) return 0;
  std::int64_t power = 1 << 30;
  for (std::size_t i = 0; i < roots_of_two.size(); ++i) {
    if (((logarithm >> (roots_of_two.size() - 1 - i)) & 1) != 0) power = (power * roots_of_two[i]) >> 30;
  }
  return shift_right_rounded(power, static_cast<int>(30 - whole));
}

}  // namespace requant::detail
