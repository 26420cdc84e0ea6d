// The elementwise loops of the Cortex-M sets. Each does whole registers, and returns how many elements that made.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/kernels/code_operands.hpp>
#include <requant/quant/word_rescaler.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Stores `values(i)` at `y + i`.
template <class Words, class T, class Values>
REQUANT_ALWAYS_INLINE std::size_t store_words(T* y, std::size_t count, Values values) noexcept {
  const std::size_t whole = count - count % Words::count;
  REQUANT_UNROLL(2)
  for (std::size_t i = 0; i < whole; i += Words::count) {
    Words::store(y + i, values(i));
  }
  return whole;
}

/// Stores the codes of `values(i)`, which are at most 2^30 in magnitude.
template <class Words, class T, class Values>
REQUANT_ALWAYS_INLINE std::size_t encode_words(const output_codes& output, T* y, std::size_t count,
                                               Values values) noexcept {
  const auto zero_point = Words::filled(output.zero_point);
  const auto low = Words::filled(static_cast<std::int32_t>(output.codes.min));
  const auto high = Words::filled(static_cast<std::int32_t>(output.codes.max));
  return store_words<Words>(y, count, [=](std::size_t i) { return Words::clamp(values(i) + zero_point, low, high); });
}

}  // namespace requant::detail::inline REQUANT_TARGET
