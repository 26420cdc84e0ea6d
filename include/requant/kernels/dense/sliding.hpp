// A faster loop for the usual depthwise window, three taps across: weights stay in registers, and each input is loaded
// once.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/kernels/dense/tile_product.hpp>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// One batch of channels of a job whose steps are `Slots` rows of three neighbouring pixels.
template <std::size_t Slots, class Arch>
class sliding_window {
 public:
  REQUANT_ALWAYS_INLINE sliding_window(const tile_job& job, std::size_t column) noexcept
      : input_(job.left + job.steps[0] + column * word_bytes),
        lower_slot_(job.steps[3 * (Slots - 1)] - static_cast<std::ptrdiff_t>(job.steps[0])),
        pixel_bytes_(job.steps[1] - job.steps[0]) {
    constexpr std::size_t width = panel_columns<Arch>;
    const std::byte* weights = job.right + column / width * job.right_panel_bytes + column % width * word_bytes;
#pragma GCC unroll 6
    for (std::size_t step = 0; step < 3 * Slots; ++step) {
      weights_[step] = load_bytes<std::int16_t, Arch>(weights + step * width * word_bytes);
    }
  }

  REQUANT_ALWAYS_INLINE void load_next_pixel() noexcept {
    upper_ = load_bytes<std::int16_t, Arch>(input_);
    lower_ = load_bytes<std::int16_t, Arch>(input_ + lower_slot_);
    input_ += pixel_bytes_;
  }

  /// What the loaded pixel adds to the output whose tap `Tap` it is.
  template <std::size_t Tap>
  REQUANT_ALWAYS_INLINE int32_lanes<Arch> add_to(int32_lanes<Arch> sum) const noexcept {
    add_in_place(sum, dot_pairs(upper_, weights_[Tap]));
    if constexpr (Slots == 2) add_in_place(sum, dot_pairs(lower_, weights_[3 + Tap]));
    return sum;
  }

 private:
  const std::byte* input_;
  std::ptrdiff_t lower_slot_;
  std::size_t pixel_bytes_;
  batch<std::int16_t, Arch> weights_[3 * Slots];
  batch<std::int16_t, Arch> upper_;
  batch<std::int16_t, Arch> lower_;
};

/// Does what `multiply_tiles<columnwise_pairs>` does, for rows that are `Stride` pixels apart.
template <std::size_t Slots, std::size_t Stride, class Arch>
[[gnu::flatten]] void slide(const tile_job& given) noexcept {
  const tile_job job = given;
  const auto slide_batch = [&](std::size_t column) {
    sliding_window<Slots, Arch> window(job, column);
    const auto initial = load_int32(job.initial + column, Arch{});
    window.load_next_pixel();
    auto current = window.template add_to<0>(initial);
    auto next = initial;
    if constexpr (Stride == 1) {
      window.load_next_pixel();
      current = window.template add_to<1>(current);
      next = window.template add_to<0>(initial);
    }
    std::int32_t* target = job.sums + column;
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

}  // namespace requant::detail::inline REQUANT_TARGET::dense
