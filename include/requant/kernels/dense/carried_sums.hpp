// Sums of up to 48 bits in one pass over int16 weights.
//
// A tile sums in int32 for a run of steps, carries all but the low 16 bits of each sum to a high part, and goes on.
// Two products can fill an int32. But few weights are near the largest, and a box of activations seldom fills their
// range, so each run is as long as its own weights and its box allow.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/tile_product.hpp>
#include <requant/kernels/dense/wide_sums.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// What one panel's tiles need besides their `tile_job`.
struct carried_panel {
  std::size_t column;
  const std::uint8_t* run_lengths;
  const std::int32_t* initial_lows;
  const std::int32_t* initial_highs;
  std::int32_t* highs;  ///< laid out as the job's sums
};

/// `Rows` rows of a whole panel. True if their sums fit int32.
template <std::size_t Rows, class Arch>
REQUANT_NOINLINE REQUANT_FLATTEN bool multiply_and_carry(const tile_job& job, const carried_panel& panel,
                                                         std::size_t row) noexcept {
  int32_lanes<Arch> low_bits(0xFFFF);
  const std::byte* left[Rows];
  int32_lanes<Arch> lows[Rows][2];
  int32_lanes<Arch> highs[Rows][2];
  REQUANT_UNROLL(6)
  for (std::size_t r = 0; r < Rows; ++r) {
    left[r] = job.left + job.rows[row + r];
    REQUANT_UNROLL(2)
    for (std::size_t c = 0; c < 2; ++c) {
      lows[r][c] = load_int32(panel.initial_lows + c * lanes<Arch>, Arch{}) & low_bits;
      highs[r][c] = load_int32(panel.initial_highs + c * lanes<Arch>, Arch{});
    }
  }

  tile_columns at{0, job.right + panel.column / panel_columns<Arch> * job.right_panel_bytes, nullptr, nullptr};
  prefetcher unused{};
  const std::uint8_t* length = panel.run_lengths;
  for (const std::uint32_t *step = job.steps.data(), *end = step + job.steps.size(); step != end; step += *length++) {
    tile<int16_pairs<std::int16_t, Arch>, Rows, 2, Arch>::add_steps(lows, left, step, step + *length, at, unused);
    keep_in_memory(low_bits);
    keep_in_memory(highs);
    REQUANT_UNROLL(6)
    for (std::size_t r = 0; r < Rows; ++r) {
      REQUANT_UNROLL(2)
      for (std::size_t c = 0; c < 2; ++c) {
        highs[r][c] += lows[r][c] >> 16;
        lows[r][c] = lows[r][c] & low_bits;
      }
    }
    keep_in_memory(highs);
  }

  const std::size_t stride = job.stride;
  const wide_block<Arch> first{job.sums + row * stride + panel.column, panel.highs + row * stride + panel.column};
  int32_lanes<Arch> excess(0);
  REQUANT_UNROLL(6)
  for (std::size_t r = 0; r < Rows; ++r) {
    REQUANT_UNROLL(2)
    for (std::size_t c = 0; c < 2; ++c) {
      (lows[r][c] | highs[r][c] << 16).store_unaligned(first.sums + r * stride + c * lanes<Arch>);
      highs[r][c].store_unaligned(first.highs + r * stride + c * lanes<Arch>);
      excess = excess | (highs[r][c] + 0x8000);
    }
  }
  return !xsimd::any((excess >> 16) != int32_lanes<Arch>(0));
}

/// A box of activations that is staged again, about the middle of its own range.
struct centred_box {
  std::int32_t shift = 0;  ///< of its origin
  std::int64_t reach = 0;  ///< the largest magnitude that is left

  static constexpr centred_box of(code_range staged) noexcept {
    const std::int64_t middle = (staged.min + staged.max + 1) >> 1;
    return {static_cast<std::int32_t>(middle), middle - staged.min};
  }
};

/// The runs of a layer's panels, for boxes of the full reach, of half of it, and so on.
template <vector_architecture Arch>
class carried_summation {
 public:
  /// Narrower weights allow such long runs that the plain tile loop serves. A run of one step must be safe.
  static constexpr bool applies(const input_format& input, const layer_bounds& bounds) noexcept {
    return bounds.needs_int64() && !bounds.weights_fit(qint<8>::codes) && bounds.weights_fit(qint<16>::codes) &&
           2 * full_reach(input) * magnitude(bounds.weights) <= largest_part;
  }

  constexpr carried_summation() = default;

  constexpr carried_summation(memory_layout& packed, const input_format& input, std::size_t panels,
                              std::size_t steps) noexcept
      : reach_(full_reach(input)),
        steps_(steps),
        run_lengths_(packed.add<std::uint8_t>(panels * levels * steps)),
        weight_totals_(packed.add<std::int64_t>(panels * width)) {}

  /// `packed` starts as zeros.
  void pack(std::size_t panel, const std::int16_t* weights, std::byte* packed) const noexcept {
    for (std::size_t level = 0; level < levels; ++level) {
      cut_into_runs(weights, reach_ >> level, run_lengths_.in(packed) + (panel * levels + level) * steps_);
    }
    std::int64_t* totals = weight_totals_.in(packed) + panel * width;
    for (std::size_t word = 0; word < steps_ * width; ++word) {
      totals[word % width] += weights[2 * word] + weights[2 * word + 1];
    }
  }

  /// `job` starts at `first_panel`. Whole panels are stored, the last first, so whatever that spills into the next row
  /// is overwritten. True if all sums fit int32.
  bool multiply(const tile_job& job, std::size_t first_panel, centred_box left, const initial_sums& initial,
                const std::byte* packed, std::int32_t* highs) const noexcept {
    std::size_t level = 0;
    while (level + 1 < levels && left.reach <= reach_ >> (level + 1)) {
      ++level;
    }
    bool fits = true;
    for (std::size_t index = ceil_div(job.columns, width); index-- > 0;) {
      const std::size_t panel = first_panel + index;
      std::array<std::int32_t, width> first_lows;
      std::array<std::int32_t, width> first_highs;
      for (std::size_t i = 0, column = panel * width; i < width; ++i, ++column) {
        const auto sum = sum_parts::of(initial.at(column, packed) + left.shift * weight_totals_.in(packed)[column]);
        first_lows[i] = sum.low;
        first_highs[i] = sum.high;
      }
      const std::uint8_t* runs = run_lengths_.in(packed) + (panel * levels + level) * steps_;
      fits = multiply_panel(job, {index * width, runs, first_lows.data(), first_highs.data(), highs}) && fits;
    }
    return fits;
  }

 private:
  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t levels = 4;

  /// With 16 registers, a taller tile would leave none for carrying.
  static constexpr std::size_t tile_rows = Arch::tile_panels == 2 ? Arch::tile_rows : 4;

  static constexpr std::int64_t full_reach(const input_format& input) noexcept {
    return magnitude(input.relative_to(input.int16_origin()));
  }

  void cut_into_runs(const std::int16_t* weights, std::int64_t reach, std::uint8_t* length) const noexcept {
    const std::int64_t limit = largest_part / std::max<std::int64_t>(reach, 1);
    std::array<std::int32_t, width> run_loads{};
    for (std::size_t step = 0; step < steps_; ++step, weights += 2 * width) {
      std::array<std::int32_t, width> step_loads;
      std::int32_t heaviest = 0;
      for (std::size_t column = 0; column < width; ++column) {
        step_loads[column] = std::abs(weights[2 * column]) + std::abs(weights[2 * column + 1]);
        run_loads[column] += step_loads[column];
        heaviest = std::max(heaviest, run_loads[column]);
      }
      if (heaviest > limit || *length == UINT8_MAX) {
        run_loads = step_loads;
        ++length;
      }
      ++*length;
    }
  }

  static bool multiply_panel(const tile_job& job, const carried_panel& panel) noexcept {
    bool fits = true;
    std::size_t row = 0;
    for (; row + tile_rows <= job.rows.size(); row += tile_rows) {
      fits = multiply_and_carry<tile_rows, Arch>(job, panel, row) && fits;
    }
    for (; row < job.rows.size(); ++row) {
      fits = multiply_and_carry<1, Arch>(job, panel, row) && fits;
    }
    return fits;
  }

  std::int64_t reach_ = 0;
  std::size_t steps_ = 0;
  section<std::uint8_t> run_lengths_;  ///< [panel][level], each with room for runs of one step
  section<std::int64_t> weight_totals_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
