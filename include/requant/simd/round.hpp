// round_to_int32(a): the integer nearest to each float lane, ties to even, for |a| < 2^31.
#pragma once

#include <cstdint>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> round_to_int32(batch<float, xsimd::sse2> a) noexcept {
  return _mm_cvtps_epi32(a);
}
#endif

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> round_to_int32(batch<float, xsimd::avx2> a) noexcept {
  return _mm256_cvtps_epi32(a);
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::neon64> round_to_int32(batch<float, xsimd::neon64> a) noexcept {
  return vcvtnq_s32_f32(a);
}
#endif

/// The same for any number but NaN, saturating at +-2^29, which leaves room to add a zero point.
template <class Arch>
REQUANT_ALWAYS_INLINE batch<std::int32_t, Arch> round_saturated(batch<float, Arch> a) noexcept {
  const batch<float, Arch> limit(0x1p29F);
  return round_to_int32(xsimd::min(xsimd::max(a, -limit), limit));
}

}  // namespace requant::detail::inline REQUANT_TARGET
