// The activations of an integer cell, as interpolated tables.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/fixed_point.hpp>
#include <requant/kernels/gate_numbers.hpp>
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
struct gate_table {
  static constexpr std::size_t size = gate_curve::size;

  /// Keeps referring to `entries`.
  REQUANT_LAZY static gate_function function_of(const gate_activation& given, std::span<const std::int16_t> entries) {
    if (given.kind == gate_activation::function::clip) {
      return {.kind = gate_function::form::clip, .low = q16(given.alpha), .high = q16(given.beta)};
    }
    if (given.kind == gate_activation::function::sign_bit) return {.kind = gate_function::form::sign_bit};
    const gate_activation::outline outline = given.outlined();
    return {.entries = entries,
            .input_shift = shift_to_cover(outline.reach),
            .output_shift = shift_to_cover(outline.height),
            .slope_below = q16(outline.slope_below),
            .slope_above = q16(outline.slope_above)};
  }

  /// Needs the C library, and so is done when quantizing.
  REQUANT_LAZY static void fill(const gate_activation& function, std::span<std::int16_t> entries) {
    const auto covering = [](double bound) {
      return encoding{{static_cast<float>(power_of_two(shift_to_cover(bound)) * q16::unit)}, qint<16>::codes};
    };
    fill_interpolated_table([&](double x) { return function.bend(x); }, covering(function.outlined().reach),
                            covering(function.outlined().height), entries);
  }
};

}  // namespace requant::detail
