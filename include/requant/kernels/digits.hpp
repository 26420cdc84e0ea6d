// Packing small numbers into the bits of words, and back.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/kernels/bad_number.hpp>
#include <requant/kernels/lines.hpp>

namespace requant {

/// Each group of `digits` digits is one number in base `radix`, of `width` bits. The lowest digits and bits come first.
struct digit_layout {
  std::int64_t radix = 2;
  std::size_t digits = 1;
  std::size_t width = 1;
  std::size_t word_bits = 8;

  constexpr std::size_t words_for(std::size_t count) const noexcept {
    return detail::ceil_div(detail::ceil_div(count, digits) * width, word_bits);
  }
};

namespace kernels::inline REQUANT_TARGET {

/// Packs each line of x, whose shape is `around`.
REQUANT_LAZY [[nodiscard]] kernel_fault pack_digits(const digit_layout& layout, const line_shape& around,
                                                    std::span<const std::int64_t> x,
                                                    std::span<std::int64_t> y) noexcept {
  std::ranges::fill(y, 0);
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line digits(x, around, index);
    const detail::line words(y, around.with_extent(layout.words_for(around.extent)), index);
    for (std::size_t first = 0, bit = 0; first < around.extent; first += layout.digits) {
      std::int64_t group = 0;
      for (std::size_t i = std::min(first + layout.digits, around.extent); i-- > first;) {
        if (digits[i] >= layout.radix) return bad_number{digits[i], layout.radix};
        group = group * layout.radix + digits[i];
      }
      for (std::size_t i = 0; i < layout.width; ++i, ++bit) {
        words[bit / layout.word_bits] |= (group >> i & 1) << bit % layout.word_bits;
      }
    }
  }
  return {};
}

/// Unpacks into each line of y, whose shape is `around`.
REQUANT_LAZY void unpack_digits(const digit_layout& layout, const line_shape& around, std::span<const std::int64_t> x,
                                std::span<std::int64_t> y) noexcept {
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line words(x, around.with_extent(layout.words_for(around.extent)), index);
    const detail::line digits(y, around, index);
    for (std::size_t first = 0, bit = 0; first < around.extent; first += layout.digits) {
      std::int64_t group = 0;
      for (std::size_t i = 0; i < layout.width; ++i, ++bit) {
        group |= (words[bit / layout.word_bits] >> bit % layout.word_bits & 1) << i;
      }
      for (std::size_t i = first; i < std::min(first + layout.digits, around.extent); ++i, group /= layout.radix) {
        digits[i] = group % layout.radix;
      }
    }
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
