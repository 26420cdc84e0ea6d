// Included ahead of a file that is compiled for x86-64-v3, this selects the sets of AVX-512 and of VNNI, and has SIMDe
// stand in for their instructions, in xsimd too. A use of one that has no stand-in fails to compile.
#pragma once

// These must see the compiler's real flags.
#include <immintrin.h>
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <cstddef>
#include <cstdint>

// What SIMDe 0.7.4 lacks, on the compiler's own vectors.
namespace requant::test::emulated {

template <class T, std::size_t Bytes = 64>
using vector [[gnu::vector_size(Bytes)]] = T;

template <class From, class To, class Register>
auto convert(Register a) {
  return __builtin_convertvector(reinterpret_cast<vector<From, sizeof(a)>>(a), vector<To>);
}

template <class From, class To>
__m512i widen(auto a) {
  return reinterpret_cast<__m512i>(convert<From, To>(a));
}

inline __m512i round_to_int32(__m512 a) {
  const __m256i low = _mm256_cvtps_epi32(_mm512_castps512_ps256(a));
  const __m256i high = _mm256_cvtps_epi32(_mm256_castsi256_ps(_mm512_extracti64x4_epi64(_mm512_castps_si512(a), 1)));
  return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

/// A count past the lane's width leaves only the sign.
template <class T>
__m512i shift_right(__m512i a, __m512i counts) {
  constexpr T most = 8 * sizeof(T) - 1;
  const auto given = reinterpret_cast<vector<T>>(counts);
  return reinterpret_cast<__m512i>(reinterpret_cast<vector<T>>(a) >> (given < 0 || given > most ? most : given));
}

template <class T>
std::uint64_t compare(__m512i a, __m512i b, int predicate) {
  std::uint64_t mask = 0;
  for (std::size_t lane = 0; lane < sizeof(a) / sizeof(T); ++lane) {
    const T x = reinterpret_cast<vector<T>>(a)[lane];
    const T y = reinterpret_cast<vector<T>>(b)[lane];
    const bool outcomes[]{x == y, x < y, x <= y, false, x != y, x >= y, x > y, true};
    mask |= std::uint64_t{outcomes[predicate]} << lane;
  }
  return mask;
}

}  // namespace requant::test::emulated

// SIMDe 0.7.4 gives this alias the arguments of another.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

// The compiler's header has some of these as macros when it does not optimise.
#undef _mm512_cmp_epi8_mask
#undef _mm512_cmp_epi16_mask
#undef _mm512_cmp_epi32_mask
#undef _mm512_cmp_epi64_mask
#undef _mm512_cmp_epu8_mask
#undef _mm512_cmp_epu16_mask
#undef _mm512_cmp_epu32_mask
#undef _mm512_cmp_epu64_mask
#undef _mm512_extractf32x8_ps
#undef _mm512_srai_epi32
#undef _mm512_srai_epi64

#define _mm512_cmp_epi8_mask requant::test::emulated::compare<std::int8_t>
#define _mm512_cmp_epi16_mask requant::test::emulated::compare<std::int16_t>
#define _mm512_cmp_epi32_mask requant::test::emulated::compare<std::int32_t>
#define _mm512_cmp_epi64_mask requant::test::emulated::compare<std::int64_t>
#define _mm512_cmp_epu8_mask requant::test::emulated::compare<std::uint8_t>
#define _mm512_cmp_epu16_mask requant::test::emulated::compare<std::uint16_t>
#define _mm512_cmp_epu32_mask requant::test::emulated::compare<std::uint32_t>
#define _mm512_cmp_epu64_mask requant::test::emulated::compare<std::uint64_t>
#define _mm512_cvtepi8_epi32 requant::test::emulated::widen<std::int8_t, std::int32_t>
#define _mm512_cvtepi16_epi32 requant::test::emulated::widen<std::int16_t, std::int32_t>
#define _mm512_cvtepu8_epi16 requant::test::emulated::widen<std::uint8_t, std::int16_t>
#define _mm512_cvtepu8_epi32 requant::test::emulated::widen<std::uint8_t, std::int32_t>
#define _mm512_cvtepu16_epi32 requant::test::emulated::widen<std::uint16_t, std::int32_t>
#define _mm512_cvtepi32_ps(a) requant::test::emulated::convert<std::int32_t, float, __m512i>(a)
#define _mm512_cvtps_epi32 requant::test::emulated::round_to_int32
#define _mm512_cvttps_epi32(a) _mm512_cvtps_epi32(_mm512_roundscale_ps(a, _MM_FROUND_TO_ZERO))
#define _mm512_extractf32x8_ps(a, half) _mm256_castsi256_ps(_mm512_extracti64x4_epi64(_mm512_castps_si512(a), half))
#define _mm512_srav_epi32 requant::test::emulated::shift_right<std::int32_t>
#define _mm512_srav_epi64 requant::test::emulated::shift_right<std::int64_t>
#define _mm512_srai_epi32(a, count) _mm512_srav_epi32(a, _mm512_set1_epi32(count))
#define _mm512_srai_epi64(a, count) _mm512_srav_epi64(a, _mm512_set1_epi64(count))

// Only xsimd is told that the CPU has AVX-512.
#define __AVX512F__ 1
#define __AVX512CD__ 1
#define __AVX512DQ__ 1
#define __AVX512BW__ 1
#include <xsimd/xsimd.hpp>
#undef __AVX512F__
#undef __AVX512CD__
#undef __AVX512DQ__
#undef __AVX512BW__

#define REQUANT_AVX_VNNI
#define REQUANT_AVX512
#define REQUANT_AVX512_VNNI
