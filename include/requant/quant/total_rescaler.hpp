// From a wide sum to the codes of an output.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/quant/affine.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::detail {

/// Brings a total to an output's scale.
class total_rescaler {
 public:
  constexpr total_rescaler(multiplier scale, rounding rounds) noexcept : scale_(scale), rounds_(rounds) {}

  /// A total of 1 stands for the real number `unit`.
  constexpr total_rescaler(double unit, const affine& y, arithmetic_kind kind) noexcept
      : scale_(rules_of(kind).from_ratio(unit / y.scale)), rounds_(rules_of(kind).rounds) {}

  /// The code, less its zero point, of total / 2^shift.
  constexpr std::int32_t operator()(std::int64_t total, int shift = 0) const noexcept {
    const int dropped = std::max(magnitude_bits(total) - 48, 0);
    return rescale(total >> dropped, {scale_.mantissa, std::clamp<int>(scale_.shift + shift - dropped, -31, 94)},
                   rounds_);
  }

 private:
  multiplier scale_;
  rounding rounds_;
};

}  // namespace requant::detail
