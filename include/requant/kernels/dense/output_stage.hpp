// Turns blocks of sums into codes: a multiplier for each channel, the zero point, and a clamp.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <type_traits>

#include <requant/kernels/code_writer.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/quant/rounding.hpp>
#include <requant/quant/vector_rescaler.hpp>

namespace requant::detail::inline REQUANT_TARGET::dense {

/// code = clamp(rescale(sum, the channel's multiplier) + zero point), stored in `element_bytes`.
struct output_format {
  std::size_t element_bytes = 1;
  output_codes encoding;
  rounding rounds = rounding::ties_up;
};

/// The type of the output and its rounding are picked once for each block, so no kernel is a template on them.
///
/// Vectors work down strips of two batches, whose multipliers stay in registers. Where the channels are not a whole
/// number of strips, a block of whole rows is read as fewer and longer rows that are.
template <architecture Arch>
class output_stage {
 public:
  /// `group_columns` divides `channels`; no block straddles two groups.
  constexpr output_stage(const output_format& format, std::size_t channels, std::size_t group_columns,
                         bool has_wide_sums) noexcept
      : format_(format), channels_(channels), group_columns_(group_columns), has_wide_sums_(has_wide_sums) {
    if constexpr (vector_architecture<Arch>) {
      if (!has_wide_sums) {
        constexpr std::size_t longest_period = 1024;
        const std::size_t period = std::lcm(channels, strip_columns());
        period_ = group_columns == channels && period <= longest_period ? period : group_columns;
        group_strips_ = ceil_div(period_, strip_columns());
        rescalers_ = packed_.add<std::byte>(channels / group_columns * group_strips_ * 2 * rescaler_bytes());
        return;
      }
    }
    scales_ = packed_.add<multiplier>(channels);
  }

  std::size_t packed_bytes() const noexcept { return packed_.bytes(); }

  /// `scales` holds one multiplier, or one for each channel.
  void pack(std::span<const multiplier> scales, std::byte* packed) const noexcept {
    const auto scale_of = [&](std::size_t channel) { return scales[scales.size() == 1 ? 0 : channel]; };
    for (std::size_t channel = 0; channel < scales_.count; ++channel) {
      std::construct_at(scales_.in(packed) + channel, scale_of(channel));
    }
    if constexpr (vector_architecture<Arch>) {
      constexpr std::size_t size = int32_lanes<Arch>::size;
      for (std::size_t index = 0; index < rescalers_.count / rescaler_bytes(); ++index) {
        const std::size_t group = index / (2 * group_strips_);
        std::array<multiplier, size> lane_scales;
        for (std::size_t lane = 0; lane < size; ++lane) {
          const std::size_t column = index % (2 * group_strips_) * size + lane;
          lane_scales[lane] = scale_of(group * group_columns_ + column % group_columns_);
        }
        visit_rounding(format_.rounds, [&]<rounding Mode>(rounding_constant<Mode>) {
          std::construct_at(reinterpret_cast<vector_rescaler<Mode, Arch>*>(rescalers_.in(packed)) + index, lane_scales);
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
  /// A rectangle of sums and the codes that they become.
  template <class Code>
  struct strips {
    const std::int32_t* sums;
    std::size_t sum_stride;
    Code* codes;
    std::size_t code_stride;
    std::size_t rows;
    std::size_t columns;
  };

  static constexpr std::size_t strip_columns() noexcept { return 2 * int32_lanes<Arch>::size; }

  constexpr std::size_t rescaler_bytes() const noexcept {
    return visit_rounding(format_.rounds,
                          []<rounding Mode>(rounding_constant<Mode>) { return sizeof(vector_rescaler<Mode, Arch>); });
  }

  /// `Code` is unsigned; signed codes have the same bits modulo its range.
  template <class Code>
  void store_as(const sum_block& block, const std::byte* packed, Code* y) const noexcept {
    Code* corner = y + block.region.first_row * channels_ + block.region.first_column;
    if (has_wide_sums_) return store_singly<std::int64_t>(block, scales_.in(packed), corner);
    if constexpr (vector_architecture<Arch>) {
      store_batches(block, rescalers_.in(packed), corner);
    } else {
      store_singly<std::int32_t>(block, scales_.in(packed), corner);
    }
  }

  template <class Sum, class Code>
  void store_singly(const sum_block& block, const multiplier* scales, Code* corner) const noexcept {
    const output_format format = format_;
    for (std::size_t row = 0; row < block.region.rows; ++row) {
      const Sum* sums = static_cast<const Sum*>(block.sums) + row * block.stride;
      for (std::size_t column = 0; column < block.region.columns; ++column) {
        const std::int32_t value = rescale(sums[column], scales[block.region.first_column + column], format.rounds);
        corner[row * channels_ + column] = format.encoding.encode<Code>(value);
      }
    }
  }

  template <class Code>
  void store_batches(const sum_block& block, const std::byte* rescalers, Code* corner) const noexcept {
    const auto* sums = static_cast<const std::int32_t*>(block.sums);
    const output_region& region = block.region;
    const auto store_strips = visit_rounding(
        format_.rounds, []<rounding Mode>(rounding_constant<Mode>) { return &output_stage::store_strips<Mode, Code>; });
    if (period_ > channels_ && region.columns == channels_ && block.stride == channels_) {
      const std::size_t count = region.rows * channels_;
      const std::size_t rest = count % period_;
      store_strips({sums, period_, corner, period_, count / period_, period_}, rescalers, 0, format_.encoding);
      store_strips({sums + count - rest, 0, corner + count - rest, 0, 1, rest}, rescalers, 0, format_.encoding);
      return;
    }
    std::size_t strip = region.first_column / strip_columns();
    if (group_columns_ < channels_) {
      strip =
          region.first_column / group_columns_ * group_strips_ + region.first_column % group_columns_ / strip_columns();
    }
    store_strips({sums, block.stride, corner, channels_, region.rows, region.columns}, rescalers, strip,
                 format_.encoding);
  }

  template <rounding Mode, class Code>
  [[gnu::flatten]] static void store_strips(const strips<Code>& area, const std::byte* packed, std::size_t first_strip,
                                            const output_codes& encoding) noexcept {
    const auto* rescalers = reinterpret_cast<const vector_rescaler<Mode, Arch>*>(packed) + 2 * first_strip;
    for (std::size_t column = 0; column < area.columns; column += strip_columns(), rescalers += 2) {
      const strips<Code> strip{area.sums + column, area.sum_stride, area.codes + column,
                               area.code_stride,   area.rows,       std::min(strip_columns(), area.columns - column)};
      const auto& left = rescalers[0];
      const auto& right = rescalers[1];
      if (Mode == rounding::ties_up && sizeof(Code) == 1 && !left.amplifies() && !right.amplifies() &&
          strip.columns == strip_columns()) {
        store_strip<true>(
            strip, encoding, [left](auto sums) { return left.high_half(sums); },
            [right](auto sums) { return right.high_half(sums); });
      } else {
        store_strip<false>(strip, encoding, left, right);
      }
    }
  }

  /// Codes are made from the lowest up, so that they saturate as unsigned, and then moved into place.
  template <bool IsWhole, class Code>
  REQUANT_ALWAYS_INLINE static void store_strip(strips<Code> strip, const output_codes& encoding, const auto& left,
                                                const auto& right) noexcept {
    using codes = batch<Code, Arch>;
    constexpr std::size_t size = int32_lanes<Arch>::size;
    constexpr std::size_t rows_at_once = codes::size / strip_columns();
    const int32_lanes<Arch> zero_point(static_cast<std::int32_t>(encoding.zero_point - encoding.codes.min));
    const codes highest(static_cast<Code>(encoding.codes.max - encoding.codes.min));
    const codes lowest(static_cast<Code>(encoding.codes.min));

    for (std::size_t row = 0; row < strip.rows; row += rows_at_once) {
      // A last odd row is done twice.
      const std::size_t next = row + 1 < strip.rows ? row + 1 : row;
      const auto values = [&](const auto& rescaler, std::size_t index, std::size_t column) {
        return rescaler(load_int32(strip.sums + index * strip.sum_stride + column, Arch{})) + zero_point;
      };
      codes narrowed;
      if constexpr (rows_at_once == 2) {
        narrowed = narrow<Code>(values(left, row, 0), values(right, row, size), values(left, next, 0),
                                values(right, next, size));
      } else {
        narrowed = narrow<Code>(values(left, row, 0), values(right, row, size));
      }
      std::array<Code, codes::size> buffer;
      (xsimd::min(narrowed, highest) + lowest).store_unaligned(buffer.data());
      const auto store_row = [&](std::size_t index, const Code* source) {
        Code* target = strip.codes + index * strip.code_stride;
        if (IsWhole || strip.columns == strip_columns()) {
          std::memcpy(target, source, strip_columns() * sizeof(Code));
        } else {
          std::memcpy(target, source, strip.columns * sizeof(Code));
        }
      };
      store_row(row, buffer.data());
      if constexpr (rows_at_once == 2) store_row(next, buffer.data() + strip_columns());
    }
  }

  output_format format_;
  std::size_t channels_;
  std::size_t group_columns_;
  bool has_wide_sums_;
  std::size_t period_ = 0;  ///< how many columns of each group the rescalers cover
  std::size_t group_strips_ = 0;
  memory_layout packed_;
  section<multiplier> scales_;
  section<std::byte> rescalers_;
};

}  // namespace requant::detail::inline REQUANT_TARGET::dense
