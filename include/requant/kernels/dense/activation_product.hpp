// The product of two matrices that are both known only at run time, as attention has.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include <requant/kernels/dense/extremes.hpp>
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
  constexpr std::size_t scratch_bytes() const noexcept { return 2 * operands_.columns * sizeof(std::int32_t); }

  void run(const product_task& task, function_ref<void(const sum_block&)> store) const noexcept {
    const auto [rows, depth, columns, a_format, b_format, is_b_transposed, a_pitch, b_pitch] = operands_;
    const integer_view a(task.a, a_format.type);
    const integer_view b(task.b, b_format.type);
    auto* sums = reinterpret_cast<std::int32_t*>(task.scratch);
    std::int32_t* highs = sums + columns;
    for (std::size_t m = 0; m < task.rows; ++m) {
      for (std::size_t n = 0; n < columns; ++n) {
        std::int64_t sum = 0;
        for (std::size_t k = 0; k < depth; ++k) {
          const std::int64_t right = b[is_b_transposed ? n * b_pitch + k : k * b_pitch + n];
          sum += (a[m * a_pitch + k] - a_format.zero_point) * (right - b_format.zero_point);
        }
        sums[n] = sum_parts::of(sum).low;
        highs[n] = sum_parts::of(sum).high;
      }
      store({{m, 1, 0, columns}, sums, columns, highs});
    }
  }

 private:
  product_operands operands_;
};

/// A task packs b into int16 panels in its scratch, and widens a block by block. Where the types alone do not keep sums
/// within int32, the numbers at hand mostly do: a row of probabilities sums to one, and b seldom fills its range.
///
/// An operand of 16 bits may not fit int16 about its zero point. It is then staged about another origin, a' = a - da
/// and b' = b - db, and the sum is a' b' + da * (sum(b') + depth * db) + db * sum(a').
template <vector_architecture Arch>
class panel_product {
 public:
  explicit constexpr panel_product(const product_operands& operands) noexcept
      : operands_(operands),
        a_stager_(stager<Arch>::to_int16(operands.a)),
        b_stager_(stager<Arch>::to_int16(operands.b)),
        pitch_(round_up(operands.depth, 8)),
        panel_elements_(pitch_ * width),
        block_rows_(std::clamp(round_up(operands.rows, width), width, most_rows)) {
    if (operands.bound() > INT32_MAX) {
      wide_ = {operands.b.relative_to(b_stager_.origin()), operands.a.relative_to(a_stager_.origin())};
    }
    const std::size_t columns = round_up(operands.columns, width);
    rows_ = scratch_.add<std::uint32_t>(block_rows_);
    steps_ = scratch_.add<std::uint32_t>(ceil_div(operands.depth, 2));
    staged_ = scratch_.add<std::int16_t>(wide_.planes() * block_rows_ * pitch_);
    panels_ = scratch_.add<std::int16_t>(columns * pitch_);
    column_terms_ = {scratch_, columns, true};
    b_reach_ = scratch_.add<std::int64_t>(1);
    row_terms_ = scratch_.add<std::int64_t>(block_rows_);
    sums_ = scratch_.add<std::int32_t>(block_rows_ * block_columns);
    highs_ = scratch_.add<std::int32_t>(wide_.is_needed() ? sums_.count : 0);
    parts_ = scratch_.add<std::int32_t>(highs_.count);
  }

  constexpr bool has_wide_sums() const noexcept { return wide_.is_needed(); }
  constexpr std::size_t scratch_bytes() const noexcept { return scratch_.bytes(); }

  void run(const product_task& task, function_ref<void(const sum_block&)> store) const noexcept {
    std::byte* scratch = task.scratch;
    if (!task.has_same_b) pack(task.b, scratch);
    const std::size_t row_bytes = operands_.a_pitch * a_stager_.source_bytes();
    for (std::size_t row = 0; row < task.rows; row += block_rows_) {
      const std::size_t rows = std::min(block_rows_, task.rows - row);
      stage_rows(a_stager_, task.a + row * row_bytes, operands_.a_pitch, rows, scratch);
      const bool fits = measure_rows(rows, scratch);
      if (!fits && wide_.planes() > 1) cut_rows(rows, scratch);
      for (std::size_t column = 0; column < operands_.columns; column += block_columns) {
        const output_region region{row, rows, column, std::min(block_columns, operands_.columns - column)};
        store(fits ? multiply(region, scratch) : multiply_wide(region, scratch));
      }
    }
  }

