// Turns blocks of sums into codes: a multiplier for each channel, the zero point, and a clamp.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>

#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/kernels/dense/quick_strip.hpp>
#include <requant/quant/rounding.hpp>
#include <requant/quant/vector_rescaler.hpp>
#include <requant/quant/wide_rescaler.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// `scales` are those of the columns of `area`.
template <class Code>
void store_singly(const strips<Code>& area, const multiplier* scales, const output_format format) noexcept {
  const sum_block block{{}, area.sums, area.sum_stride, area.highs};
  for (std::size_t row = 0; row < area.rows; ++row) {
    for (std::size_t column = 0; column < area.columns; ++column) {
      const std::int32_t value = rescale(block.at(row, column), scales[column], format.rounds);
      area.codes[row * area.code_stride + column] = format.encoding.encode<Code>(value);
    }
  }
}

/// The last step for one row of a strip, of which only some columns may be wanted. `Code` is unsigned: it counts codes
/// from the lowest, saturates that, and adds the lowest modulo `Code`'s range.
template <class Code, class Arch>
class strip_writer {
 public:
  using lanes = int32_lanes<Arch>;

  strip_writer(const output_codes& encoding, std::size_t columns) noexcept
      : zero_point_(static_cast<std::int32_t>(encoding.zero_point - encoding.codes.min)),
        highest_(static_cast<Code>(encoding.codes.max - encoding.codes.min)),
        lowest_(static_cast<Code>(encoding.codes.min)),
        columns_(columns) {}

  REQUANT_ALWAYS_INLINE void operator()(lanes left, lanes right, Code* target) const noexcept {
    left += zero_point_;
    right += zero_point_;
    codes narrowed;
    if constexpr (sizeof(Code) == 1) {
      narrowed = narrow<Code>(left, right, left, right);
    } else {
      narrowed = narrow<Code>(left, right);
    }
    std::array<Code, codes::size> buffer;
    (xsimd::min(narrowed, highest_) + lowest_).store_unaligned(buffer.data());
    if (columns_ >= 2 * lanes::size) {
      std::memcpy(target, buffer.data(), 2 * lanes::size * sizeof(Code));
    } else if (columns_ == lanes::size) {
      std::memcpy(target, buffer.data(), lanes::size * sizeof(Code));
    } else {
      std::copy_n(buffer.data(), columns_, target);
    }
  }

 private:
  using codes = batch<Code, Arch>;

  lanes zero_point_;
  codes highest_;
  codes lowest_;
  std::size_t columns_;
};

/// The default rounding of wide sums, for two batches of columns.
template <class Arch>
class wide_strip {
 public:
  using lanes = int32_lanes<Arch>;
  static constexpr std::size_t columns = 2 * lanes::size;

  constexpr wide_strip(std::span<const multiplier, columns> scales, const output_format& format) noexcept
      : has_vectors_(format.rounds == rounding::ties_up && std::ranges::all_of(scales, wide_rescaler<Arch>::takes)) {
    for (std::size_t i = 0; i < columns; ++i) {
      scales_[i] = scales[i];
      if (has_vectors_) halves_[i / lanes::size].set(i % lanes::size, scales[i]);
    }
  }

  /// The first strip of `area`.
  template <class Code>
  REQUANT_NOINLINE void store(strips<Code> area, const output_format& format) const noexcept {
    area.columns = std::min(area.columns, columns);
    if (!has_vectors_) return store_singly(area, scales_.data(), format);
    const strip_writer<Code, Arch> write(format.encoding, area.columns);
    for (std::size_t row = 0; row < area.rows; ++row) {
      const std::int32_t* sums = area.sums + row * area.sum_stride;
      const std::int32_t* highs = area.highs + row * area.sum_stride;
      Code* codes = area.codes + row * area.code_stride;
      lanes doubts(0);
      const lanes left = halves_[0](load_int32(sums, Arch{}), load_int32(highs, Arch{}), doubts);
      const lanes right =
          halves_[1](load_int32(sums + lanes::size, Arch{}), load_int32(highs + lanes::size, Arch{}), doubts);
      write(left, right, codes);
      if (xsimd::any(doubts != lanes(0))) [[unlikely]] {
        store_singly<Code>({sums, highs, 0, codes, 0, 1, area.columns}, scales_.data(), format);
      }
    }
  }

