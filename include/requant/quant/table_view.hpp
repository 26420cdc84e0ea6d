// How the two kinds of lookup table are read. A view does not own its entries.
#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/core/qint.hpp>

namespace requant {

/// A table with an entry for each input code. Codes beyond its ends take the nearest entry.
template <std::integral Entry>
struct direct_view {
  std::span<const Entry> entries;
  std::int32_t first = 0;  ///< the input code of `entries[0]`

  constexpr Entry operator()(std::int32_t code) const noexcept {
    return entries[std::clamp<std::int32_t>(code - first, 0, static_cast<std::int32_t>(entries.size()) - 1)];
  }
};

/// Where an interpolated table samples its function, and how it rounds between entries.
enum class table_form : std::uint8_t {
  centred,  ///< samples at the codes where it is read, and centres each segment's error on zero
  tflite,   ///< TensorFlow Lite's, which is also TOSA's TABLE followed by a rounding shift of 7 bits
  compass,  ///< Compass Optimizer's, which rounds down between entries
};

/// A table of 2^n + 1 entries at evenly spaced input codes, joined by straight lines. Codes beyond its ends are
/// clamped.
struct interpolated_view {
  std::span<const std::int16_t> entries;
  std::int32_t first = 0;   ///< the input code of `entries[0]`
  int spacing_bits = 0;     ///< entries are 2^spacing_bits input codes apart, at most 2^14
  int fraction_bits = 0;    ///< an entry stands for the output code `offset + entry / 2^fraction_bits`
  std::int32_t offset = 0;  ///< lets unsigned codes fit in signed entries
  bool rounds_down = false;

  /// Whether a table over `inputs` can have `size` entries.
  static constexpr bool allows(std::size_t size, code_range inputs) noexcept {
    return size >= 5 && std::has_single_bit(size - 1) && inputs.bits() <= 16 &&
           size - 1 <= std::size_t{1} << inputs.bits();
  }

  /// The view of `entries` that `fill_interpolated_table` made with the same ranges and form.
  static constexpr interpolated_view of(std::span<const std::int16_t> entries, code_range inputs, code_range outputs,
                                        table_form form = table_form::centred) noexcept {
    REQUANT_ASSERT(allows(entries.size(), inputs) && outputs.bits() <= 16);
    return {.entries = entries,
            .first = static_cast<std::int32_t>(code_range::of_width(inputs.bits(), inputs.is_signed()).min),
            .spacing_bits = inputs.bits() - std::countr_zero(entries.size() - 1),
            .fraction_bits = form == table_form::centred ? 16 - outputs.bits() : 0,
            .offset = outputs.is_signed() ? 0 : 1 << (outputs.bits() - 1),
            .rounds_down = form == table_form::compass};
  }

  /// The highest input code that the table covers.
  constexpr std::int32_t last() const noexcept {
    return first + (static_cast<std::int32_t>(entries.size() - 1) << spacing_bits) - 1;
  }

  /// The shift that turns a weighted sum of two entries into a code, and what is added before it.
  constexpr int shift() const noexcept { return spacing_bits + fraction_bits; }
  constexpr std::int32_t rounding() const noexcept { return rounds_down ? 0 : (1 << shift()) / 2; }

  constexpr std::int32_t operator()(std::int32_t code) const noexcept {
    const std::int32_t position = std::clamp(code, first, last()) - first;
    const std::int32_t index = position >> spacing_bits;
    const std::int32_t past = position - (index << spacing_bits);
    const std::int32_t sum = entries[index] * ((1 << spacing_bits) - past) + entries[index + 1] * past;
    return ((sum + rounding()) >> shift()) + offset;
  }
};

}  // namespace requant
