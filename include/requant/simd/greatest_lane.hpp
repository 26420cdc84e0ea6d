// greatest_lane(a): the maximum over the lanes of a batch.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <requant/core/config.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class T, class Arch>
REQUANT_ALWAYS_INLINE T greatest_lane(batch<T, Arch> a) noexcept {
  std::array<T, batch<T, Arch>::size> lanes;
  a.store_unaligned(lanes.data());
  T greatest = lanes[0];
  for (const T lane : lanes) {
    greatest = std::max(greatest, lane);
  }
  return greatest;
}

#if defined(__AVX2__)

REQUANT_ALWAYS_INLINE std::uint16_t greatest_lane(batch<std::uint16_t, xsimd::avx2> a) noexcept {
  const __m128i halves = _mm_max_epu16(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
  // There is an instruction for the minimum only, so this takes that of the complements.
  return static_cast<std::uint16_t>(~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(halves, _mm_set1_epi16(-1)))));
}

REQUANT_ALWAYS_INLINE std::uint8_t greatest_lane(batch<std::uint8_t, xsimd::avx2> a) noexcept {
  const batch<std::uint16_t, xsimd::avx2> in_high_bytes = _mm256_max_epu8(a, _mm256_slli_epi16(a, 8));
  return static_cast<std::uint8_t>(greatest_lane(in_high_bytes) >> 8);
}

#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE std::uint8_t greatest_lane(batch<std::uint8_t, xsimd::neon64> a) noexcept { return vmaxvq_u8(a); }

REQUANT_ALWAYS_INLINE std::uint16_t greatest_lane(batch<std::uint16_t, xsimd::neon64> a) noexcept {
  return vmaxvq_u16(a);
}

REQUANT_ALWAYS_INLINE std::int32_t greatest_lane(batch<std::int32_t, xsimd::neon64> a) noexcept {
  return vmaxvq_s32(a);
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
