// The fixed-point numbers of an integer cell, and its activations as interpolated tables.
#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/core/fixed_point.hpp>
#include <requant/ops/recurrent/activation.hpp>
#include <requant/quant/table_fill.hpp>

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

/// The least n in [0, 14] for which 2^n units in each of the codes of `qint<16>` reach +-`bound`.
constexpr int shift_to_cover(double bound) noexcept {
  int shift = 0;
  while (shift < 14 && power_of_two(15 + shift) * q16::unit < bound) {
    ++shift;
  }
  return shift;
}

/// An activation as its two slopes plus a table, from 16 bits to 16, of its bend. Clip and SignBit need no table.
class gate_table {
 public:
  static constexpr std::size_t size = 1025;

  gate_table(const gate_activation& function, std::span<const std::int16_t> entries)
      : kind_(function.kind),
        low_(function.alpha),
        high_(function.beta),
        entries_(entries.begin(), entries.end()),
        slope_below_(function.outlined().slope_below),
        slope_above_(function.outlined().slope_above),
        input_shift_(shift_to_cover(function.outlined().reach)),
        output_shift_(shift_to_cover(function.outlined().height)) {}

  /// Needs the C library, and so is done when quantizing.
  static void fill(const gate_activation& function, std::span<std::int16_t> entries) {
    const auto covering = [](double bound) {
      return encoding{{static_cast<float>(power_of_two(shift_to_cover(bound)) * q16::unit)}, qint<16>::codes};
    };
    fill_interpolated_table([&](double x) { return function.bend(x); }, covering(function.outlined().reach),
                            covering(function.outlined().height), entries);
  }

  void operator()(std::span<q16> values) const noexcept {
    constexpr std::int32_t lowest = qint<16>::codes.min;
    const interpolated_view table{.entries = {entries_.data(), size}, .first = lowest, .spacing_bits = 6};
    const auto bend = [table, in = input_shift_, out = output_shift_](q16 x) {
      return q16::of_units(table((x.units + (1 << in) / 2) >> in) << out);
    };
    if (kind_ == gate_activation::function::clip) {
      std::ranges::transform(values, values.begin(), [&](q16 x) { return std::min(std::max(x, low_), high_); });
    } else if (kind_ == gate_activation::function::sign_bit) {
      std::ranges::transform(values, values.begin(),
                             [one = q16::of_units(1 << q16::fraction_bits)](q16 x) { return x < q16{} ? one : q16{}; });
    } else if (slope_below_ == q16{} && slope_above_ == q16{}) {
      std::ranges::transform(values, values.begin(), bend);
    } else {
      std::ranges::transform(values, values.begin(),
                             [&](q16 x) { return bend(x) + x * (x < q16{} ? slope_below_ : slope_above_); });
    }
  }

 private:
  gate_activation::function kind_;
  q16 low_;
  q16 high_;
  std::vector<std::int16_t> entries_;
  q16 slope_below_;
  q16 slope_above_;
  int input_shift_;
  int output_shift_;
};

}  // namespace requant::detail
