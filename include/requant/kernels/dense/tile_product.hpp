// The inner loop of every vector kernel: a tile of sums in registers, the set's `tile_rows` by one or two panels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/core/fixed_point.hpp>
#include <requant/simd/hints.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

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
/// Whole batches are stored. `stride` may still be as small as `columns`: a ragged batch is done first, so whatever it
/// spills into the next row is overwritten.
struct tile_job {
  const std::byte* left = nullptr;
  std::span<const std::uint32_t> rows{};
  std::span<const std::uint32_t> steps{};
  std::size_t left_panel_bytes = 0;  ///< how far `left` moves from one panel to the next, if the form `moves_left`
  const std::byte* right = nullptr;
  std::size_t right_panel_bytes = 0;
  std::size_t columns = 0;
  const std::int32_t* initial = nullptr;  ///< zeros if null
  std::int32_t* sums = nullptr;
  std::size_t stride = 0;
  std::size_t run_length = 1;  ///< for `byte_runs`; it divides the count of steps

  // Weights that are needed next. Forms that prefetch ask for this many bytes of them for each row, evenly paced.
  const std::byte* upcoming = nullptr;
  std::size_t upcoming_row_bytes = 0;
};

/// A batch of what the sums of `job` start from.
template <class Arch>
REQUANT_ALWAYS_INLINE int32_lanes<Arch> initial_batch(const tile_job& job, std::size_t column) noexcept {
  return job.initial == nullptr ? int32_lanes<Arch>(0) : load_int32(job.initial + column, Arch{});
}

using tile_function = void (*)(const tile_job&) noexcept;

// A form says what the words hold: how to load a batch of each operand, and how to multiply them.

/// Pairs of int16 on the left; on the right, pairs of int16 or of int8 that are widened as they are loaded.
template <class Right, class Arch>
struct int16_pairs {
  using left_term = std::int16_t;

  static constexpr bool moves_left = sizeof(Right) == 2;
  static constexpr bool prefetches = false;
  static constexpr std::size_t run_length = 1;
  static constexpr std::size_t left_batch_bytes = 0;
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

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept { return Arch::dot_pairs(left, right); }
};

/// The same for jobs with no initial sums, so that the first step has nothing to add to.
template <class Arch>
struct unbiased_pairs : int16_pairs<std::int16_t, Arch> {};

/// `int16_pairs` for weights that come from main memory. Prefetching costs a twentieth where they do not.
template <class Arch>
struct streamed_pairs : int16_pairs<std::int16_t, Arch> {
  static constexpr bool prefetches = true;
};

/// `int16_pairs` with a left word for each column, as a depthwise convolution has.
template <class Arch>
struct columnwise_pairs : int16_pairs<std::int16_t, Arch> {
  static constexpr std::size_t left_batch_bytes = Arch::word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* words, std::size_t index) noexcept {
    return load_bytes<std::int16_t, Arch>(words + index * left_batch_bytes);
  }
};

/// Quads of bytes: `quad_byte` activations on one side, and int8 weights on the other.
template <class Left, class Right, class Arch>
struct byte_quads {
  using left_term = Left;

  static constexpr bool moves_left = false;
  static constexpr bool prefetches = true;
  static constexpr std::size_t run_length = 1;
  static constexpr std::size_t left_batch_bytes = 0;
  static constexpr std::size_t right_batch_bytes = Arch::word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto left(const std::byte* word, std::size_t) noexcept {
    return broadcast_word<Left, Arch>(word);
  }

  REQUANT_ALWAYS_INLINE static auto right(const std::byte* words) noexcept { return load_bytes<Right, Arch>(words); }

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (std::is_same_v<Left, typename Arch::quad_byte>) {
      return Arch::dot_quads(left, right);
    } else {
      return Arch::dot_quads(right, left);
    }
  }
};

/// The same, with the products of a run of steps summed in int16 before they are widened. A `RunLength` of 0 stands for
/// the job's.
template <class Left, class Right, std::size_t RunLength, class Arch>
struct byte_runs : byte_quads<Left, Right, Arch> {
  static constexpr std::size_t run_length = RunLength;

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (std::is_signed_v<Left>) {
      return Arch::dot_byte_pairs(right, left);
    } else {
      return Arch::dot_byte_pairs(left, right);
    }
  }

  static constexpr std::size_t factor_bytes = 0;

  REQUANT_ALWAYS_INLINE static auto factors(const std::byte*) noexcept { return batch<std::int16_t, Arch>(1); }
  REQUANT_ALWAYS_INLINE static auto widened(auto sums, auto ones) noexcept { return Arch::dot_pairs(sums, ones); }
};

