// From two batches of bytes to pairs of words, and from one sum a pair back to bytes.
//   pair_bytes(a, b):    four batches that hold every pair (a[i], b[i]) as two int16 lanes, in any fixed order.
//   unpair_bytes(sums):  four batches of int32 lanes in that order, saturated to uint8 and put back in the first one.
#pragma once

#include <array>
#include <cstdint>

#include <requant/simd/arch.hpp>
#include <requant/simd/resize_lanes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, xsimd::sse2>, 4> pair_bytes(
    batch<std::uint8_t, xsimd::sse2> a, batch<std::uint8_t, xsimd::sse2> b) noexcept {
  const __m128i zero = _mm_setzero_si128();
  const __m128i low = _mm_unpacklo_epi8(a, b);
  const __m128i high = _mm_unpackhi_epi8(a, b);
  return {_mm_unpacklo_epi8(low, zero), _mm_unpackhi_epi8(low, zero), _mm_unpacklo_epi8(high, zero),
          _mm_unpackhi_epi8(high, zero)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::sse2> unpair_bytes(
    const std::array<batch<std::int32_t, xsimd::sse2>, 4>& sums) noexcept {
  return _mm_packus_epi16(_mm_packs_epi32(sums[0], sums[1]), _mm_packs_epi32(sums[2], sums[3]));
}
#endif

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, xsimd::avx2>, 4> pair_bytes(
    batch<std::uint8_t, xsimd::avx2> a, batch<std::uint8_t, xsimd::avx2> b) noexcept {
  const __m256i zero = _mm256_setzero_si256();
  const __m256i low = _mm256_unpacklo_epi8(a, b);
  const __m256i high = _mm256_unpackhi_epi8(a, b);
  return {_mm256_unpacklo_epi8(low, zero), _mm256_unpackhi_epi8(low, zero), _mm256_unpacklo_epi8(high, zero),
          _mm256_unpackhi_epi8(high, zero)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::avx2> unpair_bytes(
    const std::array<batch<std::int32_t, xsimd::avx2>, 4>& sums) noexcept {
  return _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]), _mm256_packs_epi32(sums[2], sums[3]));
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, xsimd::neon64>, 4> pair_bytes(
    batch<std::uint8_t, xsimd::neon64> a, batch<std::uint8_t, xsimd::neon64> b) noexcept {
  const uint8x16_t low = vzip1q_u8(a, b);
  const uint8x16_t high = vzip2q_u8(a, b);
  return {vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(low))), vreinterpretq_s16_u16(vmovl_high_u8(low)),
          vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(high))), vreinterpretq_s16_u16(vmovl_high_u8(high))};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::neon64> unpair_bytes(
    const std::array<batch<std::int32_t, xsimd::neon64>, 4>& sums) noexcept {
  return narrow<std::uint8_t>(sums[0], sums[1], sums[2], sums[3]);
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
