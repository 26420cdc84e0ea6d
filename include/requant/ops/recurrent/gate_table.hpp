// The fixed-point numbers of an integer cell, and its activations as interpolated tables.
#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/core/fixed_point.hpp>
#include <requant/kernels/table/gates.hpp>
#include <requant/ops/recurrent/activation.hpp>
#include <requant/quant/table_fill.hpp>

namespace requant::detail {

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
  static constexpr std::size_t size = gate_curve::size;

  REQUANT_LAZY gate_table(const gate_kernels& section, const gate_activation& function,
                          std::span<const std::int16_t> entries)
      : section_(&section),
        kind_(function.kind),
        low_(function.alpha),
        high_(function.beta),
        entries_(entries.begin(), entries.end()),
        slope_below_(function.outlined().slope_below),
        slope_above_(function.outlined().slope_above),
        input_shift_(shift_to_cover(function.outlined().reach)),
        output_shift_(shift_to_cover(function.outlined().height)) {}

  /// Needs the C library, and so is done when quantizing.
  REQUANT_LAZY static void fill(const gate_activation& function, std::span<std::int16_t> entries) {
    const auto covering = [](double bound) {
      return encoding{{static_cast<float>(power_of_two(shift_to_cover(bound)) * q16::unit)}, qint<16>::codes};
    };
    fill_interpolated_table([&](double x) { return function.bend(x); }, covering(function.outlined().reach),
                            covering(function.outlined().height), entries);
  }

  void operator()(std::span<q16> values) const noexcept {
    if (kind_ == gate_activation::function::clip) {
      std::ranges::transform(values, values.begin(), [&](q16 x) { return std::min(std::max(x, low_), high_); });
    } else if (kind_ == gate_activation::function::sign_bit) {
      std::ranges::transform(values, values.begin(),
                             [one = q16::of_units(1 << q16::fraction_bits)](q16 x) { return x < q16{} ? one : q16{}; });
    } else {
      section_->apply_curve({entries_.data(), input_shift_, output_shift_, slope_below_, slope_above_}, values);
    }
  }

 private:
  const gate_kernels* section_;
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