/// What sums the products of a run of steps: int16 where the set has no exact product of quads.
template <class Arch>
using run_lanes =
    batch<std::conditional_t<Arch::byte_products == byte_product_kind::int16_pairs, std::int16_t, std::int32_t>, Arch>;

/// Runs of the job's length, whose sums are each multiplied by a factor for their column. In the right operand, two
/// batches of `factor_word`s follow each run.
template <class Arch>
struct scaled_runs : byte_quads<typename Arch::quad_byte, std::int8_t, Arch> {
  static constexpr bool sums_in_int16 = Arch::byte_products == byte_product_kind::int16_pairs;
  static constexpr std::size_t run_length = 0;
  static constexpr std::size_t factor_bytes = 2 * Arch::word_bytes * lanes<Arch>;

  REQUANT_ALWAYS_INLINE static auto product(auto left, auto right) noexcept {
    if constexpr (sums_in_int16) {
      return Arch::dot_byte_pairs(left, right);
    } else {
      return Arch::dot_quads(left, right);
    }
  }

  REQUANT_ALWAYS_INLINE static int32_lanes<Arch> factor_word(int32_lanes<Arch> factor) noexcept {
    return sums_in_int16 ? factor | (factor << 16) : factor;
  }

  REQUANT_ALWAYS_INLINE static int32_lanes<Arch> factors(const std::byte* words) noexcept {
    return load_bytes<std::int32_t, Arch>(words);
  }

  REQUANT_ALWAYS_INLINE static int32_lanes<Arch> widened(run_lanes<Arch> sums, int32_lanes<Arch> words) noexcept {
    if constexpr (sums_in_int16) {
      return Arch::dot_pairs(sums, reinterpret<std::int16_t>(words));
    } else {
      return sums * words;
    }
  }
};

/// Asks for memory a little at each step, so that a layer's weights arrive while earlier ones are multiplied.
struct prefetcher {
  std::uintptr_t address;  ///< may run past any array
  std::size_t pace;

  REQUANT_ALWAYS_INLINE void advance(std::size_t steps = 1) noexcept {
    prefetch(address);
    address += steps * pace;
  }
};

/// Where a tile's columns are, in each array of a job.
struct tile_columns {
  std::size_t left_offset;
  const std::byte* right;
  const std::int32_t* initial;
  std::int32_t* sums;
  std::size_t right_panel_bytes = 0;  ///< for a tile of two panels
};

/// `Rows` by `Width` batches: 1 or 2 of one panel, or 4 of two that share their left words. It has plain arrays,
/// unrolled loops and no lambdas, since that is what g++ keeps in registers.
template <class Form, std::size_t Rows, std::size_t Width, class Arch>
class tile {
 public:
  using row_pointers = const std::byte* const (&)[Rows];

