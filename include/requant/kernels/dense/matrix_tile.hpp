// The tile loop of a set that multiplies small matrices of bytes: two rows by two columns, two steps deep.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <requant/core/fixed_point.hpp>
#include <requant/kernels/dense/tile_product.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Steps go in pairs. The left words of a pair are neighbours, and so are the two right words of each column: a panel
/// is [pair][column][2] words.
template <class Arch>
struct byte_matrices : byte_quads<typename Arch::quad_byte, std::int8_t, Arch> {
  static constexpr std::size_t steps = 2;
  static constexpr std::size_t right_batch_bytes = steps * Arch::word_bytes * lanes<Arch>;
};

/// A batch of columns has two matrices of sums for each pair of rows. A last odd row is paired with itself.
template <std::size_t Rows, std::size_t Width, class Arch>
class tile<byte_matrices<Arch>, Rows, Width, Arch> {
 public:
  REQUANT_ALWAYS_INLINE static void multiply(const tile_job& job, const std::byte* const (&left)[Rows], tile_columns at,
                                             prefetcher& ahead) noexcept {
    matrices sums;
    REQUANT_UNROLL(4)
    for (std::size_t c = 0; c < Width; ++c) {
      const auto initial = load_int32(at.initial + c * lanes<Arch>, Arch{});
      REQUANT_UNROLL(3)
      for (std::size_t pair = 0; pair < row_pairs; ++pair) {
        sums[pair][2 * c] = Arch::low_halves(initial, initial);
        sums[pair][2 * c + 1] = Arch::high_halves(initial, initial);
      }
    }

    const std::uint32_t* step = job.steps.data();
    const std::uint32_t* end = step + job.steps.size();
    do {
      add_step_pair(sums, left, *step, at);
      at.right += 2 * form::right_batch_bytes;
      ahead.advance(form::steps * ceil_div(Width, 2));
    } while ((step += form::steps) != end);

    const std::size_t stride = job.stride;
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r, at.sums += stride) {
      REQUANT_UNROLL(4)
      for (std::size_t c = 0; c < Width; ++c) {
        const auto first = sums[r / 2][2 * c];
        const auto second = sums[r / 2][2 * c + 1];
        const auto row = r % 2 == 0 ? Arch::low_halves(first, second) : Arch::high_halves(first, second);
        row.store_unaligned(at.sums + c * lanes<Arch>);
      }
    }
  }

 private:
  using form = byte_matrices<Arch>;

  static constexpr std::size_t row_pairs = ceil_div(Rows, 2);

  using matrices = int32_lanes<Arch>[row_pairs][2 * Width];

  REQUANT_ALWAYS_INLINE static void add_step_pair(matrices& sums, const std::byte* const (&left)[Rows],
                                                  std::size_t offset, const tile_columns& at) noexcept {
    batch<typename Arch::quad_byte, Arch> rows[row_pairs];
    REQUANT_UNROLL(3)
    for (std::size_t pair = 0; pair < row_pairs; ++pair) {
      rows[pair] = Arch::load_rows(left[2 * pair] + offset, left[std::min(2 * pair + 1, Rows - 1)] + offset);
    }
    REQUANT_UNROLL(8)
    for (std::size_t c = 0; c < 2 * Width; ++c) {
      if (c == 4) hold_back_loads();
      const auto columns = form::right(at.right + c / 4 * at.right_panel_bytes + c % 4 * form::right_batch_bytes / 2);
      REQUANT_UNROLL(3)
      for (std::size_t pair = 0; pair < row_pairs; ++pair) {
        sums[pair][c] = Arch::add_matrix_product(sums[pair][c], rows[pair], columns);
      }
    }
  }
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