 private:
  std::array<wide_rescaler<Arch>, 2> halves_{};
  std::array<multiplier, columns> scales_{};
  bool has_vectors_;
};

/// The type of the output and its rounding are picked once for each block, so no kernel is a template on them.
///
/// Vectors work down strips of two batches, whose multipliers stay in registers. Where the channels are not a whole
/// number of strips, a block of whole rows is read as fewer and longer rows that are.
template <architecture Arch>
class output_stage {
  template <rounding Mode>
  using rescaler_pair = std::array<vector_rescaler<Mode, Arch>, 2>;

 public:
  /// `group_columns` divides `channels`; no block straddles two groups.
  constexpr output_stage(const output_format& format, std::size_t channels, std::size_t group_columns,
                         bool has_wide_sums) noexcept
      : format_(format), channels_(channels), group_columns_(group_columns) {
    if constexpr (vector_architecture<Arch>) {
      constexpr std::size_t longest_period = 1024;
      const std::size_t period = std::lcm(channels, strip_columns());
      period_ = group_columns == channels && period <= longest_period ? period : group_columns;
      group_strips_ = ceil_div(period_, strip_columns());
      const std::size_t count = channels / group_columns * group_strips_;
      quick_strips_ = packed_.add<quick_strip<Arch>>(format.rounds == rounding::ties_up ? count : 0);
      wide_strips_ = packed_.add<wide_strip<Arch>>(has_wide_sums ? count : 0);
      rescalers_ = packed_.add<std::byte>(count * 2 * rescaler_bytes());
    } else {
      scales_ = packed_.add<multiplier>(channels);
    }
  }

  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }

  /// `scales` holds one multiplier, or one for each channel.
  void pack(std::span<const multiplier> scales, std::byte* packed) const noexcept {
    const auto scale_of = [&](std::size_t channel) { return scales[scales.size() == 1 ? 0 : channel]; };
    for (std::size_t channel = 0; channel < scales_.count; ++channel) {
      std::construct_at(scales_.in(packed) + channel, scale_of(channel));
    }
    if constexpr (vector_architecture<Arch>) {
      for (std::size_t index = 0; index < rescalers_.count / (2 * rescaler_bytes()); ++index) {
        std::array<multiplier, strip_columns()> strip;
        for (std::size_t i = 0; i < strip.size(); ++i) {
          const std::size_t column = index % group_strips_ * strip.size() + i;
          strip[i] = scale_of(index / group_strips_ * group_columns_ + column % group_columns_);
        }
        if (quick_strips_.count > 0) std::construct_at(quick_strips_.in(packed) + index, strip, format_);
        if (wide_strips_.count > 0) std::construct_at(wide_strips_.in(packed) + index, strip, format_);
        visit_rounding(format_.rounds, [&]<rounding Mode>(rounding_constant<Mode>) {
          const rescaler_pair<Mode> pair{vector_rescaler<Mode, Arch>(std::span(strip).first(strip.size() / 2)),
                                         vector_rescaler<Mode, Arch>(std::span(strip).last(strip.size() / 2))};
          std::memcpy(rescalers_.in(packed) + index * sizeof(pair), &pair, sizeof(pair));
        });
      }
    }
  }

  /// `y` is the whole output, whose rows are `channels` apart.
  void store(const sum_block& block, const std::byte* packed, std::byte* y) const noexcept {
    if (format_.element_bytes == 1) {
      store_as(block, packed, reinterpret_cast<std::uint8_t*>(y));
    } else {
      store_as(block, packed, reinterpret_cast<std::uint16_t*>(y));
    }
  }

 private:
  static constexpr std::size_t strip_columns() noexcept { return 2 * int32_lanes<Arch>::size; }

  constexpr std::size_t rescaler_bytes() const noexcept {
    return visit_rounding(format_.rounds,
                          []<rounding Mode>(rounding_constant<Mode>) { return sizeof(vector_rescaler<Mode, Arch>); });
  }

  template <class Code>
  void store_as(const sum_block& block, const std::byte* packed, Code* y) const noexcept {
    const output_region& region = block.region;
    const strips<Code> area{
        block.sums, block.highs, block.stride,  y + region.first_row * channels_ + region.first_column,
        channels_,  region.rows, region.columns};
    if constexpr (vector_architecture<Arch>) {
      store_batches(area, region.first_column, packed);
    } else {
      store_singly(area, scales_.in(packed) + region.first_column, format_);
    }
  }

  template <class Code>
  void store_batches(strips<Code> area, std::size_t first_column, const std::byte* packed) const noexcept {
    if (period_ > channels_ && area.columns == channels_ && area.sum_stride == channels_) {
      const std::size_t count = area.rows * channels_;
      area.columns = area.sum_stride = area.code_stride = period_;
      area.rows = count / period_;
      store_strips(area, packed, 0);
      area.advance(area.rows * period_);
      area.rows = 1;
      area.columns = count % period_;
      return store_strips(area, packed, 0);
    }
    std::size_t strip = first_column / strip_columns();
    if (group_columns_ < channels_) {
      strip = first_column / group_columns_ * group_strips_ + first_column % group_columns_ / strip_columns();
    }
    store_strips(area, packed, strip);
  }

  template <class Code>
  void store_strips(strips<Code> area, const std::byte* packed, std::size_t index) const noexcept {
    while (area.rows > 0 && area.columns > 0) {
      std::size_t done = 1;
      if (area.highs != nullptr) {
        wide_strips_.in(packed)[index].store(area, format_);
      } else if (quick_strips_.count > 0 && area.columns >= strip_columns()) {
        done = quick_strip<Arch>::store(quick_strips_.in(packed) + index, area, format_);
      } else {
        visit_rounding(format_.rounds, []<rounding Mode>(rounding_constant<Mode>) {
          return &output_stage::store_strip<Mode, Code>;
        })(area, rescalers_.in(packed), index, format_.encoding);
      }
      const std::size_t columns = std::min(done * strip_columns(), area.columns);
      area.advance(columns);
      area.columns -= columns;
      index += done;
    }
  }

  /// The general form for int32 sums: the first strip of `strip`, one row at a time.
  template <rounding Mode, class Code>
  REQUANT_FLATTEN static void store_strip(const strips<Code>& strip, const std::byte* packed, std::size_t index,
                                          const output_codes& encoding) noexcept {
    // Copies, since packed memory need not be aligned for vectors, and so that no store can seem to change them.
    std::array<std::byte, sizeof(rescaler_pair<Mode>)> stored;
    std::memcpy(stored.data(), packed + index * stored.size(), stored.size());
    const auto [rescale_left, rescale_right] = std::bit_cast<rescaler_pair<Mode>>(stored);
    const strips<Code> area = strip;
    const strip_writer<Code, Arch> write(encoding, area.columns);
    for (std::size_t row = 0; row < area.rows; ++row) {
      const std::int32_t* sums = area.sums + row * area.sum_stride;
      write(rescale_left(load_int32(sums, Arch{})), rescale_right(load_int32(sums + strip_columns() / 2, Arch{})),
            area.codes + row * area.code_stride);
    }
  }

  output_format format_;
  std::size_t channels_;
  std::size_t group_columns_;
  std::size_t period_ = 0;  ///< how many columns of each group the strips cover
  std::size_t group_strips_ = 0;
  memory_layout packed_;
  section<multiplier> scales_;  ///< without vectors
  section<quick_strip<Arch>> quick_strips_;
  section<wide_strip<Arch>> wide_strips_;
  section<std::byte> rescalers_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
