// Sums of up to 48 bits from a tile loop that has only 32.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/tile_product.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The largest magnitude of what `wide_block::add` takes.
inline constexpr std::int64_t largest_part = INT32_MAX - 0xFFFF;

/// The two arrays of a wide `sum_block`, while parts are added to them. It may write most of a batch past their ends.
template <vector_architecture Arch>
struct wide_block {
  std::int32_t* sums;
  std::int32_t* highs;

  /// Gives each row the same sums.
  REQUANT_FLATTEN void start(const std::int32_t* first_sums, const std::int32_t* first_highs, std::size_t rows,
                             std::size_t columns) const noexcept {
    const wide_block here = *this;
    for (std::size_t first = 0; first < rows * columns; first += columns) {
      for (std::size_t column = 0; column < columns; column += lanes<Arch>) {
        load_int32(first_sums + column, Arch{}).store_unaligned(here.sums + first + column);
        load_int32(first_highs + column, Arch{}).store_unaligned(here.highs + first + column);
      }
    }
  }

  /// Adds parts[i] * 2^shift to each of `count` sums, for a shift of at most 16. True if they all then fit int32.
  REQUANT_FLATTEN bool add(const std::int32_t* parts, int shift, std::size_t count) const noexcept {
    const wide_block here = *this;
    int32_lanes<Arch> excess(0);
    for (std::size_t i = 0; i < count; i += lanes<Arch>) {
      const auto part = load_int32(parts + i, Arch{});
      const auto low = load_int32(here.sums + i, Arch{});
      const auto carried = (part + ((low & int32_lanes<Arch>(0xFFFF)) >> shift)) >> (16 - shift);
      const auto high = load_int32(here.highs + i, Arch{}) + carried;
      (low + (part << shift)).store_unaligned(here.sums + i);
      high.store_unaligned(here.highs + i);
      excess = excess | (high + 0x8000);
    }
    return !xsimd::any((excess >> 16) != int32_lanes<Arch>(0));
  }
};

/// Where the parts of a wide product lie.
struct wide_job {
  std::size_t left_plane_bytes = 0;
  std::size_t right_plane_bytes = 0;
  std::size_t step_bytes = 0;  ///< of the right operand
  std::size_t run_steps = 0;   ///< as many as `largest_part` is sure to hold
};

/// The tile loop runs for as many steps as int32 is sure to hold, and its sums are then added to wide ones. If that
/// would be only a few, or if one operand is not int16, it is cut into two planes, low + 256 * high, which are
/// multiplied in turn.
class wide_summation {
 public:
  /// For int32 sums, which need none of this.
  constexpr wide_summation() = default;

  /// `cut` is the operand that may become planes.
  constexpr wide_summation(code_range whole, code_range cut) noexcept {
    constexpr std::size_t fewest_useful_steps = 8;
    steps_ = safe_steps(magnitude(whole), magnitude(cut));
    if (steps_ < fewest_useful_steps || cut.min < INT16_MIN || cut.max > INT16_MAX) {
      planes_ = 2;
      steps_ = safe_steps(magnitude(whole), std::max<std::int64_t>(128, magnitude(cut) / 256 + 1));
    }
  }

  /// What a layer needs if its inputs are multiplied as int16.
  static constexpr wide_summation of(const input_format& input, const layer_bounds& bounds) noexcept {
    if (!bounds.needs_int64() && bounds.weights_fit(qint<16>::codes)) return {};
    return {input.relative_to(input.int16_origin()), bounds.weights};
  }

  constexpr bool is_needed() const noexcept { return steps_ > 0; }
  constexpr std::size_t planes() const noexcept { return planes_; }

  /// The steps that are safe for any operands: a multiple of 4.
  constexpr std::size_t run_steps() const noexcept { return steps_; }

  /// The part of `number` that lies in `plane`.
  constexpr std::int16_t part(std::int32_t number, std::size_t plane) const noexcept {
    if (planes_ > 1) number = plane == 0 ? static_cast<std::int8_t>(number) : (number + 128) >> 8;
    return static_cast<std::int16_t>(number);
  }

  /// Adds the sums of `job`, whose rows are dense, to `totals`; `job.sums` is scratch. True if they then fit int32.
  template <class Arch>
  bool multiply(tile_function tiles, tile_job job, const wide_job& parts, wide_block<Arch> totals) const noexcept {
    const tile_job whole = job;
    bool fits = true;
    job.initial = nullptr;
    for (std::size_t plane = 0; plane < planes_; ++plane) {
      job.left = whole.left + plane * parts.left_plane_bytes;
      for (std::size_t first = 0; first < whole.steps.size(); first += parts.run_steps) {
        job.steps = whole.steps.subspan(first, std::min(parts.run_steps, whole.steps.size() - first));
        job.right = whole.right + plane * parts.right_plane_bytes + first * parts.step_bytes;
        tiles(job);
        job.upcoming = nullptr;
        fits = totals.add(job.sums, 8 * static_cast<int>(plane), job.rows.size() * job.columns);
      }
    }
    return fits;
  }

 private:
  static constexpr std::size_t safe_steps(std::int64_t whole, std::int64_t cut) noexcept {
    return static_cast<std::size_t>(largest_part / std::max<std::int64_t>(2 * whole * cut, 1)) / 4 * 4;
  }

  std::size_t planes_ = 1;
  std::size_t steps_ = 0;
};

/// What each column's sum starts from.
class initial_sums {
 public:
  constexpr initial_sums() = default;

  constexpr initial_sums(memory_layout& packed, std::size_t columns, bool are_wide) noexcept
      : lows_(packed.add<std::int32_t>(columns)), highs_(packed.add<std::int32_t>(are_wide ? columns : 0)) {}

  void pack(std::size_t column, std::int64_t sum, std::byte* packed) const noexcept {
    const auto [low, high] = sum_parts::of(sum);
    lows_.in(packed)[column] = low;
    if (highs_.count > 0) highs_.in(packed)[column] = high;
  }

  /// They must be wide.
  std::int64_t at(std::size_t column, const std::byte* packed) const noexcept {
    return sum_block{{}, lows(packed), 0, highs(packed)}.at(0, column);
  }

  const std::int32_t* lows(const std::byte* packed) const noexcept { return lows_.in(packed); }
  const std::int32_t* highs(const std::byte* packed) const noexcept { return highs_.in(packed); }

 private:
  section<std::int32_t> lows_;
  section<std::int32_t> highs_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
