// Fills the sections of bytes.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

#include <requant/kernels/strided_copy.hpp>
#include <requant/kernels/table/bytes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
constexpr void fill_section(copy_kernels& section) noexcept {
  section.loops = {transposing_copy, run_copy};
}

inline void repeat_element(const std::byte* element, std::size_t width, std::size_t count, std::byte* target) noexcept {
  const auto fill_as = [&]<class Word>(Word word) {
    std::memcpy(&word, element, sizeof word);
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(target + i * sizeof word, &word, sizeof word);
    }
  };
  switch (width) {
    case 1: return fill_as(std::uint8_t{});
    case 2: return fill_as(std::uint16_t{});
    case 4: return fill_as(std::uint32_t{});
    default: return fill_as(std::uint64_t{});
  }
}

template <class Arch>
constexpr void fill_section(repeat_kernels& section) noexcept {
  section.repeat = repeat_element;
}

/// Whether any element's magnitude, as bits, lies above that of infinity. Whole blocks are vectorised even at -O2.
template <class Bits>
bool exceeds_infinity(std::span<const std::byte> elements, Bits infinity) noexcept {
  constexpr Bits magnitude = std::numeric_limits<Bits>::max();
  constexpr std::size_t block = 64 * sizeof(Bits);
  Bits margins = 0;
  const auto add = [&](std::size_t first, std::size_t bytes) {
    for (std::size_t offset = 0; offset < bytes; offset += sizeof(Bits)) {
      Bits bits = 0;
      std::memcpy(&bits, &elements[first + offset], sizeof(Bits));
      margins |= static_cast<Bits>(infinity - (bits & magnitude));
    }
  };
  std::size_t done = 0;
  for (; done + block <= elements.size(); done += block) {
    add(done, block);
  }
  add(done, elements.size() - done);
  return margins < 0;
}

inline bool holds_nan(dtype type, std::span<const std::byte> elements) noexcept {
  if (type == dtype::float32) return exceeds_infinity<std::int32_t>(elements, 0x7F80'0000);
  if (type == dtype::float64) return exceeds_infinity<std::int64_t>(elements, 0x7FF0'0000'0000'0000);
  if (type == dtype::float16) return exceeds_infinity<std::int16_t>(elements, 0x7C00);
  return type == dtype::bfloat16 && exceeds_infinity<std::int16_t>(elements, 0x7F80);
}

template <class Arch>
constexpr void fill_section(nan_kernels& section) noexcept {
  section.holds_nan = holds_nan;
}

}  // namespace requant::detail::inline REQUANT_TARGET

REQUANT_EXPORT_SECTION(copy_kernels)
REQUANT_EXPORT_SECTION(repeat_kernels)
REQUANT_EXPORT_SECTION(nan_kernels)
