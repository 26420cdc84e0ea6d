// Faster loops for the usual depthwise windows, three or five taps across: weights stay in registers, and each input is
// loaded once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <requant/kernels/dense/tile_product.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The weights of one step for the batch of channels from `column`.
template <class Arch>
REQUANT_ALWAYS_INLINE batch<std::int16_t, Arch> step_weights(const tile_job& job, std::size_t column,
                                                             std::size_t step) noexcept {
  constexpr std::size_t width = panel_columns<Arch>;
  const std::byte* panel = job.right + column / width * job.right_panel_bytes;
  return load_bytes<std::int16_t, Arch>(panel + (step * width + column % width) * Arch::word_bytes);
}

/// One batch of channels of a job whose steps are three neighbouring pixels of one pair of rows.
template <class Arch>
class one_slot_window {
 public:
  REQUANT_ALWAYS_INLINE one_slot_window(const tile_job& job, std::size_t column) noexcept
      : input_(job.left + job.steps[0] + column * Arch::word_bytes), pixel_bytes_(job.steps[1] - job.steps[0]) {
    REQUANT_UNROLL(3)
    for (std::size_t tap = 0; tap < 3; ++tap) {
      weights_[tap] = step_weights<Arch>(job, column, tap);
    }
  }

  REQUANT_ALWAYS_INLINE void load_next_pixel() noexcept {
    pixel_ = load_bytes<std::int16_t, Arch>(input_);
    input_ += pixel_bytes_;
  }

  /// What the loaded pixel adds to the output whose tap `Tap` it is.
  template <std::size_t Tap>
  REQUANT_ALWAYS_INLINE int32_lanes<Arch> add_to(int32_lanes<Arch> sum) const noexcept {
    add_in_place(sum, Arch::dot_pairs(pixel_, weights_[Tap]));
    return sum;
  }

 private:
  const std::byte* input_;
  std::size_t pixel_bytes_;
  batch<std::int16_t, Arch> weights_[3];
  batch<std::int16_t, Arch> pixel_;
};

/// The same for three rows of taps, in five multiply-adds and not six. One of the two slots holds a single row: the
/// second if the window starts on an even row, else the first. That row's first two taps are made into a pair.
template <std::size_t Parity, class Arch>
class three_row_window {
 public:
  REQUANT_ALWAYS_INLINE three_row_window(const tile_job& job, std::size_t column) noexcept
      : input_(job.left + job.steps[paired_step] + column * Arch::word_bytes),
        single_row_(job.steps[single_step] + Parity * half_word - static_cast<std::ptrdiff_t>(job.steps[paired_step])),
        pixel_bytes_(job.steps[1] - job.steps[0]) {
    const auto single_weights = [&](std::size_t tap) {
      return reinterpret<std::uint32_t>(step_weights<Arch>(job, column, single_step + tap)) >> (16 * Parity);
    };
    REQUANT_UNROLL(3)
    for (std::size_t tap = 0; tap < 3; ++tap) {
      weights_[tap] = step_weights<Arch>(job, column, paired_step + tap);
    }
    first_single_weights_ = reinterpret<std::int16_t>(single_weights(0) | single_weights(1) << 16);
    last_single_weights_ = reinterpret<std::int16_t>(single_weights(2));
  }

  REQUANT_ALWAYS_INLINE void load_next_pixel() noexcept {
    paired_ = load_bytes<std::int16_t, Arch>(input_);
    earlier_single_ = single_;
    single_ = load_bytes<std::int16_t, Arch>(input_ + single_row_);
    input_ += pixel_bytes_;
  }

  template <std::size_t Tap>
  REQUANT_ALWAYS_INLINE int32_lanes<Arch> add_to(int32_lanes<Arch> sum) const noexcept {
    add_in_place(sum, Arch::dot_pairs(paired_, weights_[Tap]));
    if constexpr (Tap == 1) {
      // Loaded from half a word earlier, the row lies in the odd lanes.
      const auto raised = load_bytes<std::int16_t, Arch>(input_ - pixel_bytes_ + single_row_ - half_word);
      add_in_place(sum, Arch::dot_pairs(merge_words(earlier_single_, raised), first_single_weights_));
    }
    if constexpr (Tap == 2) add_in_place(sum, Arch::dot_pairs(single_, last_single_weights_));
    return sum;
  }

 private:
  using words = batch<std::int16_t, Arch>;

  static constexpr std::size_t paired_step = Parity == 0 ? 0 : 3;
  static constexpr std::size_t single_step = 3 - paired_step;
  static constexpr std::size_t half_word = Arch::word_bytes / 2;

  const std::byte* input_;
  std::ptrdiff_t single_row_;  ///< from `input_` to where that row lies in the even lanes
  std::size_t pixel_bytes_;
  words weights_[3];
  words first_single_weights_;
  words last_single_weights_;
  words paired_;
  words single_ = words(0);
  words earlier_single_;
};

/// Does what `multiply_tiles<columnwise_pairs>` does, for rows that are `Stride` pixels apart.
template <class Window, std::size_t Stride, class Arch>
REQUANT_FLATTEN void slide(const tile_job& given) noexcept {
  const tile_job job = given;
  const auto slide_batch = [&](std::size_t column) {
    Window window(job, column);
    const auto initial = initial_batch<Arch>(job, column);
    window.load_next_pixel();
    auto current = window.template add_to<0>(initial);
    auto next = initial;
    if constexpr (Stride == 1) {
      window.load_next_pixel();
      current = window.template add_to<1>(current);
      next = window.template add_to<0>(initial);
    }
    std::int32_t* target = job.sums + column;
    REQUANT_UNROLL(2)
    for (std::size_t remaining = job.rows.size(); remaining > 0; --remaining, target += job.stride) {
      window.load_next_pixel();
      if constexpr (Stride == 1) {
        window.template add_to<2>(current).store_unaligned(target);
        current = window.template add_to<1>(next);
        next = window.template add_to<0>(initial);
      } else {
        current = window.template add_to<1>(current);
        window.load_next_pixel();
        window.template add_to<2>(current).store_unaligned(target);
        current = window.template add_to<0>(initial);
      }
    }
  };
  const std::size_t whole = job.columns - job.columns % lanes<Arch>;
  if (whole < job.columns) slide_batch(whole);
  for (std::size_t column = 0; column < whole; column += lanes<Arch>) {
    slide_batch(column);
  }
}

/// Adds one slot's `Taps` steps, from `first_step`, to a batch of channels in every row. What it adds them to is read
/// from `before`, which moves on by `before_stride` for each row.
template <std::size_t Taps, std::size_t Stride, class Arch>
REQUANT_ALWAYS_INLINE void slide_slot(const tile_job& job, std::size_t column, std::size_t first_step,
                                      const std::int32_t* before, std::size_t before_stride) noexcept {
  const std::size_t pixel_bytes = job.steps[1] - job.steps[0];
  const std::byte* input = job.left + job.steps[first_step] + column * Arch::word_bytes;
  batch<std::int16_t, Arch> weights[Taps];
  batch<std::int16_t, Arch> pixels[Taps];
  REQUANT_UNROLL(5)
  for (std::size_t tap = 0; tap < Taps; ++tap) {
    weights[tap] = step_weights<Arch>(job, column, first_step + tap);
    if (tap >= Stride) pixels[tap] = load_bytes<std::int16_t, Arch>(std::exchange(input, input + pixel_bytes));
  }
  std::int32_t* target = job.sums + column;
  for (std::size_t remaining = job.rows.size(); remaining > 0; --remaining) {
    auto sum = load_int32(before, Arch{});
    REQUANT_UNROLL(5)
    for (std::size_t tap = 0; tap < Taps; ++tap) {
      pixels[tap] = tap + Stride < Taps ? pixels[tap + Stride]
                                        : load_bytes<std::int16_t, Arch>(std::exchange(input, input + pixel_bytes));
      add_in_place(sum, Arch::dot_pairs(pixels[tap], weights[tap]));
    }
    sum.store_unaligned(target);
    before += before_stride;
    target += job.stride;
  }
}

/// The same as `slide` for five taps across. The registers hold the weights of only one slot, so it passes over the
/// sums once for each. There must be at least a batch of columns.
template <std::size_t Stride, class Arch>
REQUANT_FLATTEN void slide_five_taps(const tile_job& given) noexcept {
  constexpr std::size_t taps = 5;
  static constexpr std::int32_t zeros[lanes<Arch>]{};
  const tile_job job = given;
  for (auto index = ceil_div(job.columns, lanes<Arch>); index-- > 0;) {
    const std::size_t column = index * lanes<Arch>;
    const std::int32_t* before = job.initial == nullptr ? zeros : job.initial + column;
    for (std::size_t step = 0; step < job.steps.size(); step += taps) {
      slide_slot<taps, Stride, Arch>(job, column, step, before, step == 0 ? 0 : job.stride);
      before = job.sums + column;
    }
  }
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET
