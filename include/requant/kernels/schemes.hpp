// Quantizing a whole array with a scheme: fitting its scales, converting it, and simulating small floats.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

#include <requant/core/small_float.hpp>
#include <requant/kernels/quantize.hpp>
#include <requant/quant/scheme.hpp>

namespace requant {
namespace detail {

template <scheme Scheme>
struct checked_scheme {
  static_assert(Scheme.bits >= 2 && Scheme.bits <= 16, "a scheme has 2 to 16 bits");
  static_assert(Scheme.scales != granularity::per_block || Scheme.block_size > 0,
                "a scheme with a scale for each block needs a block_size");
  static_assert(Scheme.scales == granularity::per_block || Scheme.block_size == 0,
                "a block_size needs granularity::per_block");

  using type = basic_qint<Scheme.bits, Scheme.is_signed>;
};

/// Calls `action(group, first, count)` for each run of an array [channels, size / channels] that shares a scale.
template <class Action>
constexpr void for_each_group(const scheme& how, std::size_t channels, std::size_t size, const Action& action) {
  REQUANT_ASSERT(channels > 0 && size % channels == 0);
  const std::size_t row = how.scales == granularity::per_tensor ? size : size / channels;
  const std::size_t block = how.scales == granularity::per_block ? static_cast<std::size_t>(how.block_size) : row;
  std::size_t group = 0;
  for (std::size_t start = 0; start < size; start += row) {
    for (std::size_t offset = 0; offset < row; offset += block) {
      action(group++, start + offset, std::min(block, row - offset));
    }
  }
}

/// The range of the finite numbers, widened to hold zero.
constexpr real_range finite_range(std::span<const float> numbers) noexcept {
  constexpr float largest = std::numeric_limits<float>::max();
  real_range range;
  for (const float number : numbers) {
    if (number < range.min && number >= -largest) range.min = number;
    if (number > range.max && number <= largest) range.max = number;
  }
  return range;
}

}  // namespace detail

/// The `qint` or `quint` of a scheme's codes. A scheme that makes no sense fails to compile here.
template <scheme Scheme>
using code_type = typename detail::checked_scheme<Scheme>::type;

/// How many scales a scheme gives an array [channels, size / channels]. A row's last block may be short.
constexpr std::size_t scale_count(const scheme& how, std::size_t channels, std::size_t size) noexcept {
  std::size_t count = 0;
  detail::for_each_group(how, channels, size, [&](std::size_t, std::size_t, std::size_t) { ++count; });
  return count;
}

namespace kernels::inline REQUANT_TARGET {

/// Fits `maps` to the finite numbers of x[channels, x.size() / channels], and converts them.
template <scheme Scheme, architecture Arch = best_arch>
void fit_and_quantize(std::span<const float> x, std::size_t channels, std::span<affine> maps,
                      std::span<storage_t<code_type<Scheme>>> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && maps.size() == scale_count(Scheme, channels, x.size()));
  detail::for_each_group(Scheme, channels, x.size(), [&](std::size_t group, std::size_t first, std::size_t count) {
    maps[group] = Scheme.fit(detail::finite_range(x.subspan(first, count)));
    quantize<code_type<Scheme>, Arch>(x.subspan(first, count), maps[group], y.subspan(first, count), Scheme.codes());
  });
}

/// The numbers that such codes stand for.
template <scheme Scheme, architecture Arch = best_arch>
void dequantize(std::span<const storage_t<code_type<Scheme>>> x, std::size_t channels, std::span<const affine> maps,
                std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && maps.size() == scale_count(Scheme, channels, x.size()));
  detail::for_each_group(Scheme, channels, x.size(), [&](std::size_t group, std::size_t first, std::size_t count) {
    dequantize<code_type<Scheme>, Arch>(x.subspan(first, count), maps[group], y.subspan(first, count));
  });
}

/// The scale at which the largest finite magnitude in `x` is the largest number of the format; 1 if all are zero.
template <small_float_type Format>
constexpr float fit_scale(std::span<const float> x) noexcept {
  const real_range range = detail::finite_range(x);
  const float largest = std::max(-range.min, range.max);
  if (largest == 0) return 1;
  return std::max(largest / static_cast<float>(Format::max()), std::numeric_limits<float>::min());
}

/// y[i] = Format(x[i] / scale) * scale, saturating: the numbers as they come back from storage. `y` may be `x`.
template <small_float_type Format>
constexpr void fake_quantize(std::span<const float> x, float scale, std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size());
  constexpr auto largest = static_cast<float>(Format::max());
  std::ranges::transform(x, y.begin(), [=](float number) {
    return static_cast<float>(Format(std::clamp(number / scale, -largest, largest))) * scale;
  });
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
