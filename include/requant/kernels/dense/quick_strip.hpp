// The output stage of the default rounding at its fastest, for int32 sums.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/dense/layer.hpp>
#include <requant/quant/vector_rescaler.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

/// A rectangle of sums and the codes that they become.
template <class Code>
struct strips {
  const std::int32_t* sums;
  const std::int32_t* highs;  ///< see `sum_block`
  std::size_t sum_stride;
  Code* codes;
  std::size_t code_stride;
  std::size_t rows;
  std::size_t columns;

  /// Moves the corner on by `count` elements.
  constexpr void advance(std::size_t count) noexcept {
    sums += count;
    codes += count;
    if (highs != nullptr) highs += count;
  }
};

/// Two batches of columns become codes, rounding ties up:
///   code - lowest code = ((high half of sum * mantissa + offset) >> shift) + zero point - lowest code.
/// In the usual case, the offset holds the zero point too. Ratios of 1/4 and more are amplified first.
template <class Arch>
class quick_strip {
 public:
  using lanes = int32_lanes<Arch>;
  static constexpr std::size_t columns = 2 * lanes::size;

  constexpr quick_strip(std::span<const multiplier, columns> scales, const output_format& format) noexcept {
    const std::int64_t zero_point = format.encoding.zero_point - format.encoding.codes.min;
    std::array<high_half_multiplier, columns> prepared{};
    for (std::size_t column = 0; column < columns; ++column) {
      const auto scale = prepared[column] = high_half_multiplier::of(scales[column], rounding::ties_up);
      // The high half is within 2^30, and the offset must be too.
      const bool has_room = (magnitude({zero_point, zero_point}) * 2 + 1) << (scale.right - 1) <= 1 << 30;
      is_usual_ = is_usual_ && scale.gain == 1 && has_room;
      mantissas_[column] = scale.mantissa;
      gains_[column] = scale.gain;
      limits_[column] = scale.limit;
    }
    const std::int64_t merged = is_usual_ ? zero_point : 0;
    for (std::size_t i = 0; i < columns; ++i) {
      shifts_[i] = prepared[i - i % lanes::size + product::element_in(i % lanes::size)].right;
      offsets_[i] = static_cast<std::int32_t>((2 * merged + 1) << (shifts_[i] - 1));
    }
  }

  /// Stores the whole strips of `area`, and returns how many. `first` is that of its first columns.
  template <class Code>
  REQUANT_NOINLINE REQUANT_FLATTEN static std::size_t store(const quick_strip* first, const strips<Code>& area,
                                                            const output_format& format) noexcept {
    using numbers = batch<Code, Arch>;
    const code_range codes = format.encoding.codes;
    const numbers highest(static_cast<Code>(codes.max - codes.min));
    const numbers lowest(static_cast<Code>(codes.min));
    // The quantizer's usual codes fill their type, so saturating is all the clamp that they need.
    if constexpr (sizeof(Code) == 1) {
      if (codes == quint<8>::codes) return store_all(first, area, format, [](numbers saturated) { return saturated; });
    } else if (codes == qint<16>::codes) {
      return store_all(first, area, format, [=](numbers saturated) { return saturated + lowest; });
    }
    return store_all(first, area, format, [=](numbers saturated) { return xsimd::min(saturated, highest) + lowest; });
  }

 private:
  using product = unordered_multiplier<typename Arch::registers>;

  template <bool IsUsual>
  struct half {
    product times_mantissa;
    lanes offset;
    lanes shift;
    lanes gain;
    lanes limit;
    lanes zero_point;
    std::size_t column;

    REQUANT_ALWAYS_INLINE half(const quick_strip& strip, std::size_t first, std::int32_t zero) noexcept
        : times_mantissa(&strip.mantissas_[first]),
          offset(load_int32(&strip.offsets_[first], Arch{})),
          shift(load_int32(&strip.shifts_[first], Arch{})),
          gain(load_int32(&strip.gains_[first], Arch{})),
          limit(load_int32(&strip.limits_[first], Arch{})),
          zero_point(zero),
          column(first) {}

    REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* row) const noexcept {
      if constexpr (IsUsual) {
        return shift_right_lanes(times_mantissa(row + column) + offset, shift);
      } else {
        const lanes amplified = xsimd::min(xsimd::max(load_int32(row + column, Arch{}), ~limit), limit) * gain;
        return shift_right_lanes(times_mantissa(amplified) + offset, shift) + zero_point;
      }
    }
  };

  template <class Code>
  REQUANT_ALWAYS_INLINE static std::size_t store_all(const quick_strip* first, strips<Code> area,
                                                     const output_format& format, const auto& finish) noexcept {
    const auto zero_point = static_cast<std::int32_t>(format.encoding.zero_point - format.encoding.codes.min);
    const std::size_t count = area.columns / columns;
    for (const quick_strip* strip = first; strip != first + count;
         ++strip, area.sums += columns, area.codes += columns) {
      if (strip->is_usual_) {
        strip->template store_rows<true>(area, zero_point, finish);
      } else {
        strip->template store_rows<false>(area, zero_point, finish);
      }
    }
    return count;
  }

  /// Bytes go two rows at a time. A last odd row is done twice.
  template <bool IsUsual, class Code>
  REQUANT_ALWAYS_INLINE void store_rows(const strips<Code>& area, std::int32_t zero_point,
                                        const auto& finish) const noexcept {
    const half<IsUsual> left(*this, 0, zero_point);
    const half<IsUsual> right(*this, lanes::size, zero_point);
    const std::int32_t* sums = area.sums;
    Code* codes = area.codes;
    if constexpr (sizeof(Code) == 2) {
      for (std::size_t rows = area.rows; rows > 0; --rows, sums += area.sum_stride, codes += area.code_stride) {
        finish(product::to_words(left(sums), right(sums))).store_unaligned(codes);
      }
    } else {
      for (std::size_t pairs = area.rows / 2; pairs > 0; --pairs) {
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
  }

  std::array<std::int32_t, columns> mantissas_{};
  std::array<std::int32_t, columns> offsets_{};  ///< this and the next are in the order of the products
  std::array<std::int32_t, columns> shifts_{};
  std::array<std::int32_t, columns> gains_{};
  std::array<std::int32_t, columns> limits_{};
  bool is_usual_ = true;
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
