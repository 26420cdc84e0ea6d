// Between 8- or 16-bit codes and int32 lanes, keeping their order.
//   load_int32(p, Arch{}):  as many codes from p as there are int32 lanes, each widened.
//   narrow<T>(a, b):        the lanes of a, then of b, each saturated to the 16-bit type T.
//   narrow<T>(a, b, c, d):  the same for four batches and an 8-bit type.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
using int32_lanes = batch<std::int32_t, Arch>;

template <class T>
concept code_storage = std::integral<T> && sizeof(T) <= 2;

/// Lets a kernel read sums as it reads codes.
template <class Arch>
REQUANT_ALWAYS_INLINE int32_lanes<Arch> load_int32(const std::int32_t* sums, Arch) noexcept {
  return int32_lanes<Arch>::load_unaligned(sums);
}

#if defined(__SSE2__)
template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<xsimd::sse2> load_int32(const T* codes, xsimd::sse2) noexcept {
  std::int64_t bytes = 0;
  std::memcpy(&bytes, codes, 4 * sizeof(T));
  // Each code is repeated until it fills its lane, and then shifted down.
  __m128i repeated = _mm_set_epi64x(0, bytes);
  if constexpr (sizeof(T) == 1) repeated = _mm_unpacklo_epi8(repeated, repeated);
  repeated = _mm_unpacklo_epi16(repeated, repeated);
  constexpr int spare_bits = 32 - 8 * sizeof(T);
  return std::is_signed_v<T> ? _mm_srai_epi32(repeated, spare_bits) : _mm_srli_epi32(repeated, spare_bits);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::sse2> narrow(int32_lanes<xsimd::sse2> a, int32_lanes<xsimd::sse2> b) noexcept {
  static_assert(sizeof(T) == 2);
  if constexpr (std::is_signed_v<T>) {
    return _mm_packs_epi32(a, b);
  } else {
    // SSE2 packs 32-bit lanes only as signed, so the range moves down by 2^15 and back.
    const auto lowered = [](int32_lanes<xsimd::sse2> lanes) { return (lanes & ~(lanes >> 31)) - 0x8000; };
    return _mm_xor_si128(_mm_packs_epi32(lowered(a), lowered(b)), _mm_set1_epi16(-0x8000));
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::sse2> narrow(int32_lanes<xsimd::sse2> a, int32_lanes<xsimd::sse2> b,
                                                   int32_lanes<xsimd::sse2> c, int32_lanes<xsimd::sse2> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m128i low = _mm_packs_epi32(a, b);
  const __m128i high = _mm_packs_epi32(c, d);
  return std::is_signed_v<T> ? _mm_packs_epi16(low, high) : _mm_packus_epi16(low, high);
}
#endif

#if defined(__AVX2__)
template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<xsimd::avx2> load_int32(const T* codes, xsimd::avx2) noexcept {
  const auto* source = reinterpret_cast<const __m128i*>(codes);
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = _mm_loadl_epi64(source);
    return std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes);
  } else {
    const __m128i words = _mm_loadu_si128(source);
    return std::is_signed_v<T> ? _mm256_cvtepi16_epi32(words) : _mm256_cvtepu16_epi32(words);
  }
}

// AVX2 packs each half of a register by itself, so a permutation restores the order.
template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::avx2> narrow(int32_lanes<xsimd::avx2> a, int32_lanes<xsimd::avx2> b) noexcept {
  static_assert(sizeof(T) == 2);
  const __m256i packed = std::is_signed_v<T> ? _mm256_packs_epi32(a, b) : _mm256_packus_epi32(a, b);
  return _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::avx2> narrow(int32_lanes<xsimd::avx2> a, int32_lanes<xsimd::avx2> b,
                                                   int32_lanes<xsimd::avx2> c, int32_lanes<xsimd::avx2> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m256i low = _mm256_packs_epi32(a, b);
  const __m256i high = _mm256_packs_epi32(c, d);
  const __m256i packed = std::is_signed_v<T> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
#endif

#if defined(__aarch64__)
template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<xsimd::neon64> load_int32(const T* codes, xsimd::neon64) noexcept {
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, codes, 4 * sizeof(T));
  if constexpr (std::is_signed_v<T>) {
    return vmovl_s16(sizeof(T) == 1 ? vget_low_s16(vmovl_s8(vcreate_s8(bytes))) : vcreate_s16(bytes));
  } else {
    const uint16x4_t words = sizeof(T) == 1 ? vget_low_u16(vmovl_u8(vcreate_u8(bytes))) : vcreate_u16(bytes);
    return vreinterpretq_s32_u32(vmovl_u16(words));
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::neon64> narrow(int32_lanes<xsimd::neon64> a,
                                                     int32_lanes<xsimd::neon64> b) noexcept {
  static_assert(sizeof(T) == 2);
  if constexpr (std::is_signed_v<T>) {
    return vqmovn_high_s32(vqmovn_s32(a), b);
  } else {
    return vqmovun_high_s32(vqmovun_s32(a), b);
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, xsimd::neon64> narrow(int32_lanes<xsimd::neon64> a, int32_lanes<xsimd::neon64> b,
                                                     int32_lanes<xsimd::neon64> c,
                                                     int32_lanes<xsimd::neon64> d) noexcept {
  static_assert(sizeof(T) == 1);
  const int16x8_t low = narrow<std::int16_t>(a, b);
  const int16x8_t high = narrow<std::int16_t>(c, d);
  if constexpr (std::is_signed_v<T>) {
    return vqmovn_high_s16(vqmovn_s16(low), high);
  } else {
    return vqmovun_high_s16(vqmovun_s16(low), high);
  }
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