  REQUANT_ALWAYS_INLINE static void multiply(const tile_job& job, row_pointers left, tile_columns at,
                                             prefetcher& ahead) noexcept {
    int32_lanes<Arch> sums[Rows][Width];
    const std::uint32_t* step = job.steps.data();
    const std::uint32_t* end = step + job.steps.size();
    if constexpr (std::is_same_v<Form, unbiased_pairs<Arch>>) {
      start_from_step(sums, left, *step++, at);
      if (step != end) add_steps(sums, left, step, end, at, ahead);
    } else if constexpr (Form::run_length == 1) {
      start_from_initial(sums, at);
      add_steps(sums, left, step, end, at, ahead);
    } else if constexpr (Form::run_length == 2) {
      start_from_initial(sums, at);
      add_double_steps(sums, left, step, end, at, ahead);
    } else {
      start_from_initial(sums, at);
      for (; step != end; step += job.run_length) {
        add_run(sums, left, step, step + job.run_length, at, ahead);
      }
    }

    const std::size_t stride = job.stride;
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r, at.sums += stride) {
      REQUANT_UNROLL(4)
      for (std::size_t c = 0; c < Width; ++c) {
        sums[r][c].store_unaligned(at.sums + c * lanes<Arch>);
      }
    }
  }

  /// Does at least one step, and moves `at.right` past those that it does.
  template <class Sum>
  REQUANT_ALWAYS_INLINE static void add_steps(Sum (&sums)[Rows][Width], row_pointers left, const std::uint32_t* step,
                                              const std::uint32_t* end, tile_columns& at, prefetcher& ahead) noexcept {
    do {
      const std::size_t offset = Form::moves_left ? opaque(at.left_offset + *step) : *step;
      decltype(right_of(at, 0)) right[Width];
      REQUANT_UNROLL(4)
      for (std::size_t c = 0; c < Width; ++c) {
        right[c] = right_of(at, c);
      }
      at.right += step_bytes;
      if constexpr (Form::prefetches && Form::run_length == 1) ahead.advance(ceil_div(Width, 2));
      REQUANT_UNROLL(6)
      for (std::size_t r = 0; r < Rows; ++r) {
        if (Width == 4 && r == 3) hold_back_loads();
        const std::byte* word = left[r] + offset;
        if constexpr (Width == 1) {
          add_in_place(sums[r][0], Form::product(left_of(word, 0), right[0]));
        } else {
          REQUANT_UNROLL(2)
          for (std::size_t c = 0; c < Width; c += 2) {
            add_in_place(sums[r][c], sums[r][c + 1], Form::product(left_of(word, 0), right[c]),
                         Form::product(left_of(word, 1), right[c + 1]));
          }
        }
      }
    } while (++step != end);
  }

 private:
  using int16_lanes = batch<std::int16_t, Arch>;

  static constexpr std::size_t last = Width == 1 ? 0 : 1;  ///< of the batches of a panel
  static constexpr std::size_t step_bytes = 2 * Form::right_batch_bytes;
  static constexpr bool is_by_element = Arch::multiplies_by_element && Form::left_batch_bytes == 0;

  REQUANT_ALWAYS_INLINE static auto left_of(const std::byte* word, std::size_t index) noexcept {
    if constexpr (is_by_element) {
      return Arch::template load_element<typename Form::left_term>(word);
    } else {
      return Form::left(word, index);
    }
  }

  /// Batch `index` of a step.
  REQUANT_ALWAYS_INLINE static auto right_of(const tile_columns& at, std::size_t index) noexcept {
    const auto words = Form::right(at.right + index / 2 * at.right_panel_bytes + index % 2 * Form::right_batch_bytes);
    if constexpr (is_by_element) {
      return Arch::for_elements(words);
    } else {
      return words;
    }
  }

  REQUANT_ALWAYS_INLINE static void start_from_initial(int32_lanes<Arch> (&sums)[Rows][Width],
                                                       const tile_columns& at) noexcept {
    REQUANT_UNROLL(2)
    for (std::size_t c = 0; c < Width; c += 2) {
      const auto first = load_int32(at.initial + c * lanes<Arch>, Arch{});
      const auto second = load_int32(at.initial + (c + last) * lanes<Arch>, Arch{});
      REQUANT_UNROLL(6)
      for (std::size_t r = 0; r < Rows; ++r) {
        sums[r][c] = first;
        sums[r][c + last] = second;
      }
    }
  }

  // These move `at.right` as `add_steps` does.

  REQUANT_ALWAYS_INLINE static void start_from_step(int32_lanes<Arch> (&sums)[Rows][Width], row_pointers left,
                                                    std::uint32_t step, tile_columns& at) noexcept {
    const std::size_t offset = opaque(at.left_offset + step);
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      REQUANT_UNROLL(4)
      for (std::size_t c = 0; c < Width; ++c) {
        sums[r][c] = Form::product(left_of(left[r] + offset, 0), right_of(at, c));
      }
    }
    at.right += step_bytes;
  }

  /// Runs of two steps, a row at a time.
  REQUANT_ALWAYS_INLINE static void add_double_steps(int32_lanes<Arch> (&sums)[Rows][Width], row_pointers left,
                                                     const std::uint32_t* step, const std::uint32_t* end,
                                                     tile_columns& at, prefetcher& ahead) noexcept {
    const int16_lanes ones(1);
    do {
      const std::size_t offsets[2]{step[0], step[1]};
      const decltype(Form::right(at.right)) right[2][2]{
          {Form::right(at.right), Form::right(at.right + last * Form::right_batch_bytes)},
          {Form::right(at.right + step_bytes), Form::right(at.right + step_bytes + last * Form::right_batch_bytes)}};
      at.right += 2 * step_bytes;
      ahead.advance();
      REQUANT_UNROLL(6)
      for (std::size_t r = 0; r < Rows; ++r) {
        const auto early = Form::left(left[r] + offsets[0], 0);
        const auto late = Form::left(left[r] + offsets[1], 0);
        const int16_lanes first = Form::product(early, right[0][0]) + Form::product(late, right[1][0]);
        if constexpr (Width == 2) {
          const int16_lanes second = Form::product(early, right[0][1]) + Form::product(late, right[1][1]);
          add_in_place(sums[r][0], sums[r][1], Arch::dot_pairs(first, ones), Arch::dot_pairs(second, ones));
        } else {
          add_in_place(sums[r][0], Arch::dot_pairs(first, ones));
        }
      }
    } while ((step += 2) != end);
  }

  /// One longer run. The registers hold its sums, so those of the whole job live in memory.
  REQUANT_ALWAYS_INLINE static void add_run(int32_lanes<Arch> (&sums)[Rows][Width], row_pointers left,
                                            const std::uint32_t* step, const std::uint32_t* end, tile_columns& at,
                                            prefetcher& ahead) noexcept {
    const auto first = Form::right(at.right);
    const auto second = Form::right(at.right + last * Form::right_batch_bytes);
    at.right += step_bytes;
    ahead.advance();
    run_lanes<Arch> run[Rows][Width];
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      const auto word = Form::left(left[r] + *step, 0);
      run[r][0] = Form::product(word, first);
      run[r][last] = Form::product(word, second);
    }
    add_steps(run, left, step + 1, end, at, ahead);

    const auto first_factors = Form::factors(at.right);
    const auto second_factors = Form::factors(at.right + last * Form::right_batch_bytes);
    at.right += Form::factor_bytes;
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      sums[r][0] += Form::widened(run[r][0], first_factors);
      if constexpr (Width == 2) sums[r][1] += Form::widened(run[r][1], second_factors);
    }
    keep_in_memory(sums);
  }
};

