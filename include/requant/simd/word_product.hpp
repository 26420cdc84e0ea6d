// multiply_q15(a, b): a * b / 2^15 in each int16 lane, ties towards +infinity, unless both are -2^15.
#pragma once

#include <cstdint>

#include <requant/core/config.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

constexpr std::int16_t multiply_q15(std::int16_t a, std::int16_t b) noexcept {
  return static_cast<std::int16_t>((a * b + (1 << 14)) >> 15);
}

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> multiply_q15(batch<std::int16_t, xsimd::avx2> a,
                                                                    batch<std::int16_t, xsimd::avx2> b) noexcept {
  return _mm256_mulhrs_epi16(a, b);
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::neon64> multiply_q15(batch<std::int16_t, xsimd::neon64> a,
                                                                      batch<std::int16_t, xsimd::neon64> b) noexcept {
  return vqrdmulhq_s16(a, b);
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
