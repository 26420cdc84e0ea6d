// Winograd's minimal filtering F(m, 3), scaled so that it is exact in integers.
//
// In one dimension, m outputs are output(weights(g) * input(d)) / scale, with * taken element by element. Two
// dimensions apply each transform to rows and then to columns. Sums may wrap modulo 2^32, as long as the true result is
// within `largest_sum`. Element 1 goes into every output once, so it can carry a bias.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/core/config.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

template <std::size_t Outputs>
struct winograd_transforms;

/// 16 products for 4 outputs, in place of 36. The scale is 2 in each dimension.
template <>
struct winograd_transforms<2> {
  static constexpr std::int64_t input_gain = 2 * 2;
  static constexpr std::int64_t weight_gain = 3 * 3;
  static constexpr std::uint32_t output_gain = 2 * 2;
  static constexpr std::int64_t largest_sum = (1 << 29) - 1;

  static constexpr std::array<std::int32_t, 4> weights(const std::array<std::int32_t, 3>& g) noexcept {
    return {2 * g[0], g[0] + g[1] + g[2], g[0] - g[1] + g[2], 2 * g[2]};
  }

  template <class T>
  REQUANT_ALWAYS_INLINE static std::array<T, 4> input(const std::array<T, 4>& d) noexcept {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  }

  template <class T>
  REQUANT_ALWAYS_INLINE static std::array<T, 2> output(const std::array<T, 4>& m) noexcept {
    return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
  }

  template <class Registers>
  REQUANT_ALWAYS_INLINE static xsimd::batch<std::int32_t, Registers> unscale(
      xsimd::batch<std::uint32_t, Registers> sums) noexcept {
    return reinterpret<std::int32_t>(sums) >> 2;
  }
};

/// 36 products for 16 outputs, in place of 144. The scale is 24 in each dimension. The last weight would be 24 * g[2];
/// a factor of 4 is moved from it into the output transform, so that int8 weights stay within int16.
template <>
struct winograd_transforms<4> {
  static constexpr std::int64_t input_gain = 10 * 10;
  static constexpr std::int64_t weight_gain = 12 * 12;
  static constexpr std::uint32_t output_gain = 24 * 24;
  static constexpr std::int64_t largest_sum = (1 << 25) - 1;

  static constexpr std::array<std::int32_t, 6> weights(const std::array<std::int32_t, 3>& g) noexcept {
    return {6 * g[0],
            -4 * (g[0] + g[1] + g[2]),
            -4 * (g[0] - g[1] + g[2]),
            g[0] + 2 * g[1] + 4 * g[2],
            g[0] - 2 * g[1] + 4 * g[2],
            6 * g[2]};
  }

  template <class T>
  REQUANT_ALWAYS_INLINE static std::array<T, 6> input(const std::array<T, 6>& d) noexcept {
    const T even = d[4] - d[2];
    const T odd = d[3] - d[1];
    const T far_even = d[4] - (d[2] << 2);
    const T far_odd = d[3] - (d[1] << 2);
    return {((d[0] - d[2]) << 2) + even, far_even + far_odd, far_even - far_odd,
            even + (odd + odd),          even - (odd + odd), d[5] - d[3] - (odd << 2)};
  }

  template <class T>
  REQUANT_ALWAYS_INLINE static std::array<T, 4> output(const std::array<T, 6>& m) noexcept {
    const T near_sum = m[1] + m[2];
    const T near_difference = m[1] - m[2];
    const T far_sum = m[3] + m[4];
    const T far_difference = (m[3] - m[4]) << 1;
    return {m[0] + near_sum + far_sum, near_difference + far_difference, near_sum + (far_sum << 2),
            near_difference + ((far_difference + m[5]) << 2)};
  }

  /// 24 * 24 = 9 * 64, and 9 has an inverse modulo 2^32.
  template <class Registers>
  REQUANT_ALWAYS_INLINE static xsimd::batch<std::int32_t, Registers> unscale(
      xsimd::batch<std::uint32_t, Registers> sums) noexcept {
    constexpr std::uint32_t ninth = 954'437'177;
    static_assert(9 * ninth == 1);
    return reinterpret<std::int32_t>(sums * ninth) >> 6;
  }
};

}  // namespace requant::detail::dense::inline REQUANT_TARGET