/// Every column, for `Rows` rows at a time while there are that many. Returns the first row that is left.
template <class Form, std::size_t Rows, class Arch>
REQUANT_NOINLINE REQUANT_FLATTEN std::size_t multiply_rows(const tile_job& job, std::size_t row) noexcept {
  constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::int32_t zeros[Arch::tile_panels * width]{};
  const std::size_t panels = job.columns / width;
  const auto ragged_batches = ceil_div(job.columns % width, lanes<Arch>);
  const std::int32_t* initial = job.initial ? job.initial : zeros;
  const std::size_t initial_step = job.initial ? width : 0;
  const auto upcoming = reinterpret_cast<std::uintptr_t>(job.upcoming ? job.upcoming : job.right);
  prefetcher ahead{upcoming, 0};
  if (Form::prefetches && job.upcoming) {
    ahead.pace = ceil_div(Rows * job.upcoming_row_bytes * job.run_length, job.steps.size() * (panels + ragged_batches));
  }

  for (; row + Rows <= job.rows.size(); row += Rows) {
    const std::byte* left[Rows];
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      left[r] = job.left + job.rows[row + r];
    }
    ahead.address = upcoming + row * job.upcoming_row_bytes;
    tile_columns at{0, job.right, initial, job.sums + row * job.stride, job.right_panel_bytes};
    for (std::size_t half = ragged_batches; half-- > 0;) {
      tile<Form, Rows, 1, Arch>::multiply(
          job, left,
          {panels * job.left_panel_bytes + half * Form::left_batch_bytes,
           at.right + panels * job.right_panel_bytes + half * Form::right_batch_bytes,
           initial + panels * initial_step + half * lanes<Arch>, at.sums + panels * width + half * lanes<Arch>},
          ahead);
    }
    const std::int32_t* end = at.sums + panels * width;
    if constexpr (Arch::tile_panels == 2 && Form::run_length == 1 && Form::left_batch_bytes == 0) {
      for (std::size_t pairs = job.left_panel_bytes == 0 ? panels / 2 : 0; pairs > 0; --pairs, at.sums += 2 * width) {
        tile<Form, Rows, 4, Arch>::multiply(job, left, at, ahead);
        at.right += 2 * job.right_panel_bytes;
        at.initial += 2 * initial_step;
      }
    }
    for (; at.sums != end; at.sums += width) {
      tile<Form, Rows, 2, Arch>::multiply(job, left, at, ahead);
      at.left_offset += job.left_panel_bytes;
      at.right += job.right_panel_bytes;
      at.initial += initial_step;
    }
  }
  return row;
}

template <class Form, class Arch>
void multiply_tiles(const tile_job& job) noexcept {
  const std::size_t rows = job.rows.size();
  std::size_t row = 0;
  if (rows >= Arch::tile_rows) row = multiply_rows<Form, Arch::tile_rows, Arch>(job, row);
  if (rows - row >= 4) row = multiply_rows<Form, 4, Arch>(job, row);
  if (rows - row >= 2) row = multiply_rows<Form, 2, Arch>(job, row);
  if (rows > row) multiply_rows<Form, 1, Arch>(job, row);
}

/// The tile loop for bytes whose products may be summed in int16 for `run_length` steps.
template <class Left, class Right, class Arch>
constexpr tile_function byte_tiles(std::size_t run_length) noexcept {
  if constexpr (Arch::byte_products == byte_product_kind::int16_pairs) {
    if (run_length == 2) return &multiply_tiles<byte_runs<Left, Right, 2, Arch>, Arch>;
    if (run_length > 2) return &multiply_tiles<byte_runs<Left, Right, 0, Arch>, Arch>;
  }
  return &multiply_tiles<byte_quads<Left, Right, Arch>, Arch>;
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET
