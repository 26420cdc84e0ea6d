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
#include <type_traits>

#include <requant/kernels/code_writer.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/memory_layout.hpp>
#include <requant/quant/rounding.hpp>
#include <requant/quant/vector_rescaler.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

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

/// The usual case at its fastest: two batches of columns become bytes, rounding ties up, with ratios in [2^-22, 1/4).
/// One addition then serves the rounding and the zero point:
///   code - lowest = (high half of sum * mantissa + offset) >> shift.
template <class Arch>
class byte_strip {
 public:
  using lanes = int32_lanes<Arch>;
  static constexpr std::size_t columns = 2 * lanes::size;

  constexpr byte_strip(std::span<const multiplier, columns> scales, const output_format& format) noexcept
      : is_exact_(format.rounds == rounding::ties_up) {
    constexpr std::int32_t longest_shift = 21;  // the high half is within 2^30, and the offset must be too
    const auto zero_point = static_cast<std::int32_t>(format.encoding.zero_point - format.encoding.codes.min);
    for (std::size_t i = 0; i < columns; ++i) {
      const std::size_t column = i - i % lanes::size + product::element_in(i % lanes::size);
      const auto scale = high_half_multiplier::of(scales[column], rounding::ties_up);
      const std::int32_t shift = std::min(scale.right, longest_shift);
      is_exact_ = is_exact_ && scale.gain == 1 && shift == scale.right;
      mantissas_[column] = scale.mantissa;
      offsets_[i] = (zero_point << shift) + (1 << (shift - 1));
      shifts_[i] = shift;
    }
  }

  /// Stores whole strips of `area` up to the first that is not such a case, and returns how many.
  REQUANT_NOINLINE REQUANT_FLATTEN static std::size_t store(const byte_strip* first, const strips<std::uint8_t>& area,
                                                            code_range codes) noexcept {
    const bytes highest(static_cast<std::uint8_t>(codes.max - codes.min));
    const bytes lowest(static_cast<std::uint8_t>(codes.min));
    if (codes == quint<8>::codes) return store_all(first, area, [](bytes saturated) { return saturated; });
    return store_all(first, area, [=](bytes saturated) { return xsimd::min(saturated, highest) + lowest; });
  }

 private:
  using bytes = batch<std::uint8_t, Arch>;
  using product = unordered_multiplier<typename Arch::registers>;

  struct half {
    product times_mantissa;
    lanes offset;
    lanes shift;
    std::size_t column;

    REQUANT_ALWAYS_INLINE half(const byte_strip& strip, std::size_t first) noexcept
        : times_mantissa(&strip.mantissas_[first]),
          offset(load_int32(&strip.offsets_[first], Arch{})),
          shift(load_int32(&strip.shifts_[first], Arch{})),
          column(first) {}

    REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* row) const noexcept {
      return shift_right_lanes(times_mantissa(row + column) + offset, shift);
    }
  };

  /// Two rows at a time. A last odd row is done twice.
  REQUANT_ALWAYS_INLINE static std::size_t store_all(const byte_strip* first, const strips<std::uint8_t> area,
                                                     const auto& finish) noexcept {
    std::size_t index = 0;
    for (; index < area.columns / columns && first[index].is_exact_; ++index) {
      const half left(first[index], 0);
      const half right(first[index], lanes::size);
      const std::int32_t* sums = area.sums + index * columns;
      std::uint8_t* codes = area.codes + index * columns;
      for (const std::int32_t* end = sums + area.rows / 2 * 2 * area.sum_stride; sums != end;) {
        const std::int32_t* next = sums + area.sum_stride;
        store_halves(finish(product::to_bytes(left(sums), right(sums), left(next), right(next))), codes,
                     codes + area.code_stride);
        sums += 2 * area.sum_stride;
        codes += 2 * area.code_stride;
      }
      if (area.rows % 2 != 0) {
        store_halves(finish(product::to_bytes(left(sums), right(sums), left(sums), right(sums))), codes, codes);
      }
    }
    return index;
  }

  std::array<std::int32_t, columns> mantissas_{};
  std::array<std::int32_t, columns> offsets_{};  ///< this and the next are in the order of the products
  std::array<std::int32_t, columns> shifts_{};
  bool is_exact_;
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
      : format_(format), channels_(channels), group_columns_(group_columns), has_wide_sums_(has_wide_sums) {
    if constexpr (vector_architecture<Arch>) {
      constexpr std::size_t longest_period = 1024;
      const std::size_t period = std::lcm(channels, strip_columns());
      period_ = group_columns == channels && period <= longest_period && !has_wide_sums ? period : group_columns;
      group_strips_ = ceil_div(period_, strip_columns());
      const std::size_t count = channels / group_columns * group_strips_;
      quick_strips_ = packed_.add<std::byte>(format.element_bytes == 1 ? count * sizeof(byte_strip<Arch>) : 0);
      rescalers_ = packed_.add<std::byte>(count * 2 * rescaler_bytes());
      if (!has_wide_sums) return;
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
      for (std::size_t index = 0; index < rescalers_.count / (2 * rescaler_bytes()); ++index) {
        std::array<multiplier, strip_columns()> strip;
        for (std::size_t i = 0; i < strip.size(); ++i) {
          const std::size_t column = index % group_strips_ * strip.size() + i;
          strip[i] = scale_of(index / group_strips_ * group_columns_ + column % group_columns_);
        }
        if (format_.element_bytes == 1) {
          std::construct_at(reinterpret_cast<byte_strip<Arch>*>(quick_strips_.in(packed)) + index, strip, format_);
        }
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

  /// `Code` is unsigned. Vectors count codes from the lowest, saturate that, and add the lowest modulo `Code`'s range.
  template <class Code>
  void store_as(const sum_block& block, const std::byte* packed, Code* y) const noexcept {
    Code* corner = y + block.region.first_row * channels_ + block.region.first_column;
    if constexpr (vector_architecture<Arch>) {
      has_wide_sums_ ? store_narrowed(block, packed, corner) : store_batches(block, packed, corner);
    } else {
      has_wide_sums_ ? store_singly<std::int64_t>(block, scales_.in(packed), corner)
                     : store_singly<std::int32_t>(block, scales_.in(packed), corner);
    }
  }

  /// Sums that could need 48 bits seldom need more than 32. Each tile of them that does not goes the way of int32.
  template <class Code>
  void store_narrowed(const sum_block& block, const std::byte* packed, Code* corner) const noexcept {
    constexpr std::size_t side = 32;
    std::array<std::int32_t, side * side> narrowed{};
    const output_region& whole = block.region;
    for (std::size_t row = 0; row < whole.rows; row += side) {
      for (std::size_t column = 0; column < whole.columns; column += side) {
        const output_region tile{whole.first_row + row, std::min(side, whole.rows - row), whole.first_column + column,
                                 std::min(side, whole.columns - column)};
        const auto* sums = static_cast<const std::int64_t*>(block.sums) + row * block.stride + column;
        bool fits = true;
        for (std::size_t i = 0; i < tile.rows && fits; ++i) {
          fits = narrow_row(sums + i * block.stride, tile.columns, &narrowed[i * side]);
        }
        Code* codes = corner + row * channels_ + column;
        if (fits) {
          store_batches({tile, narrowed.data(), side}, packed, codes);
        } else {
          store_singly<std::int64_t>({tile, sums, block.stride}, scales_.in(packed), codes);
        }
      }
    }
  }

  /// False if a sum is beyond int32.
  static bool narrow_row(const std::int64_t* sums, std::size_t count, std::int32_t* narrowed) noexcept {
    std::uint64_t raised = 0;
    for (std::size_t i = 0; i < count; ++i) {
      narrowed[i] = static_cast<std::int32_t>(sums[i]);
      raised |= static_cast<std::uint64_t>(sums[i] - INT32_MIN);
    }
    return raised <= UINT32_MAX;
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
  void store_batches(const sum_block& block, const std::byte* packed, Code* corner) const noexcept {
    const auto* sums = static_cast<const std::int32_t*>(block.sums);
    const output_region& region = block.region;
    if (period_ > channels_ && region.columns == channels_ && block.stride == channels_) {
      const std::size_t count = region.rows * channels_;
      const std::size_t rest = count % period_;
      store_strips<Code>({sums, period_, corner, period_, count / period_, period_}, packed, 0);
      store_strips<Code>({sums + count - rest, 0, corner + count - rest, 0, 1, rest}, packed, 0);
      return;
    }
    std::size_t strip = region.first_column / strip_columns();
    if (group_columns_ < channels_) {
      strip =
          region.first_column / group_columns_ * group_strips_ + region.first_column % group_columns_ / strip_columns();
    }
    store_strips<Code>({sums, block.stride, corner, channels_, region.rows, region.columns}, packed, strip);
  }

  template <class Code>
  void store_strips(strips<Code> area, const std::byte* packed, std::size_t index) const noexcept {
    const auto skip = [&](std::size_t count) {
      const std::size_t columns = std::min(count * strip_columns(), area.columns);
      area.columns -= columns;
      area.sums += columns;
      area.codes += columns;
      index += count;
    };
    while (area.rows > 0 && area.columns > 0) {
      if constexpr (sizeof(Code) == 1) {
        const auto* quick = reinterpret_cast<const byte_strip<Arch>*>(quick_strips_.in(packed));
        skip(byte_strip<Arch>::store(quick + index, area, format_.encoding.codes));
        if (area.columns == 0) return;
      }
      visit_rounding(format_.rounds, []<rounding Mode>(rounding_constant<Mode>) {
        return &output_stage::store_strip<Mode, Code>;
      })(area, rescalers_.in(packed), index, format_.encoding);
      skip(1);
    }
  }

  /// The general form: the first strip of `strip`, one row at a time.
  template <rounding Mode, class Code>
  REQUANT_FLATTEN static void store_strip(const strips<Code>& strip, const std::byte* packed, std::size_t index,
                                          const output_codes& encoding) noexcept {
    using codes = batch<Code, Arch>;
    // Copies, since packed memory need not be aligned for vectors, and so that no store can seem to change them.
    std::array<std::byte, sizeof(rescaler_pair<Mode>)> stored;
    std::memcpy(stored.data(), packed + index * stored.size(), stored.size());
    const auto [rescale_left, rescale_right] = std::bit_cast<rescaler_pair<Mode>>(stored);
    const auto zero_point = static_cast<std::int32_t>(encoding.zero_point - encoding.codes.min);
    const codes highest(static_cast<Code>(encoding.codes.max - encoding.codes.min));
    const codes lowest(static_cast<Code>(encoding.codes.min));
    const strips<Code> area = strip;
    for (std::size_t row = 0; row < area.rows; ++row) {
      const std::int32_t* sums = area.sums + row * area.sum_stride;
      const auto left = rescale_left(load_int32(sums, Arch{})) + zero_point;
      const auto right = rescale_right(load_int32(sums + strip_columns() / 2, Arch{})) + zero_point;
      codes narrowed;
      if constexpr (sizeof(Code) == 1) {
        narrowed = narrow<Code>(left, right, left, right);
      } else {
        narrowed = narrow<Code>(left, right);
      }
      const codes finished = xsimd::min(narrowed, highest) + lowest;
      if (area.columns >= codes::size && codes::size == strip_columns()) {
        finished.store_unaligned(area.codes + row * area.code_stride);
        continue;
      }
      std::array<Code, codes::size> buffer;
      finished.store_unaligned(buffer.data());
      if (area.columns >= strip_columns()) {
        std::memcpy(area.codes + row * area.code_stride, buffer.data(), strip_columns() * sizeof(Code));
      } else {
        std::copy_n(buffer.data(), area.columns, area.codes + row * area.code_stride);
      }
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
  section<std::byte> quick_strips_;
  section<std::byte> rescalers_;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
