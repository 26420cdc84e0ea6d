// The general vector convolution: pixels are the rows of the tile loop, and weights are packed in panels of channels.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <requant/kernels/dense/box_grid.hpp>
#include <requant/kernels/dense/carried_sums.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/matrix_tile.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/single_row.hpp>
#include <requant/kernels/dense/tile_product.hpp>
#include <requant/kernels/dense/wide_sums.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// With a `run_length` of 0 activations are widened to int16, which suits every layer. Otherwise they are multiplied as
/// bytes, and the weights must be such that no run of that many steps overflows int16.
///
/// Weights take 16, 8 or 4 bits in memory. Those of 4 are unpacked to bytes once for each block of sums, unless it
/// has only one row.
template <vector_architecture Arch>
class panel_kernel {
 public:
  panel_kernel(const layer& source, const layer_bounds& bounds, std::size_t run_length) noexcept
      : group_outputs_(source.shape.group_outputs()),
        run_length_(run_length),
        carries_(carried_summation<Arch>::applies(source.input, bounds)),
        wide_(carries_ ? wide_summation{} : wide_summation::of(source.input, bounds)),
        weight_bits_(weight_bits_for(bounds)),
        block_columns_(block_columns_for(group_outputs_)),
        grid_(source.shape,
              run_length > 0 ? stager<Arch>::to_bytes(source.input) : stager<Arch>::to_int16(source.input),
              pixels_in_box(source.shape, source.threads,
                            std::max<std::size_t>(block_sums / block_columns_ / Arch::tile_rows, 1) * Arch::tile_rows),
              Arch::tile_rows),
        order_(grid_, read_bytes(), std::max<std::size_t>(run_length, is_single_row() ? single_row_steps : 1)),
        tasks_(source, grid_.boxes()),
        group_panels_(ceil_div(group_outputs_, width)),
        step_bytes_(width * order_.word_terms() * (weight_bits_ == 16 ? 2 : 1)),
        panel_bytes_(round_up(order_.steps() * step_bytes_, 2 * sizeof(bytes))),
        plane_bytes_(source.shape.groups * group_panels_ * panel_bytes_) {
    const std::size_t columns = source.shape.groups * group_panels_ * width;
    const std::size_t sums = grid_.box_pixels() * block_columns_;
    rows_ = packed_.add<std::uint32_t>(grid_.box_pixels());
    steps_ = packed_.add<std::uint32_t>(order_.steps());
    initial_ = {packed_, columns, has_wide_sums()};
    if (carries_) carried_ = {packed_, source.input, columns / width, order_.steps()};
    panels_ = packed_.add<std::byte>(weight_bits_ == 4 ? plane_bytes_ / 2 : plane_bytes_ * wide_.planes());
    staged_ = scratch_.add<std::byte>(grid_.box_bytes());
    sums_ = scratch_.add<std::int32_t>(sums);
    highs_ = scratch_.add<std::int32_t>(has_wide_sums() ? sums : 0);
    parts_ = scratch_.add<std::int32_t>(wide_.is_needed() ? sums : 0);
    unpacked_ = scratch_.add<std::byte>(unpacks() ? ceil_div(block_columns_, width) * panel_bytes_ : 0);
  }

  std::string_view name() const noexcept {
    if (carries_) return "widen-carry";
    if (wide_.is_needed()) return wide_.planes() > 1 ? "widen-planes" : "widen-int48";
    if (grid_.boxes() == 1 && streams(grid_.at(0).pixels())) return run_length_ == 0 ? "widen-vector" : "bytes-vector";
    if (run_length_ == 0) return "widen";
    constexpr std::array names{"bytes", "bytes-run2", "bytes-run4", "bytes-run8", "bytes-run16", "bytes-run32"};
    return names[static_cast<std::size_t>(std::countr_zero(run_length_))];
  }

  bool has_wide_sums() const noexcept { return carries_ || wide_.is_needed(); }
  std::size_t group_columns() const noexcept { return group_outputs_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }
  const step_order& order() const noexcept { return order_; }

