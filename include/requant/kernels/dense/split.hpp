// Exact byte products for any int8 weights: a dense part that cannot overflow int16, plus a sparse list of outliers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <requant/kernels/dense/box_grid.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/outliers.hpp>
#include <requant/kernels/dense/tile_product.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The tile loop runs transposed: channels are its rows and batches run over pixels, so that an outlier costs work only
/// in its own channel. Activations are therefore transposed into panels on the way in, and sums on the way out.
template <vector_architecture Arch>
class split_kernel {
 public:
  /// Transposing reads four words of each pixel at a time.
  static constexpr std::size_t read_bytes = 4 * Arch::word_bytes;

  static constexpr box_grid<Arch> grid_for(const layer& source) noexcept {
    constexpr std::size_t pixels = 64;
    return {source.shape, stager<Arch>::to_bytes(source.input), pixels_in_box(source.shape, source.threads, pixels),
            width};
  }

  split_kernel(const layer& source, std::size_t run_length) noexcept
      : group_outputs_(source.shape.group_outputs()),
        run_length_(run_length),
        grid_(grid_for(source)),
        order_(grid_, read_bytes, run_length),
        tasks_(source, grid_.boxes()),
        panel_bytes_(order_.steps() * width * Arch::word_bytes),
        padded_pixels_(round_up(grid_.box_pixels(), width)) {
    const std::size_t channels = source.shape.output_channels;
    pixel_offsets_ = packed_.add<std::uint32_t>(grid_.box_pixels());
    patch_offsets_ = packed_.add<std::uint32_t>(order_.steps());
    channel_offsets_ = packed_.add<std::uint32_t>(block_channels);
    weight_offsets_ = packed_.add<std::uint32_t>(order_.steps());
    initial_ = packed_.add<std::int32_t>(channels);
    weights_ = packed_.add<byte_word>(channels * order_.steps());
    first_outliers_ = packed_.add<std::uint32_t>(channels + 1);
    outliers_ = packed_.add<outlier>(outlier_splitter(source.input, run_length).count(source, order_));
    staged_ = scratch_.add<std::byte>(grid_.box_bytes());
    panels_ = scratch_.add<std::byte>(padded_pixels_ / width * panel_bytes_);
    channel_sums_ = scratch_.add<std::int32_t>(block_channels * padded_pixels_);
    sums_ = scratch_.add<std::int32_t>(padded_pixels_ * block_channels);
  }

  std::string_view name() const noexcept {
    if (run_length_ == 1) return "split";
    if (run_length_ == 2) return "split-run2";
    return run_length_ == 4 ? "split-run4" : "split-run8";
  }

  bool has_wide_sums() const noexcept { return false; }
  std::size_t group_columns() const noexcept { return group_outputs_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }

  void set_rows(std::size_t rows, std::size_t threads) noexcept {
    grid_.set_rows(rows);
    tasks_.set_boxes(grid_.boxes(), threads);
  }

