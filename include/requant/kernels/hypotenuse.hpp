// The length of a vector of two codes.
#pragma once

#include <cstdint>

#include <requant/kernels/binary_parameters.hpp>
#include <requant/kernels/fixed_math.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Takes both sides to output codes with a few more bits, where their squares are exact.
inline std::int32_t hypotenuse(std::int32_t a, std::int32_t b, const hypotenuse_parameters& scales) noexcept {
  const auto square_of = [](std::int32_t code, multiplier scale) {
    const std::int64_t side = saturate<qint<29>>(rescale(code, scale, rounding::ties_up));
    return side * side;
  };
  const std::int64_t sum = square_of(a, scales.a) + square_of(b, scales.b);
  if (sum == 0) return 0;
  const int spare_bits = (60 - bit_length(sum)) / 2;
  const std::int64_t mantissa = (sum << (2 * spare_bits)) >> 30;
  const std::int64_t root = mantissa * inverse_root<scalar>(static_cast<std::int32_t>(mantissa));  // Q59
  return saturate<qint<31>>(shift_right_rounded(root >> 29, spare_bits + hypotenuse_parameters::fraction_bits));
}

}  // namespace requant::detail::inline REQUANT_TARGET
