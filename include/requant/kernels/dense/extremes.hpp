// The least and the greatest of staged int16 numbers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/core/qint.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Keeps them for each lane, until they are asked for.
template <vector_architecture Arch>
class extremes {
 public:
  using words = batch<std::int16_t, Arch>;

  REQUANT_ALWAYS_INLINE void add(words numbers) noexcept {
    least_ = xsimd::min(least_, numbers);
    greatest_ = xsimd::max(greatest_, numbers);
  }

  /// `count` is not 0.
  REQUANT_ALWAYS_INLINE void add(const std::int16_t* numbers, std::size_t count) noexcept {
    if (count < words::size) {
      for (std::size_t i = 0; i < count; ++i) {
        add(words(numbers[i]));
      }
      return;
    }
    for (std::size_t i = 0; i < count - words::size; i += words::size) {
      add(words::load_unaligned(numbers + i));
    }
    add(words::load_unaligned(numbers + count - words::size));
  }

  /// Of the first `count` lanes, which is not 0.
  code_range range(std::size_t count = words::size) const noexcept {
    std::array<std::int16_t, words::size> lows;
    std::array<std::int16_t, words::size> highs;
    least_.store_unaligned(lows.data());
    greatest_.store_unaligned(highs.data());
    return {*std::min_element(lows.data(), lows.data() + count), *std::max_element(highs.data(), highs.data() + count)};
  }

 private:
  words least_ = words(INT16_MAX);
  words greatest_ = words(INT16_MIN);
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
