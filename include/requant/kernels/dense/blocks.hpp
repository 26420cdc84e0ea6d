// Matrix products whose weights have 4 bits and a factor for each block, and stay that small in memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include <requant/kernels/dense/box_grid.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/tile_product.hpp>
#include <requant/kernels/dense/wide_sums.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// Bytes are multiplied by the small weights for a run of steps within one block, and the run's sum by the block's
/// factor. Activations of 16 bits are two rows of bytes. For one or two rows the weights are decoded as they stream
/// past; for more they are unpacked a few panels at a time. One packing serves any count of rows.
///
/// A stored run is a header for each column, its factor plus 2^12 times its zero point, and then a batch of bytes for
/// each step: the first batch of columns in their low halves, and the second in the high.
template <vector_architecture Arch>
class block_kernel {
 public:
  static constexpr bool applies(const layer& source, const layer_bounds& bounds) noexcept {
    const convolution_shape& shape = source.shape;
    const weight_blocks& blocks = source.blocks;
    return blocks.size > 0 && blocks.size % (short_run * Arch::word_bytes) == 0 &&
           blocks.range.max - blocks.range.min < 16 && 256 * bounds.heaviest <= largest_part &&
           shape == convolution_shape::matrix_product(shape.space.width.output, shape.terms(), shape.output_channels);
  }

  block_kernel(const layer& source, const layer_bounds& bounds) noexcept
      : input_(source.input),
        rows_(source.shape.space.width.output),
        depth_(source.shape.terms()),
        columns_(source.shape.output_channels),
        run_steps_(run_steps_for(source.blocks)),
        runs_(ceil_div(depth_, run_steps_ * Arch::word_bytes)),
        is_wide_(bounds.needs_int64() || planes() > 1),
        tasks_(source, ceil_div(rows_, box_rows)) {
    const std::size_t panels = ceil_div(source.shape.output_channels, width);
    row_offsets_ = packed_.add<std::uint32_t>(planes() * box_rows);
    steps_ = packed_.add<std::uint32_t>(runs_ * run_steps_);
    initial_ = {packed_, panels * width, is_wide_};
    panels_ = packed_.add<std::byte>(panels * stored_panel_bytes());
    staged_ = scratch_.add<std::uint8_t>(planes() * box_rows * pitch());
    unpacked_ = scratch_.add<std::byte>(block_columns / width * unpacked_panel_bytes());
    parts_ = scratch_.add<std::int32_t>(planes() * box_rows * block_columns);
    sums_ = scratch_.add<std::int32_t>(is_wide_ ? box_rows * block_columns : 0);
    highs_ = scratch_.add<std::int32_t>(sums_.count);
  }