 private:
  using words = batch<std::int16_t, Arch>;

  static constexpr std::size_t width = panel_columns<Arch>;
  static constexpr std::size_t most_rows = 8 * Arch::tile_rows;
  static constexpr std::size_t block_columns = 64;
  static constexpr tile_function tiles = &multiply_tiles<int16_pairs<std::int16_t, Arch>, Arch>;
  static_assert(most_rows >= width, "a panel of b is staged where a block of a is");

  /// So many int16 numbers sum to an int32.
  static constexpr std::size_t most_terms = 1 << 15;

  constexpr std::int64_t a_offset() const noexcept { return a_stager_.origin() - operands_.a.zero_point; }
  constexpr std::int64_t b_offset() const noexcept { return b_stager_.origin() - operands_.b.zero_point; }

  /// Rows of `depth` elements, to int16 rows `pitch_` apart. A last odd element is paired with zero.
  void stage_rows(const stager<Arch>& staging, const std::byte* source, std::size_t source_pitch, std::size_t rows,
                  std::byte* scratch) const noexcept {
    const std::size_t depth = operands_.depth;
    std::int16_t* staged = staged_.in(scratch);
    if (depth == pitch_ && depth == source_pitch) {
      return staging.convert(source, reinterpret_cast<std::byte*>(staged), rows * depth);
    }
    for (std::size_t row = 0; row < rows; ++row, staged += pitch_) {
      staging.convert(source + row * source_pitch * staging.source_bytes(), reinterpret_cast<std::byte*>(staged),
                      depth);
      staged[depth] = 0;
    }
  }

  void pack(const std::byte* b, std::byte* scratch) const noexcept {
    for (std::size_t row = 0; row < block_rows_; ++row) {
      rows_.in(scratch)[row] = static_cast<std::uint32_t>(row * pitch_ * sizeof(std::int16_t));
    }
    for (std::size_t step = 0; step < steps_.count; ++step) {
      steps_.in(scratch)[step] = static_cast<std::uint32_t>(step * Arch::word_bytes);
    }
    operands_.is_b_transposed ? pack_by_transposing(b, scratch) : pack_by_interleaving(b, scratch);
    if (a_offset() != 0 || wide_.is_needed()) find_column_terms(scratch);
    if (wide_.is_needed()) *b_reach_.in(scratch) = reach_of_b(scratch);
  }

  /// The largest magnitude in the packed b, about its zero point. A batch of words holds half a panel's step.
  REQUANT_FLATTEN std::int64_t reach_of_b(const std::byte* scratch) const noexcept {
    std::int64_t reach = 0;
    for (std::size_t column = 0; column < operands_.columns; column += lanes<Arch>) {
      const std::int16_t* pairs = panels_.in(scratch) + column / width * panel_elements_ + 2 * (column % width);
      extremes<Arch> found;
      for (std::size_t step = 0; step < steps_.count; ++step) {
        found.add(words::load_unaligned(pairs + step * 2 * width));
      }
      const code_range staged = found.range(2 * std::min(lanes<Arch>, operands_.columns - column));
      reach = std::max(reach, magnitude({staged.min + b_offset(), staged.max + b_offset()}));
    }
    return reach;
  }

