// Softmax whose exponentials come from a table, with the bits of TensorFlow Lite's reference kernels.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include <requant/core/config.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/core/qint.hpp>
#include <requant/quant/fixed_functions.hpp>
#include <requant/quant/rounding.hpp>

namespace requant {
namespace detail {

inline constexpr std::size_t byte_softmax_entries = 256;
inline constexpr std::size_t softmax_curve_points = 513;
inline constexpr std::size_t word_softmax_entries = 2 * softmax_curve_points + 2;

/// The line through evenly spaced points that span the 16-bit numbers, at `x` or at the end that is nearest to it.
constexpr std::int64_t on_curve(std::span<const std::int32_t> points, std::int64_t x) noexcept {
  const auto place = static_cast<std::size_t>(qint<16>::codes.clamp(x) + 32768);
  const std::int64_t left = points[place / 128];
  return left + shift_right_rounded((points[place / 128 + 1] - left) * static_cast<std::int64_t>(place % 128), 7);
}

template <class In, class Out>
constexpr void byte_table_softmax(std::span<const In> x, std::span<const std::int32_t> table,
                                  std::span<Out> y) noexcept {
  using math = fixed_functions<32>;
  using limits = std::numeric_limits<Out>;
  const In largest = *std::ranges::max_element(x);
  const auto exponential = [&](In code) { return table[static_cast<std::size_t>(largest - code)]; };
  std::int64_t sum = 0;  // with 19 bits after its point
  for (const In code : x) {
    sum += shift_right_away(exponential(code), 12);
  }
  const int top_bit = magnitude_bits(sum) - 1;
  const std::int64_t leading = top_bit <= 31 ? sum << (31 - top_bit) : sum >> (top_bit - 31);
  const std::int64_t reciprocal = math::over_one_plus(leading - (std::int64_t{1} << 31));
  const int shift = top_bit + 12 - 8 * static_cast<int>(sizeof(Out));
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::int64_t share = shift_right_away(math::times(reciprocal, exponential(x[i])), shift);
    y[i] = static_cast<Out>(std::min<std::int64_t>(share + limits::min(), limits::max()));
  }
}

template <class In, class Out>
constexpr void word_table_softmax(std::span<const In> x, std::span<const std::int32_t> table,
                                  std::span<Out> y) noexcept {
  const multiplier scale{table[word_softmax_entries - 2], table[word_softmax_entries - 1]};
  const std::int64_t largest = *std::ranges::max_element(x);
  std::int64_t sum = 0;  // with 15 bits after its point
  for (std::size_t i = 0; i < x.size(); ++i) {
    y[i] = static_cast<Out>(on_curve(table, std::int64_t{rescale(x[i] - largest, scale, rounding::twice)} + 32767));
    sum += y[i];
  }
  const int top_bit = magnitude_bits(std::max<std::int64_t>(sum, 1)) - 1;
  const std::int64_t leading = top_bit <= 16 ? sum << (16 - top_bit) : shift_right_rounded(sum, top_bit - 16);
  const std::int64_t reciprocal = on_curve(table.subspan(softmax_curve_points), leading - 3 * std::int64_t{32768});
  for (Out& share : y) {
    share = static_cast<Out>(std::min<std::int64_t>(shift_right_rounded(share * reciprocal, top_bit), 32767));
  }
}

}  // namespace detail

namespace kernels {

/// Softmax of each row of `length` codes.
///
/// For 8-bit codes, table[d] is the exponential of a code that is d below its row's largest, in units of 2^-31. It has
/// 256 entries, none negative, and the first is at least 2^30. The results span all the codes of `Out`.
///
/// For 16-bit codes, the table holds 513 points of e^x on [-10, 0] and 513 of 1 / (1 + x) on [0, 1], from 0 to 32767.
/// Then come the mantissa and the shift that bring a difference of codes to units of 10 / 65535. The results are
/// signed 16-bit codes, in units of 2^-15.
template <quantized_type In, quantized_type Out>
constexpr void table_softmax(std::span<const storage_t<In>> x, std::size_t length, std::span<const std::int32_t> table,
                             std::span<storage_t<Out>> y) noexcept {
  REQUANT_ASSERT(length > 0 && x.size() == y.size() && x.size() % length == 0);
  for (std::size_t first = 0; first < x.size(); first += length) {
    if constexpr (sizeof(storage_t<In>) == 1) {
      detail::byte_table_softmax(x.subspan(first, length), table, y.subspan(first, length));
    } else {
      detail::word_table_softmax(x.subspan(first, length), table, y.subspan(first, length));
    }
  }
}

}  // namespace kernels
}  // namespace requant
