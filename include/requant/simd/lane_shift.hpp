// shift_right_lanes(a, n): floor(a / 2^n) in each int32 lane, each with its own n in [0, 31].
#pragma once

#include <cstdint>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
REQUANT_ALWAYS_INLINE batch<std::int32_t, Arch> shift_right_lanes(batch<std::int32_t, Arch> a,
                                                                  batch<std::int32_t, Arch> counts) noexcept {
  return a >> counts;
}

#if defined(__SSE2__)
/// SSE2 has one count for all lanes, so this shifts four times and keeps a lane of each.
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> shift_right_lanes(
    batch<std::int32_t, xsimd::sse2> a, batch<std::int32_t, xsimd::sse2> counts) noexcept {
  const __m128i first_two = _mm_unpacklo_epi32(counts, _mm_setzero_si128());
  const __m128i last_two = _mm_unpackhi_epi32(counts, _mm_setzero_si128());
  const __m128i low = _mm_unpacklo_epi64(_mm_sra_epi32(a, first_two), _mm_sra_epi32(a, _mm_srli_si128(first_two, 8)));
  const __m128i high = _mm_unpackhi_epi64(_mm_sra_epi32(a, last_two), _mm_sra_epi32(a, _mm_srli_si128(last_two, 8)));
  return _mm_castps_si128(_mm_shuffle_ps(_mm_castsi128_ps(low), _mm_castsi128_ps(high), _MM_SHUFFLE(3, 0, 3, 0)));
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
