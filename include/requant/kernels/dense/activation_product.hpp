// The product of two matrices that are both known only at run time, as attention has.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/staging.hpp>
#include <requant/kernels/dense/tile_product.hpp>
#include <requant/kernels/dense/wide_sums.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// The definition. It also serves a depth of zero.
class direct_product {
 public:
  explicit constexpr direct_product(const product_operands& operands) noexcept : operands_(operands) {}

  constexpr bool has_wide_sums() const noexcept { return true; }
  constexpr std::size_t scratch_bytes() const noexcept { return operands_.columns * sizeof(std::int64_t); }

  void run(const product_task& task, function_ref<void(const sum_block&)> store) const noexcept {
    const auto [rows, depth, columns, a_format, b_format, is_b_transposed] = operands_;
    const integer_view a(task.a, a_format.type);
    const integer_view b(task.b, b_format.type);
    auto* sums = reinterpret_cast<std::int64_t*>(task.scratch);
    for (std::size_t m = 0; m < task.rows; ++m) {
      for (std::size_t n = 0; n < columns; ++n) {
        std::int64_t sum = 0;
        for (std::size_t k = 0; k < depth; ++k) {
          const std::int64_t right = b[is_b_transposed ? n * depth + k : k * columns + n];
          sum += (a[m * depth + k] - a_format.zero_point) * (right - b_format.zero_point);
        }
        sums[n] = sum;
      }
      store({{task.first_output_row + m, 1, 0, columns}, sums, columns});
    }
  }

 private:
  product_operands operands_;
};

/// Each task packs b into int16 panels in its scratch, and widens a block by block.
///
/// An operand of 16 bits may not fit int16 about its zero point. It is then staged about another origin, a' = a - da
/// and b' = b - db, and the sum is a' b' + da * sum(b') + db * sum(a') + depth * da * db.
template <vector_architecture Arch>
class panel_product {
 public:
  explicit constexpr panel_product(const product_operands& operands) noexcept
      : operands_(operands),
        a_stager_(stager<Arch>::to_int16(operands.a)),
        b_stager_(stager<Arch>::to_int16(operands.b)),
        pitch_(round_up(operands.depth, 8)),
        panel_elements_(pitch_ * width),
        plane_elements_(ceil_div(operands.columns, width) * panel_elements_) {
    if (operands.bound() > INT32_MAX || !a_stager_.pads_with_zero() || !b_stager_.pads_with_zero()) {
      wide_ = {operands.a.relative_to(a_stager_.origin()), operands.b.relative_to(b_stager_.origin())};
    }
    rows_ = scratch_.add<std::uint32_t>(block_rows);
    steps_ = scratch_.add<std::uint32_t>(ceil_div(operands.depth, 2));
    staged_ = scratch_.add<std::int16_t>(block_rows * pitch_);
    panels_ = scratch_.add<std::int16_t>(wide_.planes() * plane_elements_);
    sums_ = scratch_.add<std::int32_t>(block_rows * block_columns);
    column_terms_ = scratch_.add<std::int64_t>(wide_.is_needed() ? round_up(operands.columns, width) : 0);
    wide_sums_ = scratch_.add<std::int64_t>(wide_.is_needed() ? block_rows * block_columns : 0);
  }

  constexpr bool has_wide_sums() const noexcept { return wide_.is_needed(); }
  constexpr std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }

  void run(const product_task& task, function_ref<void(const sum_block&)> store) const noexcept {
    std::byte* scratch = task.scratch;
    for (std::size_t row = 0; row < block_rows; ++row) {
      rows_.in(scratch)[row] = static_cast<std::uint32_t>(row * pitch_ * sizeof(std::int16_t));
    }
    for (std::size_t step = 0; step < steps_.count; ++step) {
      steps_.in(scratch)[step] = static_cast<std::uint32_t>(step * Arch::word_bytes);
    }
    if (operands_.is_b_transposed) {
      pack_by_transposing(task.b, scratch);
    } else {
      pack_by_interleaving(task.b, scratch);
    }
    if (wide_.is_needed()) prepare_wide(scratch);

    for (std::size_t row = 0; row < task.rows; row += block_rows) {
      const std::size_t rows = std::min(block_rows, task.rows - row);
      stage_rows(a_stager_, task.a + row * operands_.depth * a_stager_.source_bytes(), rows, scratch);
      for (std::size_t column = 0; column < operands_.columns; column += block_columns) {
        store(multiply({task.first_output_row + row, rows, column, std::min(block_columns, operands_.columns - column)},
                       scratch));
      }
    }
  }

 private:
  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t block_rows = 8 * Arch::tile_rows;
  static constexpr std::size_t block_columns = 64;
  static_assert(block_rows >= width, "a panel of b is staged where a block of a is");

  /// Rows of `depth` elements, to int16 rows `pitch_` apart. A last odd element is paired with zero.
  void stage_rows(const stager<Arch>& staging, const std::byte* source, std::size_t rows,
                  std::byte* scratch) const noexcept {
    const std::size_t depth = operands_.depth;
    std::int16_t* staged = staged_.in(scratch);
    if (depth == pitch_) return staging.convert(source, reinterpret_cast<std::byte*>(staged), rows * depth);
    for (std::size_t row = 0; row < rows; ++row, staged += pitch_) {
      staging.convert(source + row * depth * staging.source_bytes(), reinterpret_cast<std::byte*>(staged), depth);
      staged[depth] = 0;
    }
  }

  void pack_by_transposing(const std::byte* b, std::byte* scratch) const noexcept {
    const std::size_t pitch = pitch_;
    for (std::size_t column = 0; column < operands_.columns; column += lanes<Arch>) {
      stage_rows(b_stager_, b + column * operands_.depth * b_stager_.source_bytes(),
                 std::min(lanes<Arch>, operands_.columns - column), scratch);
      const std::int16_t* staged = staged_.in(scratch);
      auto* target =
          reinterpret_cast<std::int32_t*>(panels_.in(scratch) + column / width * panel_elements_) + column % width;
      for (std::size_t k = 0; k < pitch; k += 8, target += 4 * width) {
        store_rows(load_columns([&](std::size_t i) { return staged + i * pitch + k; }, Arch{}), target, width);
      }
    }
  }

  void pack_by_interleaving(const std::byte* b, std::byte* scratch) const noexcept {
    const std::size_t row_bytes = operands_.columns * b_stager_.source_bytes();
    for (std::size_t column = 0; column < operands_.columns; column += width) {
      const std::size_t count = std::min(width, operands_.columns - column);
      const std::byte* source = b + column * b_stager_.source_bytes();
      std::int16_t* target = panels_.in(scratch) + column / width * panel_elements_;
      for (std::size_t k = 0; k < operands_.depth; k += 2, target += 2 * width) {
        const std::size_t next = std::min(k + 1, operands_.depth - 1);  // past the end it meets a zero of a
        b_stager_.interleave(source + k * row_bytes, source + next * row_bytes, reinterpret_cast<std::byte*>(target),
                             count);
      }
    }
  }

  /// Works out da * (sum(b') + depth * db) for each column, and cuts b into planes if need be.
  void prepare_wide(std::byte* scratch) const noexcept {
    const std::int64_t a_offset = a_stager_.origin() - operands_.a.zero_point;
    const std::int64_t b_offset = b_stager_.origin() - operands_.b.zero_point;
    std::int16_t* panels = panels_.in(scratch);
    for (std::size_t column = 0; column < operands_.columns; ++column) {
      const std::int16_t* pairs = panels + column / width * panel_elements_ + column % width * 2;
      std::int64_t total = static_cast<std::int64_t>(operands_.depth) * b_offset;
      for (std::size_t k = 0; a_offset != 0 && k < operands_.depth; ++k) {
        total += pairs[k / 2 * 2 * width + k % 2];
      }
      column_terms_.in(scratch)[column] = a_offset * total;
    }
    for (std::size_t i = 0, count = wide_.planes() > 1 ? plane_elements_ : 0; i < count; ++i) {
      panels[count + i] = wide_.part(panels[i], 1);
      panels[i] = wide_.part(panels[i], 0);
    }
  }

  sum_block multiply(const output_region& region, std::byte* scratch) const noexcept {
    constexpr tile_function tiles = &multiply_tiles<int16_pairs<std::int16_t, Arch>, Arch>;
    const std::int16_t* panels = panels_.in(scratch) + region.first_column / width * panel_elements_;
    const tile_job job{.left = reinterpret_cast<const std::byte*>(staged_.in(scratch)),
                       .rows = rows_.all(scratch).first(region.rows),
                       .steps = steps_.all(scratch),
                       .right = reinterpret_cast<const std::byte*>(panels),
                       .right_panel_bytes = panel_elements_ * sizeof(std::int16_t),
                       .columns = region.columns,
                       .sums = sums_.in(scratch),
                       .stride = region.columns};
    if (!wide_.is_needed()) {
      tiles(job);
      return {region, job.sums, job.stride};
    }

    std::int64_t* totals = wide_sums_.in(scratch);
    wide_.multiply(tiles, job, plane_elements_ * sizeof(std::int16_t), width * Arch::word_bytes,
                   column_terms_.in(scratch) + region.first_column, totals);
    const std::int64_t b_offset = b_stager_.origin() - operands_.b.zero_point;
    for (std::size_t row = 0; b_offset != 0 && row < region.rows; ++row) {
      const std::int16_t* a = staged_.in(scratch) + row * pitch_;
      const std::int64_t row_term = b_offset * std::accumulate(a, a + operands_.depth, std::int64_t{0});
      for (std::int64_t& total : std::span(totals + row * job.stride, job.columns)) {
        total += row_term;
      }
    }
    return {region, totals, job.stride};
  }

  product_operands operands_;
  stager<Arch> a_stager_;
  stager<Arch> b_stager_;
  wide_summation wide_;
  std::size_t pitch_;
  std::size_t panel_elements_;
  std::size_t plane_elements_;

  memory_layout scratch_;
  section<std::uint32_t> rows_;
  section<std::uint32_t> steps_;
  section<std::int16_t> staged_;
  section<std::int16_t> panels_;
  section<std::int32_t> sums_;
  section<std::int64_t> column_terms_;
  section<std::int64_t> wide_sums_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