  void set_rows(std::size_t rows, std::size_t threads) noexcept {
    grid_.set_rows(rows);
    tasks_.set_boxes(grid_.boxes(), threads);
  }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t pixel = 0; pixel < rows_.count; ++pixel) {
      rows_.in(packed)[pixel] = grid_.pixel_offset(pixel);
    }
    order_.write_offsets(grid_, steps_.in(packed));
    for (std::size_t channel = 0; channel < source.shape.output_channels; ++channel) {
      const std::size_t column = channel / group_outputs_ * group_panels_ * width + channel % group_outputs_;
      initial_.pack(column, source.initial_sum(channel, grid_.staging().origin()), packed);
      pack_column(source.weights_of(channel), column, panels_.in(packed));
    }
    for (std::size_t panel = 0; carries_ && panel < source.shape.groups * group_panels_; ++panel) {
      carried_.pack(panel, reinterpret_cast<const std::int16_t*>(panels_.in(packed) + panel * panel_bytes_), packed);
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const box part = grid_.at(task.box);
    const std::size_t first_channel = task.group * group_outputs_;
    tile_job job{.left = grid_.stage(part, task.group, memory.x, staged_.in(memory.scratch), read_bytes()),
                 .rows = rows_.all(memory.packed).first(part.pixels()),
                 .steps = steps_.all(memory.packed),
                 .right_panel_bytes = unpacks() ? panel_bytes_ : stored_panel_bytes(),
                 .sums = sums_.in(memory.scratch),
                 .run_length = std::max<std::size_t>(run_length_, 1)};
    centred_box centred;
    if (carries_) {
      centred = centred_box::of(grid_.staged_range(part, job.left));
      job.left =
          grid_.shifted(centred.shift).stage(part, task.group, memory.x, staged_.in(memory.scratch), read_bytes());
    }
    for (std::size_t column = task.first_column; column < task.end_column; column += block_columns_) {
      const std::size_t panel = task.group * group_panels_ + column / width;
      job.columns = std::min(block_columns_, task.end_column - column);
      job.stride = job.columns;
      const std::size_t panels = ceil_div(job.columns, width);
      job.right = panels_from(panel, panels, memory);
      if (block_columns_ < group_outputs_) {
        job.upcoming = panels_.in(memory.packed) + (panel + panels) * stored_panel_bytes();
        job.upcoming_row_bytes = ceil_div(panels * stored_panel_bytes(), part.pixels());
      }
      sum_block block{{part.first_pixel, part.pixels(), first_channel + column, job.columns}, job.sums, job.stride};
      job.initial = initial_.lows(memory.packed) + panel * width;
      if (!has_wide_sums()) {
        tiles(part.pixels())(job);
      } else if (!multiply_wide(job, panel, centred, memory)) {
        block.highs = highs_.in(memory.scratch);
      }
      consumer.store(block);
    }
    consumer.finish(
        {part.first_pixel, part.pixels(), first_channel + task.first_column, task.end_column - task.first_column});
  }

 private:
  using bytes = batch<std::uint8_t, Arch>;

  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t block_sums = 4096;  // half of a 32 KiB cache

  /// A ragged count of channels stays in one block if it can, where the output stage wastes no lanes on it.
  static constexpr std::size_t block_columns_for(std::size_t channels) noexcept {
    constexpr std::size_t usual = 64;
    return channels < 2 * usual || (channels % width != 0 && channels < 4 * usual) ? channels : usual;
  }

  constexpr int weight_bits_for(const layer_bounds& bounds) const noexcept {
    if (wide_.planes() > 1 || !bounds.weights_fit(qint<8>::codes)) return 16;
    return bounds.weights_fit(qint<4>::codes) ? 4 : 8;
  }

  constexpr std::size_t stored_panel_bytes() const noexcept {
    return weight_bits_ == 4 ? panel_bytes_ / 2 : panel_bytes_;
  }
  constexpr bool is_single_row() const noexcept { return grid_.box_pixels() == 1; }
  constexpr bool unpacks() const noexcept { return weight_bits_ == 4 && !(is_single_row() && run_length_ > 0); }

  /// The steps whose words lie together, in the left operand and in each column of the right.
  constexpr std::size_t joined_steps() const noexcept {
    return Arch::multiplies_matrices && run_length_ > 0 && !is_single_row() ? 2 : 1;
  }

  constexpr std::size_t read_bytes() const noexcept { return joined_steps() * Arch::word_bytes; }

  /// Whether `rows` take the loop for one row. Where weights are widened, a kernel that was packed for many may too.
  constexpr bool streams(std::size_t rows) const noexcept {
    if (run_length_ > 0) return is_single_row();
    return rows == 1 && order_.steps() % single_row_steps == 0;
  }

  tile_function tiles(std::size_t rows) const noexcept {
    if constexpr (Arch::byte_products != byte_product_kind::none) {
      if (run_length_ > 0 && streams(rows)) {
        if (weight_bits_ == 4) return &multiply_single_row_by_nibbles<Arch>;
        return &multiply_single_row<byte_quads<typename Arch::quad_byte, std::int8_t, Arch>, Arch>;
      }
      if constexpr (Arch::multiplies_matrices) {
        if (run_length_ > 0) return &multiply_tiles<byte_matrices<Arch>, Arch>;
      } else {
        if (run_length_ > 0) return byte_tiles<typename Arch::quad_byte, std::int8_t, Arch>(run_length_);
      }
    }
    if (streams(rows)) {
      return weight_bits_ == 16 ? &multiply_single_row<int16_pairs<std::int16_t, Arch>, Arch>
                                : &multiply_single_row<int16_pairs<std::int8_t, Arch>, Arch>;
    }
    return weight_bits_ == 16 ? &multiply_tiles<int16_pairs<std::int16_t, Arch>, Arch>
                              : &multiply_tiles<int16_pairs<std::int8_t, Arch>, Arch>;
  }

  /// `job` starts at `panel`. True if its sums fit int32.
  bool multiply_wide(tile_job job, std::size_t panel, centred_box left, const task_memory& memory) const noexcept {
    const wide_block<Arch> totals{job.sums, highs_.in(memory.scratch)};
    if (carries_) return carried_.multiply(job, panel, left, initial_, memory.packed, totals.highs);
    totals.start(job.initial, initial_.highs(memory.packed) + panel * width, job.rows.size(), job.columns);
    job.sums = parts_.in(memory.scratch);
    const wide_job parts{0, plane_bytes_, step_bytes_, wide_.run_steps()};
    return wide_.multiply(tiles(job.rows.size()), job, parts, totals);
  }

  /// Of 4 bits, two batches share one: low halves, high halves.
  void pack_column(const channel_weights& weights, std::size_t column, std::byte* panels) const noexcept {
    if (weight_bits_ == 8) {
      place_weights<1>(weights, column, [=](std::int32_t weight, std::size_t position) {
        panels[position] = static_cast<std::byte>(weight);
      });
    } else if (weight_bits_ == 4) {
      place_weights<1>(weights, column, [=](std::int32_t weight, std::size_t position) {
        const std::size_t index = position / bytes::size;
        panels[index / 2 * bytes::size + position % bytes::size] |=
            static_cast<std::byte>((weight + nibble_pair<Arch>::offset) << (index % 2 * 4));
      });
    } else {
      for (std::size_t plane = 0; plane < wide_.planes(); ++plane, panels += plane_bytes_) {
        place_weights<2>(weights, column, [=, wide = wide_](std::int32_t weight, std::size_t position) {
          *reinterpret_cast<std::int16_t*>(panels + position) = wide.part(weight, plane);
        });
      }
    }
  }

  /// Calls `store(weight, position)` with where the tile loop will find each weight of a column.
  template <std::size_t ElementBytes>
  void place_weights(const channel_weights weights, std::size_t column, const auto store) const noexcept {
    const step_order order = order_;  // copies, which no store can seem to change
    const std::size_t terms = order.word_terms();
    const std::size_t word_bytes = terms * ElementBytes;
    const std::size_t first = column / width * panel_bytes_ + column % width * joined_steps() * word_bytes;
    const std::size_t place_mask = joined_steps() - 1;
    order.for_each_word(weights, [=, step_bytes = step_bytes_](std::size_t step, const weight_word& word) {
      const std::size_t place = step & place_mask;
      const std::size_t position = first + (step - place) * step_bytes + place * word_bytes;
      store(word[0], position);
      store(word[1], position + ElementBytes);
      if (terms == 2) return;
      store(word[2], position + 2 * ElementBytes);
      store(word[3], position + 3 * ElementBytes);
    });
  }

  /// `count` panels from `first`, as the tile loop reads them.
  REQUANT_FLATTEN const std::byte* panels_from(std::size_t first, std::size_t count,
                                               const task_memory& memory) const noexcept {
    const std::byte* source = panels_.in(memory.packed) + first * stored_panel_bytes();
    if (!unpacks()) return source;
    auto* target = reinterpret_cast<std::int8_t*>(unpacked_.in(memory.scratch));
    for (std::size_t done = 0, total = count * panel_bytes_ / 2; done < total; done += bytes::size) {
      const nibble_pair<Arch> weights(source + done);
      weights.low.store_unaligned(target + 2 * done);
      weights.high.store_unaligned(target + 2 * done + bytes::size);
    }
    return unpacked_.in(memory.scratch);
  }

  std::size_t group_outputs_;
  std::size_t run_length_;
  bool carries_;
  wide_summation wide_;  ///< for wide sums that are not carried
  int weight_bits_;
  std::size_t block_columns_;
  box_grid<Arch> grid_;
  step_order order_;
  task_split tasks_;
  std::size_t group_panels_;
  std::size_t step_bytes_;
  std::size_t panel_bytes_;
  std::size_t plane_bytes_;

  memory_layout packed_;
  section<std::uint32_t> rows_;
  section<std::uint32_t> steps_;
  initial_sums initial_;
  carried_summation<Arch> carried_;
  section<std::byte> panels_;

  memory_layout scratch_;
  section<std::byte> staged_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
  section<std::int32_t> parts_;
  section<std::byte> unpacked_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
