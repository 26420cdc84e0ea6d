// The inner loop of every vector kernel: a tile of sums in registers, six rows by two batches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/simd/arch.hpp>
#include <requant/simd/dot_product.hpp>
#include <requant/simd/resize_lanes.hpp>
#include <requant/simd/words.hpp>

namespace requant::detail::inline REQUANT_TARGET::dense {

inline constexpr std::size_t tile_rows = 6;
inline constexpr std::size_t word_bytes = 4;

template <class Arch>
inline constexpr std::size_t lanes = int32_lanes<Arch>::size;

template <class Arch>
inline constexpr std::size_t panel_columns = 2 * lanes<Arch>;

/// sums[r][c] = initial[c] + the sum over steps s of dot(left word at rows[r] + steps[s], word c of step s of the
/// right operand), modulo 2^32. A word holds two or four terms.
///
/// Since the left operand is reached through two tables of byte offsets, one loop serves matrices, convolutions of any
/// window, and Winograd's transformed tiles, and no patch is ever copied. The right operand is packed in panels,
/// [panel][step][panel_columns] words.
///
/// Whole batches are stored. `stride` may still be as small as `columns`: a ragged panel is done first, so whatever it
/// spills into the next row is overwritten.
struct tile_job {
  const std::byte* left = nullptr;
  std::span<const std::uint32_t> rows;
  std::span<const std::uint32_t> steps;
  std::size_t left_panel_bytes = 0;  ///< how far `left` moves from one panel to the next
  const std::byte* right = nullptr;
  std::size_t right_panel_bytes = 0;
  std::size_t columns = 0;
  const std::int32_t* initial = nullptr;  ///< zeros if null
  std::int32_t* sums = nullptr;
  std::size_t stride = 0;
  std::size_t run_length = 1;  ///< for `byte_runs`; it divides the count of steps
};

using tile_function = void (*)(const tile_job&) noexcept;

// A form says what the words hold: how to load a batch of each operand, and how to multiply them.

/// Pairs of int16 on the left; on the right, pairs of int16 or of int8 that are widened as they are loaded.
template <class Right, class Arch>
struct int16_pairs {
  static constexpr std::size_t right_batch_bytes = 2 * sizeof(Right) * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* word, std::size_t) noexcept {
    return broadcast_word<std::int16_t, Arch>(word);
  }

  REQUANT_ALWAYS_INLINE static auto right(const std::byte* words) noexcept {
    if constexpr (sizeof(Right) == 1) {
      return load_int16(reinterpret_cast<const Right*>(words), Arch{});
    } else {
      return load_bytes<std::int16_t, Arch>(words);
    }
  }

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept { return dot_pairs(left, right); }
};

/// The same with a left word for each column, as a depthwise convolution has.
template <class Arch>
struct columnwise_pairs : int16_pairs<std::int16_t, Arch> {
  REQUANT_ALWAYS_INLINE static auto left(const std::byte* words, std::size_t index) noexcept {
    return load_bytes<std::int16_t, Arch>(words + index * lanes<Arch> * word_bytes);
  }
};

/// Quads of bytes: uint8 activations on one side, and int8 weights on the other.
template <class Left, class Right, class Arch>
struct byte_quads {
  static constexpr std::size_t right_batch_bytes = word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* word, std::size_t) noexcept {
    return broadcast_word<Left, Arch>(word);
  }

  REQUANT_ALWAYS_INLINE static auto right(const std::byte* words) noexcept { return load_bytes<Right, Arch>(words); }

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (std::is_signed_v<Left>) {
      return dot_quads(right, left);
    } else {
      return dot_quads(left, right);
    }
  }
};

/// The same, with the products of `run_length` steps summed in int16 before they are widened.
template <class Left, class Right, class Arch>
struct byte_runs : byte_quads<Left, Right, Arch> {
  static constexpr bool sums_runs = true;

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (std::is_signed_v<Left>) {
      return dot_byte_pairs(right, left);
    } else {
      return dot_byte_pairs(left, right);
    }
  }
};

/// `Rows` by `Width` batches of one panel. It has plain arrays, unrolled loops and no lambdas, since that is what g++
/// keeps in registers.
template <class Form, std::size_t Rows, std::size_t Width, class Arch>
class tile {
 public:
  REQUANT_ALWAYS_INLINE static void multiply(const tile_job& job, std::size_t first_row, std::size_t panel) noexcept {
    const std::size_t column = panel * panel_columns<Arch>;
    const std::int32_t* initial = job.initial ? job.initial + column : zeros;
    const std::byte* left_panel = job.left + panel * job.left_panel_bytes;
    const std::byte* left[Rows];
    int32_lanes<Arch> sums[Rows][Width];
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r) {
      left[r] = left_panel + job.rows[first_row + r];
      sums[r][0] = load_int32(initial, Arch{});
      if constexpr (Width == 2) sums[r][1] = load_int32(initial + lanes<Arch>, Arch{});
    }

