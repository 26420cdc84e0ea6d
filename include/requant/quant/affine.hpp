// The map between real numbers and integer codes.
#pragma once

#include <cstdint>

#include <requant/core/fixed_point.hpp>
#include <requant/core/qint.hpp>

namespace requant {

/// An interval of real numbers, such as calibration finds.
struct real_range {
  float min = 0;
  float max = 0;

  friend constexpr bool operator==(const real_range&, const real_range&) = default;
};

/// real = scale * (code - zero_point)
struct affine {
  float scale = 1;
  std::int32_t zero_point = 0;

  /// clamp(round(real / scale) + zero_point), ties to even. NaN gives the zero point.
  constexpr std::int64_t quantize(double real, code_range codes) const noexcept {
    return codes.clamp(detail::round_half_even(real / scale) + zero_point);
  }

  constexpr double dequantize(std::int64_t code) const noexcept {
    return static_cast<double>(code - zero_point) * scale;
  }

  friend constexpr bool operator==(const affine&, const affine&) = default;
};

}  // namespace requant
