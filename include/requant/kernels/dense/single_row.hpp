// Matrix-vector products. Each weight is used once, so these loops decode weights as they stream past.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/tile_product.hpp>
#include <requant/simd/hints.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The jobs here have one row, a multiple of this many steps, and room for the sums of whole panels.
inline constexpr std::size_t single_row_steps = 4;

/// Two batches of 4-bit weights share one of bytes, each weight stored as itself plus 8.
template <class Arch>
struct nibble_pair {
  static constexpr std::uint8_t offset = 8;

  batch<std::int8_t, Arch> low;
  batch<std::int8_t, Arch> high;

  REQUANT_ALWAYS_INLINE explicit nibble_pair(const std::byte* packed) noexcept
      : low(decode(load_bytes<std::uint16_t, Arch>(packed))),
        high(decode(load_bytes<std::uint16_t, Arch>(packed) >> 4)) {}

 private:
  REQUANT_ALWAYS_INLINE static batch<std::int8_t, Arch> decode(batch<std::uint16_t, Arch> bits) noexcept {
    return reinterpret<std::int8_t>(bits & batch<std::uint16_t, Arch>(0x0F0F)) - batch<std::int8_t, Arch>(offset);
  }
};

/// Calls `add_steps(first sums, second sums, steps, weights)` for each group of steps in each panel.
template <std::size_t StepBytes, class Arch>
REQUANT_ALWAYS_INLINE void for_each_step_group(const tile_job& job, const auto& add_steps) noexcept {
  constexpr std::size_t lookahead = 2048;
  const std::byte* panel = job.right;
  for (std::size_t column = 0; column < job.columns; column += panel_columns<Arch>, panel += job.right_panel_bytes) {
    auto first = initial_batch<Arch>(job, column);
    auto second = initial_batch<Arch>(job, column + lanes<Arch>);
    for (std::size_t step = 0, steps = job.steps.size(); step < steps; step += single_row_steps) {
      for (std::size_t line = 0; line < single_row_steps * StepBytes; line += cache_line) {
        prefetch(reinterpret_cast<std::uintptr_t>(panel) + step * StepBytes + lookahead + line);
      }
      add_steps(first, second, job.steps.data() + step, panel + step * StepBytes);
    }
    first.store_unaligned(job.sums + column);
    second.store_unaligned(job.sums + column + lanes<Arch>);
  }
}

template <class Form, class Arch>
REQUANT_FLATTEN void multiply_single_row(const tile_job& job) noexcept {
  constexpr std::size_t step_bytes = 2 * Form::right_batch_bytes;
  const std::byte* left = job.left + job.rows.front();
  for_each_step_group<step_bytes, Arch>(job, [left](auto& first, auto& second, const auto* steps, const auto* right) {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < single_row_steps; ++i, right += step_bytes) {
      const auto word = Form::left(left + steps[i], 0);
      add_in_place(first, second, Form::product(word, Form::right(right)),
                   Form::product(word, Form::right(right + Form::right_batch_bytes)));
    }
  });
}

/// Bytes by weights of 4 bits that are still packed. A group of steps cannot overflow int16.
template <class Arch>
REQUANT_FLATTEN void multiply_single_row_by_nibbles(const tile_job& job) noexcept {
  constexpr std::size_t step_bytes = Arch::word_bytes * lanes<Arch>;
  const std::byte* left = job.left + job.rows.front();
  for_each_step_group<step_bytes, Arch>(job, [left](auto& first, auto& second, const auto* steps, const auto* right) {
    batch<std::int16_t, Arch> first_run(0);
    batch<std::int16_t, Arch> second_run(0);
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < single_row_steps; ++i, right += step_bytes) {
      const auto word = broadcast_word<typename Arch::quad_byte, Arch>(left + steps[i]);
      const nibble_pair<Arch> weights(right);
      if constexpr (Arch::byte_products == byte_product_kind::int16_pairs) {
        first_run += Arch::dot_byte_pairs(word, weights.low);
        second_run += Arch::dot_byte_pairs(word, weights.high);
      } else {
        add_in_place(first, second, Arch::dot_quads(word, weights.low), Arch::dot_quads(word, weights.high));
      }
    }
    if constexpr (Arch::byte_products == byte_product_kind::int16_pairs) {
      const batch<std::int16_t, Arch> ones(1);
      add_in_place(first, second, Arch::dot_pairs(first_run, ones), Arch::dot_pairs(second_run, ones));
    }
  });
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET
