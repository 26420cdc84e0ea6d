// Depthwise convolutions of any window in one or two dimensions.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/sliding.hpp>
#include <requant/kernels/dense/staging.hpp>
#include <requant/kernels/dense/tile_product.hpp>
#include <requant/kernels/dense/wide_sums.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Input rows are interleaved in pairs, 0 with 1, 2 with 3 and so on, so that one multiply-add covers two rows of taps.
/// A window that starts on an odd row meets the pairs differently, so weights are packed for each parity. A task walks
/// down a band of the image and keeps the few pairs that it needs in a ring.
///
/// With few channels, neighbouring pixels are folded into one row of the tile loop, so that no lane is idle.
template <vector_architecture Arch>
class depthwise_kernel {
 public:
  static constexpr bool applies(const convolution_shape& shape) noexcept {
    return shape.is_depthwise() && shape.space.depth == window_axis{};
  }

  depthwise_kernel(const layer& source, const layer_bounds& bounds) noexcept
      : batch_(source.shape.batch),
        channels_(source.shape.output_channels),
        height_(source.shape.space.height),
        width_(source.shape.space.width),
        stager_(stager<Arch>::to_int16(source.input)),
        wide_(wide_summation::of(source.input, bounds)),
        fold_(fold_for(width_, channels_)),
        ring_pairs_(height_.reach() / 2 + 1),
        band_width_(even_share(width_.output, widest_band(), Arch::tile_rows * fold_)),
        band_height_(even_share(height_.output, ceil_div(height_.output, bands_down(source.threads)), 2)),
        block_height_(std::clamp<std::size_t>(block_sums / (band_width_ * channels_), 1, band_height_)),
        pair_words_(round_up(staged_width(round_up(band_width_, fold_)) * channels_, width) + width),
        panel_words_(slots() * width_.kernel * width),
        plane_words_(ceil_div(fold_ * channels_, width) * panel_words_) {
    if (band_width_ < width_.output) block_height_ = 1;
    const std::size_t sums = (block_height_ * band_width_ + fold_) * channels_;
    rows_ = packed_.add<std::uint32_t>(ceil_div(band_width_, fold_));
    initial_ = {packed_, fold_ * channels_, wide_.is_needed()};
    weights_ = packed_.add<weight_pair>(2 * wide_.planes() * plane_words_);
    zero_points_ = packed_.add<std::byte>(staged_width(band_width_) * channels_ * stager_.source_bytes());
    ring_ = scratch_.add<std::byte>(ring_pairs_ * pair_words_ * Arch::word_bytes);
    steps_ = scratch_.add<std::uint32_t>(slots() * width_.kernel);
    sums_ = scratch_.add<std::int32_t>(sums);
    highs_ = scratch_.add<std::int32_t>(wide_.is_needed() ? sums : 0);
    parts_ = scratch_.add<std::int32_t>(wide_.is_needed() ? (band_width_ + fold_) * channels_ : 0);
  }

  std::string_view name() const noexcept { return wide_.is_needed() ? "depthwise-int48" : "depthwise"; }
  bool has_wide_sums() const noexcept { return wide_.is_needed(); }
  std::size_t group_columns() const noexcept { return channels_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return batch_ * ceil_div(height_.output, band_height_) * bands_across(); }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t row = 0; row < rows_.count; ++row) {
      rows_.in(packed)[row] = static_cast<std::uint32_t>(row * fold_ * width_.stride * channels_ * Arch::word_bytes);
    }
    if (stager_.source_bytes() == 1) {
      std::fill_n(zero_points_.in(packed), zero_points_.count, static_cast<std::byte>(source.input.zero_point));
    } else {
      std::fill_n(reinterpret_cast<std::int16_t*>(zero_points_.in(packed)), zero_points_.count / 2,
                  static_cast<std::int16_t>(source.input.zero_point));
    }
    for (std::size_t column = 0; column < fold_ * channels_; ++column) {
      initial_.pack(column, source.initial_sum(column % channels_, stager_.origin()), packed);
      pack_column(source.weights_of(column % channels_),
                  weights_.in(packed) + column / width * panel_words_ + column % width);
    }
  }

  void run(std::size_t task, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const std::size_t down = ceil_div(height_.output, band_height_);
    const std::size_t image = task / bands_across() / down;
    const std::size_t x = task % bands_across() * band_width_;
    const std::size_t top = task / bands_across() % down * band_height_;
    const std::size_t bottom = std::min(top + band_height_, height_.output);
    band walk = start_band(image, x, memory);
    for (std::size_t y = top; y < bottom; y += block_height_) {
      const std::size_t rows = std::min(block_height_, bottom - y);
      bool fits = true;
      for (std::size_t row = 0; row < rows; ++row) {
        fits = sum_row(walk, y + row, row * walk.outputs * channels_, memory) && fits;
      }
      const output_region region{(image * height_.output + y) * width_.output + x, rows * walk.outputs, 0, channels_};
      consumer.store({region, sums_.in(memory.scratch), channels_, fits ? nullptr : highs_.in(memory.scratch)});
      consumer.finish(region);
    }
  }

 private:
  using weight_pair = std::array<std::int16_t, 2>;

  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t block_sums = 2048;

  /// The state of a walk down one band.
  struct band {
    const std::byte* source;  ///< the first pixel that the band reads in row 0 of its image
    std::size_t outputs;
    std::size_t columns;
    inside_span inside;
    std::size_t next_pair;  ///< the first that has not been staged
    tile_job job;
  };

  static constexpr bool is_three_across(const window_axis& axis) noexcept {
    return axis.kernel == 3 && axis.dilation == 1 && axis.stride <= 2;
  }

  static constexpr std::size_t fold_for(const window_axis& axis, std::size_t channels) noexcept {
    const bool slides_whole_batches = is_three_across(axis) && channels % lanes<Arch> == 0;
    if (axis.stride > 1 || channels >= 2 * width || slides_whole_batches) return 1;
    return width / std::gcd(channels, width);
  }

  template <class Window>
  constexpr tile_function sliding_loop() const noexcept {
    return width_.stride == 1 ? &slide<Window, 1, Arch> : &slide<Window, 2, Arch>;
  }

  constexpr bool slides_five_taps() const noexcept {
    return width_.kernel == 5 && width_.dilation == 1 && width_.stride <= 2 && fold_ == 1 && channels_ >= lanes<Arch>;
  }

  constexpr tile_function loop_for(std::size_t slot_count, std::size_t parity) const noexcept {
    if (slides_five_taps()) return width_.stride == 1 ? &slide_five_taps<1, Arch> : &slide_five_taps<2, Arch>;
    const bool slides = fold_ == 1 && is_three_across(width_);
    if (slides && slot_count == 1) return sliding_loop<one_slot_window<Arch>>();
    if (!slides || height_.kernel != 3 || height_.dilation != 1) return &multiply_tiles<columnwise_pairs<Arch>, Arch>;
    return parity == 0 ? sliding_loop<three_row_window<0, Arch>>() : sliding_loop<three_row_window<1, Arch>>();
  }

  constexpr std::size_t staged_width(std::size_t outputs) const noexcept {
    return (outputs - 1) * width_.stride + width_.reach();
  }

  /// As many outputs as keep the ring in the first-level cache, but enough to be worth their margins.
  constexpr std::size_t widest_band() const noexcept {
    constexpr std::size_t ring_bytes = 16 << 10;
    const std::size_t fewest = (slides_five_taps() ? 12 : 3) * Arch::tile_rows;
    return std::max(ring_bytes / (ring_pairs_ * width_.stride * channels_ * Arch::word_bytes), fewest);
  }

  constexpr std::size_t bands_across() const noexcept { return ceil_div(width_.output, band_width_); }

  constexpr std::size_t bands_down(std::size_t threads) const noexcept {
    return batch_ * bands_across() % threads == 0 ? 1 : threads;
  }

  // A slot is a pair of rows that holds taps. Without dilation most hold two.
  constexpr std::size_t slot_of(std::size_t tap, std::size_t parity) const noexcept {
    return height_.dilation == 1 ? (parity + tap) / 2 : tap;
  }

  constexpr std::size_t pair_of(std::size_t slot, std::size_t parity) const noexcept {
    return height_.dilation == 1 ? slot : (parity + slot * height_.dilation) / 2;
  }

  constexpr std::size_t slots() const noexcept { return slot_of(height_.kernel - 1, 1) + 1; }

  /// Pairs are counted from this many rows above the image, so that they cover its padding.
  constexpr std::size_t margin() const noexcept { return round_up(height_.padding, 2); }

  /// Weights are [parity][plane][panel][slot][tap across][column] pairs.
  void pack_column(const channel_weights& weights, weight_pair* column) const noexcept {
    for (std::size_t variant = 0; variant < 2 * wide_.planes(); ++variant) {
      const std::size_t parity = variant / wide_.planes();
      for (std::size_t tap = 0; tap < height_.kernel * width_.kernel; ++tap) {
        const std::size_t tap_y = tap / width_.kernel;
        const std::size_t step = slot_of(tap_y, parity) * width_.kernel + tap % width_.kernel;
        column[variant * plane_words_ + step * width][(parity + tap_y * height_.dilation) % 2] =
            wide_.part(weights[tap], variant % wide_.planes());
      }
    }
  }

  band start_band(std::size_t image, std::size_t x, const task_memory& memory) const noexcept {
    const std::size_t outputs = std::min(band_width_, width_.output - x);
    const std::size_t columns = staged_width(outputs);
    const auto inside = inside_span::of(x * width_.stride, 1, columns, width_.padding, width_.input);
    const std::size_t first = inside.first < inside.end ? width_.source(x, 0) + inside.first : 0;
    const tile_job job{.left = ring_.in(memory.scratch),
                       .rows = rows_.all(memory.packed).first(ceil_div(outputs, fold_)),
                       .left_panel_bytes = width * Arch::word_bytes,
                       .right_panel_bytes = panel_words_ * Arch::word_bytes,
                       .columns = fold_ * channels_,
                       .initial = initial_.lows(memory.packed),
                       .stride = fold_ * channels_};
    const std::size_t pixel = image * height_.input * width_.input + first;
    return {memory.x + pixel * channels_ * stager_.source_bytes(), outputs, columns, inside, 0, job};
  }

  void stage_pair(const band& walk, std::size_t pair, std::byte* target, const task_memory& memory) const noexcept {
    const auto row = [&](std::size_t y) {
      if (y >= height_.input) return zero_points_.in(memory.packed);
      return walk.source + y * width_.input * channels_ * stager_.source_bytes();
    };
    const std::size_t y = 2 * pair - margin();
    const auto [first, end] = walk.inside;
    stager_.pad(target, 2 * first * channels_);
    stager_.interleave(row(y), row(y + 1), target + first * channels_ * Arch::word_bytes, (end - first) * channels_,
                       {});
    stager_.pad(target + end * channels_ * Arch::word_bytes, 2 * (walk.columns - end) * channels_);
  }

  /// Leaves the sums of output row `y` at `offset` in the block. True if they fit int32.
  bool sum_row(band& walk, std::size_t y, std::size_t offset, const task_memory& memory) const noexcept {
    const std::size_t start = height_.source(y, 0) + margin();
    const std::size_t parity = start % 2;
    std::size_t first_slot = 0;
    std::size_t last_slot = slot_of(height_.kernel - 1, parity);
    const std::size_t first_tap = height_.first_tap(y);
    if (const std::size_t end_tap = height_.end_tap(y); stager_.pads_with_zero() && first_tap < end_tap) {
      first_slot = slot_of(first_tap, parity);
      last_slot = slot_of(end_tap - 1, parity);
    }

    std::byte* ring = ring_.in(memory.scratch);
    const auto place = [&](std::size_t pair) { return pair % ring_pairs_ * pair_words_ * Arch::word_bytes; };
    // With dilation, a later row may need a pair that lies before this row's first.
    walk.next_pair = std::max(walk.next_pair, start / 2 + (height_.dilation == 1 ? first_slot : 0));
    for (; walk.next_pair <= start / 2 + pair_of(last_slot, parity); ++walk.next_pair) {
      stage_pair(walk, walk.next_pair, ring + place(walk.next_pair), memory);
    }

    std::uint32_t* steps = steps_.in(memory.scratch);
    std::size_t count = 0;
    for (std::size_t slot = first_slot; slot <= last_slot; ++slot) {
      const std::size_t pair = place(start / 2 + pair_of(slot, parity));
      for (std::size_t tap = 0; tap < width_.kernel; ++tap) {
        steps[count++] = static_cast<std::uint32_t>(pair + tap * width_.dilation * channels_ * Arch::word_bytes);
      }
    }

    const std::size_t first_word = parity * wide_.planes() * plane_words_ + first_slot * width_.kernel * width;
    walk.job.steps = {steps, count};
    walk.job.right = reinterpret_cast<const std::byte*>(weights_.in(memory.packed) + first_word);
    const tile_function loop = loop_for(last_slot + 1 - first_slot, parity);
    if (wide_.is_needed()) return sum_wide_row(walk.job, loop, offset, memory);
    walk.job.sums = sums_.in(memory.scratch) + offset;
    loop(walk.job);
    return true;
  }

  /// A sliding loop cannot do a part of the steps.
  bool sum_wide_row(tile_job job, tile_function loop, std::size_t offset, const task_memory& memory) const noexcept {
    const wide_block<Arch> totals{sums_.in(memory.scratch) + offset, highs_.in(memory.scratch) + offset};
    totals.start(job.initial, initial_.highs(memory.packed), job.rows.size(), job.columns);
    job.sums = parts_.in(memory.scratch);
    if (wide_.run_steps() < job.steps.size()) loop = &multiply_tiles<columnwise_pairs<Arch>, Arch>;
    const wide_job parts{0, plane_words_ * Arch::word_bytes, width * Arch::word_bytes, wide_.run_steps()};
    return wide_.multiply(loop, job, parts, totals);
  }

  std::size_t batch_;
  std::size_t channels_;
  window_axis height_;
  window_axis width_;
  stager<Arch> stager_;
  wide_summation wide_;
  std::size_t fold_;  ///< pixels in one row of the tile loop
  std::size_t ring_pairs_;
  std::size_t band_width_;
  std::size_t band_height_;
  std::size_t block_height_;
  std::size_t pair_words_;
  std::size_t panel_words_;
  std::size_t plane_words_;

  memory_layout packed_;
  section<std::uint32_t> rows_;
  initial_sums initial_;
  section<weight_pair> weights_;
  section<std::byte> zero_points_;  ///< a row of padding, as the input would store it

  memory_layout scratch_;
  section<std::byte> ring_;
  section<std::uint32_t> steps_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
  section<std::int32_t> parts_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