  void pack_by_transposing(const std::byte* b, std::byte* scratch) const noexcept {
    const std::size_t pitch = pitch_;
    for (std::size_t column = 0; column < operands_.columns; column += lanes<Arch>) {
      stage_rows(b_stager_, b + column * operands_.b_pitch * b_stager_.source_bytes(), operands_.b_pitch,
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
    constexpr std::size_t step_bytes = width * Arch::word_bytes;
    const std::size_t row_bytes = operands_.b_pitch * b_stager_.source_bytes();
    const std::size_t pairs = operands_.depth / 2;
    for (std::size_t column = 0; column < operands_.columns; column += width) {
      const std::size_t count = std::min(width, operands_.columns - column);
      const std::byte* source = b + column * b_stager_.source_bytes();
      auto* target = reinterpret_cast<std::byte*>(panels_.in(scratch) + column / width * panel_elements_);
      if (pairs > 0)
        b_stager_.interleave(source, source + row_bytes, target, count, {pairs, 2 * row_bytes, step_bytes});
      if (operands_.depth % 2 == 0) continue;
      const std::byte* last = source + 2 * pairs * row_bytes;  // its twin meets a zero of a
      b_stager_.interleave(last, last, target + pairs * step_bytes, count, {});
    }
  }

  /// da * (sum(b') + depth * db). The sums are the product of a row of ones.
  void find_column_terms(std::byte* scratch) const noexcept {
    std::fill_n(staged_.in(scratch), operands_.depth, 1);
    staged_.in(scratch)[operands_.depth] = 0;
    for (std::size_t column = 0; column < operands_.columns; column += block_columns) {
      const tile_job whole = job_for({0, 1, column, std::min(block_columns, operands_.columns - column)}, scratch);
      std::array<std::int64_t, block_columns> totals{};
      for (std::size_t first = 0; a_offset() != 0 && first < steps_.count; first += most_terms / 2) {
        tile_job job = whole;
        job.steps = whole.steps.subspan(first, std::min(most_terms / 2, steps_.count - first));
        job.right += first * width * Arch::word_bytes;
        tiles(job);
        std::transform(job.sums, job.sums + job.columns, totals.begin(), totals.begin(), std::plus<std::int64_t>{});
      }
      const std::int64_t shared = static_cast<std::int64_t>(operands_.depth) * b_offset();
      for (std::size_t i = 0; i < whole.columns; ++i) {
        column_terms_.pack(column + i, a_offset() * (totals[i] + shared), scratch);
      }
    }
  }

  /// The sum of max(number, least) over a staged row.
  REQUANT_FLATTEN std::int64_t sum_of_row(const std::int16_t* row, std::int16_t least) const noexcept {
    const std::size_t whole = operands_.depth - operands_.depth % words::size;
    std::int64_t total = 0;
    for (std::size_t first = 0; first < whole; first += most_terms) {
      int32_lanes<Arch> sums(0);
      for (std::size_t i = first, end = std::min(whole, first + most_terms); i < end; i += words::size) {
        sums += Arch::dot_pairs(xsimd::max(words::load_unaligned(row + i), words(least)), words(1));
      }
      total += sum_lanes(sums);
    }
    for (std::size_t i = whole; i < operands_.depth; ++i) {
      total += std::max(row[i], least);
    }
    return total;
  }

  /// Finds db * sum(a') for each staged row. True if their sums are sure to fit int32.
  bool measure_rows(std::size_t rows, std::byte* scratch) const noexcept {
    if (b_offset() == 0 && !wide_.is_needed()) return true;
    const auto zero = static_cast<std::int16_t>(-a_offset());
    const bool is_never_negative = operands_.a.zero_point == operands_.a.codes.min;
    std::int64_t heaviest = 0;
    for (std::size_t row = 0; row < rows; ++row) {
      const std::int16_t* a = staged_.in(scratch) + row * pitch_;
      const std::int64_t sum = sum_of_row(a, INT16_MIN);
      row_terms_.in(scratch)[row] = b_offset() * sum;
      if (!wide_.is_needed()) continue;
      // |a - zero| = 2 max(a, zero) - a - zero
      const std::int64_t raised = is_never_negative ? sum : sum_of_row(a, zero);
      heaviest = std::max(heaviest, 2 * raised - sum - static_cast<std::int64_t>(operands_.depth) * zero);
    }
    return !wide_.is_needed() || heaviest * *b_reach_.in(scratch) <= INT32_MAX;
  }

  void cut_rows(std::size_t rows, std::byte* scratch) const noexcept {
    const wide_summation wide = wide_;
    std::int16_t* __restrict low = staged_.in(scratch);
    std::int16_t* __restrict high = low + block_rows_ * pitch_;
    for (std::size_t i = 0, count = rows * pitch_; i < count; ++i) {
      high[i] = wide.part(low[i], 1);
      low[i] = wide.part(low[i], 0);
    }
  }

  /// Its columns are whole batches.
  tile_job job_for(const output_region& region, std::byte* scratch) const noexcept {
    const auto columns = round_up(region.columns, lanes<Arch>);
    return {.left = reinterpret_cast<const std::byte*>(staged_.in(scratch)),
            .rows = rows_.all(scratch).first(region.rows),
            .steps = steps_.all(scratch),
            .right =
                reinterpret_cast<const std::byte*>(panels_.in(scratch) + region.first_column / width * panel_elements_),
            .right_panel_bytes = panel_elements_ * sizeof(std::int16_t),
            .columns = columns,
            .sums = sums_.in(scratch),
            .stride = columns};
  }

  /// All terms are taken modulo 2^32.
  REQUANT_FLATTEN sum_block multiply(const output_region& region, std::byte* scratch) const noexcept {
    tile_job job = job_for(region, scratch);
    if (a_offset() != 0) job.initial = column_terms_.lows(scratch) + region.first_column;
    tiles(job);
    for (std::size_t row = 0; b_offset() != 0 && row < region.rows; ++row) {
      const int32_lanes<Arch> term(sum_parts::of(row_terms_.in(scratch)[row]).low);
      for (std::int32_t *sums = job.sums + row * job.stride, *end = sums + job.columns; sums != end;
           sums += lanes<Arch>) {
        (load_int32(sums, Arch{}) + term).store_unaligned(sums);
      }
    }
    return {region, job.sums, job.stride};
  }

  REQUANT_FLATTEN sum_block multiply_wide(const output_region& region, std::byte* scratch) const noexcept {
    tile_job job = job_for(region, scratch);
    const wide_block<Arch> totals{job.sums, highs_.in(scratch)};
    const std::int32_t* column_lows = column_terms_.lows(scratch) + region.first_column;
    const std::int32_t* column_highs = column_terms_.highs(scratch) + region.first_column;
    for (std::size_t row = 0; row < region.rows; ++row) {
      const sum_parts term = sum_parts::of(row_terms_.in(scratch)[row]);
      for (std::size_t column = 0; column < job.columns; column += lanes<Arch>) {
        const auto low = load_int32(column_lows + column, Arch{});
        const auto carry = ((low & int32_lanes<Arch>(0xFFFF)) + (term.low & 0xFFFF)) >> 16;
        (low + term.low).store_unaligned(totals.sums + row * job.stride + column);
        (load_int32(column_highs + column, Arch{}) + term.high + carry)
            .store_unaligned(totals.highs + row * job.stride + column);
      }
    }
    job.sums = parts_.in(scratch);
    const wide_job parts{block_rows_ * pitch_ * sizeof(std::int16_t), 0, width * Arch::word_bytes, wide_.run_steps()};
    const bool fits = wide_.multiply(tiles, job, parts, totals);
    return {region, totals.sums, job.stride, fits ? nullptr : totals.highs};
  }

  product_operands operands_;
  stager<Arch> a_stager_;
  stager<Arch> b_stager_;
  wide_summation wide_;
  std::size_t pitch_;
  std::size_t panel_elements_;
  std::size_t block_rows_;

  memory_layout scratch_;
  section<std::uint32_t> rows_;
  section<std::uint32_t> steps_;
  section<std::int16_t> staged_;
  section<std::int16_t> panels_;
  initial_sums column_terms_;
  section<std::int64_t> b_reach_;
  section<std::int64_t> row_terms_;
  section<std::int32_t> sums_;
  section<std::int32_t> highs_;
  section<std::int32_t> parts_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