    const std::byte* right = job.right + panel * job.right_panel_bytes;
    const std::uint32_t* end = job.steps.data() + job.steps.size();
    if constexpr (requires { Form::sums_runs; }) {
      for (const std::uint32_t* step = job.steps.data(); step != end; step += job.run_length) {
        add_run(sums, left, step, step + job.run_length, right);
      }
    } else {
      add_steps(sums, left, job.steps.data(), end, right);
    }

    const std::size_t stride = job.stride;
    std::int32_t* target = job.sums + first_row * stride + column;
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r, target += stride) {
      sums[r][0].store_unaligned(target);
      if constexpr (Width == 2) sums[r][1].store_unaligned(target + lanes<Arch>);
    }
  }

 private:
  static constexpr std::size_t last = Width - 1;
  static constexpr std::size_t step_bytes = 2 * Form::right_batch_bytes;
  static constexpr std::int32_t zeros[panel_columns<Arch>]{};

  /// There is at least one step. Moves `right` past them.
  template <class Sum>
  REQUANT_ALWAYS_INLINE static void add_steps(Sum (&sums)[Rows][Width], const std::byte* const (&left)[Rows],
                                              const std::uint32_t* step, const std::uint32_t* end,
                                              const std::byte*& right) noexcept {
    do {
      const std::size_t offset = *step;
      const auto first = Form::right(right);
      const auto second = Form::right(right + last * Form::right_batch_bytes);
      right += step_bytes;
#pragma GCC unroll 6
      for (std::size_t r = 0; r < Rows; ++r) {
        const std::byte* word = left[r] + offset;
        if constexpr (Width == 2) {
          add_in_place(sums[r][0], sums[r][1], Form::product(Form::left(word, 0), first),
                       Form::product(Form::left(word, 1), second));
        } else {
          add_in_place(sums[r][0], Form::product(Form::left(word, 0), first));
        }
      }
    } while (++step != end);
  }

  /// There are at least two steps. The registers hold their int16 sums, so the int32 sums live in memory.
  REQUANT_ALWAYS_INLINE static void add_run(int32_lanes<Arch> (&sums)[Rows][Width],
                                            const std::byte* const (&left)[Rows], const std::uint32_t* step,
                                            const std::uint32_t* end, const std::byte*& right) noexcept {
    const auto first = Form::right(right);
    const auto second = Form::right(right + last * Form::right_batch_bytes);
    right += step_bytes;
    batch<std::int16_t, Arch> run[Rows][Width];
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r) {
      const auto word = Form::left(left[r] + *step, 0);
      run[r][0] = Form::product(word, first);
      if constexpr (Width == 2) run[r][1] = Form::product(word, second);
    }
    add_steps(run, left, step + 1, end, right);

    const batch<std::int16_t, Arch> ones(1);
#pragma GCC unroll 6
    for (std::size_t r = 0; r < Rows; ++r) {
      sums[r][0] += dot_pairs(run[r][0], ones);
      if constexpr (Width == 2) sums[r][1] += dot_pairs(run[r][1], ones);
    }
    keep_in_memory(sums);
  }
};

/// Every panel, for `Rows` rows at a time while there are that many. Returns the first row that is left.
template <class Form, std::size_t Rows, class Arch>
[[gnu::noinline, gnu::flatten]] std::size_t multiply_rows(const tile_job& job, std::size_t row) noexcept {
  const std::size_t whole_panels = job.columns / panel_columns<Arch>;
  const std::size_t ragged = job.columns % panel_columns<Arch>;
  const bool ends_wide = ragged > lanes<Arch>;
  const std::size_t wide_panels = whole_panels + (ends_wide ? 1 : 0);
  for (; row + Rows <= job.rows.size(); row += Rows) {
    if (ragged > 0 && !ends_wide) tile<Form, Rows, 1, Arch>::multiply(job, row, whole_panels);
    std::size_t panel = ends_wide ? whole_panels : 0;
    for (std::size_t done = 0; done < wide_panels; ++done) {
      tile<Form, Rows, 2, Arch>::multiply(job, row, panel);
      panel = panel == whole_panels ? 0 : panel + 1;
    }
  }
  return row;
}

template <class Form, class Arch>
void multiply_tiles(const tile_job& job) noexcept {
  const std::size_t rows = job.rows.size();
  std::size_t row = 0;
  if (rows >= tile_rows) row = multiply_rows<Form, tile_rows, Arch>(job, row);
  if (rows - row >= 4) row = multiply_rows<Form, 4, Arch>(job, row);
  if (rows - row >= 2) row = multiply_rows<Form, 2, Arch>(job, row);
  if (rows > row) multiply_rows<Form, 1, Arch>(job, row);
}

/// The tile loop for bytes whose products may be summed in int16 for `run_length` steps.
template <class Left, class Right, class Arch>
constexpr tile_function byte_tiles(std::size_t run_length) noexcept {
  if constexpr (byte_products<Arch> == byte_product_kind::int16_pairs) {
    if (run_length > 1) return &multiply_tiles<byte_runs<Left, Right, Arch>, Arch>;
  }
  return &multiply_tiles<byte_quads<Left, Right, Arch>, Arch>;
}

}  // namespace requant::detail::inline REQUANT_TARGET::dense
