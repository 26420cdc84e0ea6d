// multiply_high(a, b): floor(a * b / 2^32) in each int32 lane.
#pragma once

#include <cstdint>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> multiply_high(batch<std::int32_t, xsimd::sse2> a,
                                                                     batch<std::int32_t, xsimd::sse2> b) noexcept {
  const __m128 even = _mm_castsi128_ps(_mm_mul_epu32(a, b));
  const __m128 odd = _mm_castsi128_ps(_mm_mul_epu32(_mm_srli_epi64(a, 32), _mm_srli_epi64(b, 32)));
  const __m128i gathered = _mm_castps_si128(_mm_shuffle_ps(even, odd, _MM_SHUFFLE(3, 1, 3, 1)));
  const batch<std::int32_t, xsimd::sse2> high = _mm_shuffle_epi32(gathered, _MM_SHUFFLE(3, 1, 2, 0));
  // The multiplication is unsigned: it reads a negative factor as 2^32 more than it is.
  return high - ((a >> 31) & b) - ((b >> 31) & a);
}
#endif

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> multiply_high(batch<std::int32_t, xsimd::avx2> a,
                                                                     batch<std::int32_t, xsimd::avx2> b) noexcept {
  constexpr int odd_lanes = _MM_SHUFFLE(3, 3, 1, 1);
  const __m256i even = _mm256_mul_epi32(a, b);
  const __m256i odd = _mm256_mul_epi32(_mm256_shuffle_epi32(a, odd_lanes), _mm256_shuffle_epi32(b, odd_lanes));
  return _mm256_blend_epi32(_mm256_shuffle_epi32(even, odd_lanes), odd, 0b1010'1010);
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::neon64> multiply_high(batch<std::int32_t, xsimd::neon64> a,
                                                                       batch<std::int32_t, xsimd::neon64> b) noexcept {
  // Half of sqdmulh would be as short, but that saturates where both factors are -2^31.
  const int64x2_t low = vmull_s32(vget_low_s32(a), vget_low_s32(b));
  return vuzp2q_s32(vreinterpretq_s32_s64(low), vreinterpretq_s32_s64(vmull_high_s32(a, b)));
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