  std::string_view name() const noexcept { return rows_ * planes() <= 2 ? "blocks-vector" : "blocks"; }
  bool has_wide_sums() const noexcept { return is_wide_; }
  std::size_t group_columns() const noexcept { return columns_; }
  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }
  std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }
  std::size_t tasks() const noexcept { return tasks_.count(); }

  void set_rows(std::size_t rows, std::size_t threads) noexcept {
    rows_ = rows;
    tasks_.set_boxes(ceil_div(rows, box_rows), threads);
  }

  /// `packed` starts as zeros.
  void pack(const layer& source, std::byte* packed) const noexcept {
    for (std::size_t row = 0; row < row_offsets_.count; ++row) {
      row_offsets_.in(packed)[row] = static_cast<std::uint32_t>(row * pitch());
    }
    for (std::size_t step = 0; step < steps_.count; ++step) {
      steps_.in(packed)[step] = static_cast<std::uint32_t>(step * Arch::word_bytes);
    }
    const std::int64_t origin = input_.codes.min - lowest_byte * (planes() > 1 ? 257 : 1);
    for (std::size_t column = 0; column < columns_; ++column) {
      initial_.pack(column, source.initial_sum(column, origin), packed);
      pack_column(source.blocks, column, panels_.in(packed) + column / width * stored_panel_bytes());
    }
  }

  void run(std::size_t index, const task_memory& memory, const sum_consumer& consumer) const noexcept {
    const task_split::task task = tasks_.at(index);
    const std::size_t first_row = task.box * box_rows;
    const std::size_t rows = std::min(box_rows, rows_ - first_row);
    stage(memory.x + first_row * depth_ * planes(), rows, staged_.in(memory.scratch));
    for (std::size_t column = task.first_column; column < task.end_column; column += block_columns) {
      consumer.store(multiply({first_row, rows, column, std::min(block_columns, task.end_column - column)}, memory));
    }
    consumer.finish({first_row, rows, task.first_column, task.end_column - task.first_column});
  }

 private:
  using form = scaled_runs<Arch>;
  using weight_lanes = batch<std::int8_t, Arch>;

  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t box_rows = 11 * Arch::tile_rows;
  static constexpr std::size_t block_columns = 2 * width;
  static constexpr std::size_t short_run = 4;
  static constexpr std::size_t header_bytes = width * sizeof(std::uint16_t);
  static constexpr int factor_bits = 12;
  static constexpr std::int32_t lowest_byte = std::numeric_limits<typename Arch::quad_byte>::min();

  /// The header of a stored run, for one batch of columns.
  struct header {
    int32_lanes<Arch> factors;
    weight_lanes zero_points;

    REQUANT_ALWAYS_INLINE header(const std::byte* run, std::size_t first) noexcept {
      const auto words = load_int32(reinterpret_cast<const std::uint16_t*>(run) + first, Arch{});
      factors = form::factor_word(words & int32_lanes<Arch>((1 << factor_bits) - 1));
      zero_points = reinterpret<std::int8_t>((words >> factor_bits) * 0x01010101);
    }

    /// From the low half of each byte.
    REQUANT_ALWAYS_INLINE weight_lanes weights(batch<std::uint16_t, Arch> bits) const noexcept {
      return reinterpret<std::int8_t>(bits & batch<std::uint16_t, Arch>(0x0F0F)) - zero_points;
    }
  };

  /// An int16 holds 16 products of a byte and a weight within +-8, and 8 of any others.
  static constexpr std::size_t run_steps_for(const weight_blocks& blocks) noexcept {
    const auto is_central = [&](std::int32_t zero) {
      return zero - blocks.range.min <= 8 && blocks.range.max - zero <= 8;
    };
    const bool has_long_blocks = blocks.size % (2 * short_run * Arch::word_bytes) == 0;
    return has_long_blocks && std::ranges::all_of(blocks.zero_points, is_central) ? 2 * short_run : short_run;
  }

  constexpr std::size_t planes() const noexcept { return input_.element_bytes(); }
  constexpr std::size_t pitch() const noexcept { return runs_ * run_steps_ * Arch::word_bytes; }
  constexpr std::size_t stored_run_bytes() const noexcept { return header_bytes + run_steps_ * sizeof(weight_lanes); }
  constexpr std::size_t stored_panel_bytes() const noexcept { return runs_ * stored_run_bytes(); }

  constexpr std::size_t unpacked_panel_bytes() const noexcept {
    return runs_ * (2 * run_steps_ * sizeof(weight_lanes) + form::factor_bytes);
  }

  void pack_column(const weight_blocks& blocks, std::size_t column, std::byte* panel) const noexcept {
    const std::size_t run_terms = run_steps_ * Arch::word_bytes;
    const std::size_t place = column % width;
    for (std::size_t run = 0; run < runs_; ++run, panel += stored_run_bytes()) {
      const std::size_t block = column * ceil_div(depth_, blocks.size) + run * run_terms / blocks.size;
      const std::int64_t zero = blocks.zero_points[block] - blocks.range.min;
      reinterpret_cast<std::uint16_t*>(panel)[place] =
          static_cast<std::uint16_t>(blocks.factors[block] | zero << factor_bits);
      std::byte* words = panel + header_bytes + place % lanes<Arch> * Arch::word_bytes;
      for (std::size_t i = 0, term = run * run_terms; i < run_terms; ++i, ++term) {
        const std::int64_t nibble = term < depth_ ? blocks.codes[column * depth_ + term] - blocks.range.min : zero;
        words[i / Arch::word_bytes * sizeof(weight_lanes) + i % Arch::word_bytes] |=
            static_cast<std::byte>(nibble << (place / lanes<Arch> * 4));
      }
    }
  }

  /// The low bytes of all rows, and then the high ones. The compiler vectorises it.
  void stage(const std::byte* x, std::size_t rows, std::uint8_t* staged) const noexcept {
    const std::size_t depth = depth_;
    const auto lowest = static_cast<std::uint16_t>(input_.codes.min);
    for (std::size_t row = 0; row < rows; ++row, x += depth * planes()) {
      std::uint8_t* __restrict low = staged + row * pitch();
      if (planes() == 1) {
        stager<Arch>::to_bytes(input_).convert(x, reinterpret_cast<std::byte*>(low), depth);
        continue;
      }
      std::uint8_t* __restrict high = staged + (rows + row) * pitch();
      for (std::size_t i = 0; i < depth; ++i) {
        const auto raised = static_cast<std::uint16_t>(reinterpret_cast<const std::uint16_t*>(x)[i] - lowest);
        low[i] = static_cast<std::uint8_t>(raised + lowest_byte);
        high[i] = static_cast<std::uint8_t>((raised >> 8) + lowest_byte);
      }
    }
  }

  sum_block multiply(const output_region& region, const task_memory& memory) const noexcept {
    const std::int32_t* initial = initial_.lows(memory.packed) + region.first_column;
    const std::size_t columns = round_up(region.columns, width);
    const tile_job job{.left = reinterpret_cast<const std::byte*>(staged_.in(memory.scratch)),
                       .rows = row_offsets_.all(memory.packed).first(planes() * region.rows),
                       .steps = steps_.all(memory.packed),
                       .right = panels_.in(memory.packed) + region.first_column / width * stored_panel_bytes(),
                       .columns = columns,
                       .initial = is_wide_ ? nullptr : initial,
                       .sums = parts_.in(memory.scratch),
                       .stride = columns,
                       .run_length = run_steps_};
    if (job.rows.size() > 2) {
      multiply_unpacked(job, unpacked_.in(memory.scratch));
    } else {
      job.rows.size() == 1 ? multiply_streamed<1>(job) : multiply_streamed<2>(job);
    }
    if (!is_wide_) return {region, job.sums, columns};

    const wide_block<Arch> totals{sums_.in(memory.scratch), highs_.in(memory.scratch)};
    const std::size_t count = region.rows * columns;
    totals.start(initial, initial_.highs(memory.packed) + region.first_column, region.rows, columns);
    bool fits = totals.add(job.sums, 0, count);
    if (planes() > 1) fits = totals.add(job.sums + count, 8, count);
    return {region, totals.sums, columns, fits ? nullptr : totals.highs};
  }

  REQUANT_FLATTEN void multiply_unpacked(tile_job job, std::byte* unpacked) const noexcept {
    const std::size_t run_steps = run_steps_;
    const std::byte* stored = job.right;
    auto* target = reinterpret_cast<std::int8_t*>(unpacked);
    for (std::size_t runs = job.columns / width * runs_; runs > 0; --runs) {
      const header first(stored, 0);
      const header second(stored, lanes<Arch>);
      stored += header_bytes;
      for (std::size_t step = 0; step < run_steps; ++step, stored += weight_lanes::size) {
        const auto bits = load_bytes<std::uint16_t, Arch>(stored);
        first.weights(bits).store_unaligned(target);
        second.weights(bits >> 4).store_unaligned(target + weight_lanes::size);
        target += 2 * weight_lanes::size;
      }
      reinterpret<std::int8_t>(first.factors).store_unaligned(target);
      reinterpret<std::int8_t>(second.factors).store_unaligned(target + weight_lanes::size);
      target += form::factor_bytes;
    }
    job.upcoming = stored;
    job.upcoming_row_bytes = ceil_div(static_cast<std::size_t>(stored - job.right), job.rows.size());
    job.right = unpacked;
    job.right_panel_bytes = unpacked_panel_bytes();
    multiply_tiles<form, Arch>(job);
  }

  template <std::size_t Rows>
  REQUANT_NOINLINE REQUANT_FLATTEN void multiply_streamed(const tile_job& job) const noexcept {
    const std::byte* stored = job.right;
    for (std::size_t column = 0; column < job.columns; column += width) {
      int32_lanes<Arch> sums[Rows][2];
      for (auto& row : sums) {
        row[0] = initial_batch<Arch>(job, column);
        row[1] = initial_batch<Arch>(job, column + lanes<Arch>);
      }
      for (std::size_t run = 0; run < runs_; ++run, stored += stored_run_bytes()) {
        add_stored_run(sums, job.left + run * run_steps_ * Arch::word_bytes, stored);
      }
      for (std::size_t row = 0; row < Rows; ++row) {
        sums[row][0].store_unaligned(job.sums + row * job.stride + column);
        sums[row][1].store_unaligned(job.sums + row * job.stride + column + lanes<Arch>);
      }
    }
  }

  template <std::size_t Rows>
  REQUANT_ALWAYS_INLINE void add_stored_run(int32_lanes<Arch> (&sums)[Rows][2], const std::byte* left,
                                            const std::byte* stored) const noexcept {
    constexpr std::size_t lookahead = 2048;
    const header first(stored, 0);
    const header second(stored, lanes<Arch>);
    run_lanes<Arch> run[Rows][2];
    for (auto& row : run) {
      row[0] = row[1] = run_lanes<Arch>(0);
    }
    prefetch(reinterpret_cast<std::uintptr_t>(stored) + lookahead);
    stored += header_bytes;
    for (std::size_t done = 0; done < run_steps_; done += short_run) {
      REQUANT_UNROLL(4)
      for (std::size_t step = 0; step < short_run; ++step, stored += weight_lanes::size, left += Arch::word_bytes) {
        if (step * weight_lanes::size % cache_line == 0) prefetch(reinterpret_cast<std::uintptr_t>(stored) + lookahead);
        const auto bits = load_bytes<std::uint16_t, Arch>(stored);
        const weight_lanes weights[2]{first.weights(bits), second.weights(bits >> 4)};
        REQUANT_UNROLL(2)
        for (std::size_t row = 0; row < Rows; ++row) {
          const auto word = form::left(left + row * pitch(), 0);
          add_in_place(run[row][0], run[row][1], form::product(word, weights[0]), form::product(word, weights[1]));
        }
      }
    }
    REQUANT_UNROLL(2)
    for (std::size_t row = 0; row < Rows; ++row) {
      sums[row][0] += form::widened(run[row][0], first.factors);
      sums[row][1] += form::widened(run[row][1], second.factors);
    }
  }

  input_format input_;
  std::size_t rows_;
  std::size_t depth_;
  std::size_t columns_;
  std::size_t run_steps_;
  std::size_t runs_;
  bool is_wide_;
  task_split tasks_;

  memory_layout packed_;
  section<std::uint32_t> row_offsets_;
  section<std::uint32_t> steps_;
  initial_sums initial_;
  section<std::byte> panels_;

  memory_layout scratch_;
  section<std::uint8_t> staged_;
  section<std::byte> unpacked_;
  section<std::int32_t> parts_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