  void pack(const layer& source, std::byte* packed) const noexcept {
    const auto fill = [&](const section<std::uint32_t>& table, const auto& entry) {
      for (std::size_t i = 0; i < table.count; ++i) {
        table.in(packed)[i] = static_cast<std::uint32_t>(entry(i));
      }
    };
    fill(pixel_offsets_, [&](std::size_t pixel) { return grid_.pixel_offset(pixel); });
    fill(channel_offsets_, [&](std::size_t channel) { return channel * order_.steps() * Arch::word_bytes; });
    fill(weight_offsets_, [](std::size_t step) { return step * Arch::word_bytes; });
    order_.write_offsets(grid_, patch_offsets_.in(packed));

    const outlier_splitter splitter(source.input, run_length_);
    std::uint32_t moved = 0;
    for (std::size_t channel = 0; channel < initial_.count; ++channel) {
      initial_.in(packed)[channel] = static_cast<std::int32_t>(source.initial_sum(channel, grid_.staging().origin()));
      byte_word* kept = weights_.in(packed) + channel * order_.steps();
      splitter.split(
          order_, source.weights_of(channel),
          [&](std::size_t step, const weight_word& word) { kept[step] = narrow(word); },
          [&](std::size_t step, const weight_word& word) {
            outliers_.in(packed)[moved++] = {narrow(word), static_cast<std::uint32_t>(step * width * Arch::word_bytes),
                                             static_cast<std::uint32_t>(channel)};
          });
      first_outliers_.in(packed)[channel + 1] = moved;
      // Within a strip of channels, go by step: neighbours then add to different sums, and need not wait on each other.
      const std::size_t column = channel % group_outputs_;
      if ((column + 1) % width == 0 || column + 1 == group_outputs_) {
        outlier* list = outliers_.in(packed);
        std::ranges::sort(list + first_outliers_.in(packed)[channel - column % width], list + moved, {},
                          &outlier::panel_offset);
      }
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const box part = grid_.at(task.box);
    const std::size_t first = task.group * group_outputs_ + task.first_column;
    const std::size_t end = task.group * group_outputs_ + task.end_column;
    transpose_input(grid_.stage(part, task.group, memory.x, staged_.in(memory.scratch), read_bytes), part.pixels(),
                    memory);
    for (std::size_t channel = first; channel < end; channel += block_channels) {
      const output_region region{part.first_pixel, part.pixels(), channel, std::min(block_channels, end - channel)};
      const auto* weights = reinterpret_cast<const std::byte*>(weights_.in(memory.packed) + channel * order_.steps());
      const std::size_t channel_bytes = order_.steps() * Arch::word_bytes;
      byte_tiles<std::int8_t, std::uint8_t, Arch>(run_length_)(
          {.left = weights,
           .rows = channel_offsets_.all(memory.packed).first(region.columns),
           .steps = weight_offsets_.all(memory.packed),
           .right = panels_.in(memory.scratch),
           .right_panel_bytes = panel_bytes_,
           .columns = region.rows,
           .sums = channel_sums_.in(memory.scratch),
           .stride = padded_pixels_,
           .run_length = run_length_,
           .upcoming = weights + std::min(Arch::tile_rows, region.columns) * channel_bytes,
           .upcoming_row_bytes = channel_bytes});
      add_outliers(region, memory);
      transpose_sums(region, memory);
      consumer.store({region, sums_.in(memory.scratch), block_channels});
    }
    consumer.finish({part.first_pixel, part.pixels(), first, end - first});
  }

 private:
  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t block_channels = 3 * width;  // whole tiles, and whole strips of the output stage

  using byte_word = std::array<std::int8_t, Arch::word_bytes>;

  struct outlier {
    byte_word weights;
    std::uint32_t panel_offset;
    std::uint32_t channel;
  };

  static constexpr byte_word narrow(const weight_word& word) noexcept {
    byte_word bytes{};
    std::ranges::transform(word, bytes.begin(), [](std::int32_t weight) { return static_cast<std::int8_t>(weight); });
    return bytes;
  }

  /// Patches to [panel][step][pixel] words. Lanes past the last pixel repeat it.
  REQUANT_FLATTEN void transpose_input(const std::byte* staged, std::size_t pixels,
                                       const task_memory& memory) const noexcept {
    const std::span<const std::uint32_t> steps = patch_offsets_.all(memory.packed);
    for (std::size_t first = 0; first < pixels; first += lanes<Arch>) {
      std::array<const std::byte*, lanes<Arch>> patches{};
      for (std::size_t i = 0; i < patches.size(); ++i) {
        patches[i] = staged + pixel_offsets_.in(memory.packed)[std::min(first + i, pixels - 1)];
      }
      auto* target =
          reinterpret_cast<std::int32_t*>(panels_.in(memory.scratch) + first / width * panel_bytes_) + first % width;
      for (std::size_t step = 0; step < steps.size(); step += 4, target += 4 * width) {
        const std::size_t offset = steps[step];
        const auto words = load_columns([&](std::size_t i) { return patches[i] + offset; }, Arch{});
        store_rows(words, target, width);
      }
    }
  }

  REQUANT_FLATTEN void add_outliers(const output_region& region, const task_memory& memory) const noexcept {
    const std::uint32_t* bounds = first_outliers_.in(memory.packed) + region.first_column;
    const std::byte* panels = panels_.in(memory.scratch);
    std::int32_t* channel_sums = channel_sums_.in(memory.scratch);
    const std::size_t first_channel = region.first_column;
    const std::size_t pixels = region.rows;
    const std::size_t stride = padded_pixels_;
    const std::size_t panel_bytes = panel_bytes_;
    for (const outlier& extra : outliers_.all(memory.packed).subspan(bounds[0], bounds[region.columns] - bounds[0])) {
      const auto weights = broadcast_word<std::int8_t, Arch>(reinterpret_cast<const std::byte*>(&extra.weights));
      const std::byte* words = panels + extra.panel_offset;
      std::int32_t* target = channel_sums + (extra.channel - first_channel) * stride;
      for (const std::int32_t* end = target + pixels; target < end; target += width, words += panel_bytes) {
        auto first = load_int32(target, Arch{});
        auto second = load_int32(target + lanes<Arch>, Arch{});
        add_in_place(first, second, Arch::dot_quads(load_bytes<std::uint8_t, Arch>(words), weights),
                     Arch::dot_quads(load_bytes<std::uint8_t, Arch>(words + lanes<Arch> * Arch::word_bytes), weights));
        first.store_unaligned(target);
        second.store_unaligned(target + lanes<Arch>);
      }
    }
  }

  /// [channel][pixel] to [pixel][channel], adding each channel's initial sum.
  REQUANT_FLATTEN void transpose_sums(const output_region& region, const task_memory& memory) const noexcept {
    const std::size_t stride = padded_pixels_;
    const std::size_t pixels = region.rows;
    for (std::size_t channel = 0; channel < region.columns; channel += lanes<Arch>) {
      const auto initial = load_int32(initial_.in(memory.packed) + region.first_column + channel, Arch{});
      const std::int32_t* source = channel_sums_.in(memory.scratch) + channel * stride;
      std::int32_t* target = sums_.in(memory.scratch) + channel;
      for (std::size_t pixel = 0; pixel < pixels; pixel += 4, target += 4 * block_channels) {
        const auto sums = load_columns([&](std::size_t i) { return source + i * stride + pixel; }, Arch{});
        store_rows<typename Arch::registers>(
            {sums[0] + initial, sums[1] + initial, sums[2] + initial, sums[3] + initial}, target, block_channels);
      }
    }
  }

  std::size_t group_outputs_;
  std::size_t run_length_;
  box_grid<Arch> grid_;
  step_order order_;
  task_split tasks_;
  std::size_t panel_bytes_;
  std::size_t padded_pixels_;

  memory_layout packed_;
  section<std::uint32_t> pixel_offsets_;
  section<std::uint32_t> patch_offsets_;
  section<std::uint32_t> channel_offsets_;
  section<std::uint32_t> weight_offsets_;
  section<std::int32_t> initial_;
  section<byte_word> weights_;
  section<std::uint32_t> first_outliers_;
  section<outlier> outliers_;

  memory_layout scratch_;
  section<std::byte> staged_;
  section<std::byte> panels_;
  section<std::int32_t> channel_sums_;
  section<std::int32_t> sums_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
