// The loops over a recurrent cell's gates.
#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/fixed_point.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/table/section.hpp>
#include <requant/quant/table_view.hpp>

namespace requant::detail {

/// A number with 16 bits after the point. Its arithmetic saturates at +-2^13, far beyond where any gate does.
struct q16 {
  static constexpr int fraction_bits = 16;
  static constexpr double unit = 0x1p-16;
  static constexpr double limit = 0x1p13;

  std::int32_t units;

  q16() = default;
  constexpr explicit q16(double real) noexcept : q16(of_units(round_half_even(real / unit))) {}

  static constexpr q16 of_units(std::int64_t count) noexcept {
    q16 number{};
    number.units = static_cast<std::int32_t>(std::clamp<std::int64_t>(count, -(1 << 29), 1 << 29));
    return number;
  }

  friend constexpr q16 operator+(q16 a, q16 b) noexcept { return of_units(a.units + b.units); }
  friend constexpr q16 operator-(q16 a, q16 b) noexcept { return of_units(a.units - b.units); }
  friend constexpr q16 operator*(q16 a, q16 b) noexcept {
    return of_units(shift_right_rounded(std::int64_t{a.units} * b.units, fraction_bits));
  }
  friend constexpr auto operator<=>(q16, q16) = default;
};

/// y = a table of x / 2^input_shift, times 2^output_shift, plus x times the slope of its side of zero.
struct gate_curve {
  static constexpr std::size_t size = 1025;

  const std::int16_t* entries;
  int input_shift;
  int output_shift;
  q16 slope_below;
  q16 slope_above;
};

struct gate_kernels {
  /// y[row][column] = sum * scales[column] + biases[column]
  void (*from_sums)(const dense::sum_block&, std::span<const multiplier> scales, const q16* biases, q16* y) noexcept;
  void (*apply_curve)(gate_curve, std::span<q16> values) noexcept;
  void (*float_sigmoid)(std::span<float> values) noexcept;
  void (*float_tanh)(std::span<float> values) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/gates.ipp>
#endif
