// merge_words(a, b): the even int16 lanes of a, and the odd ones of b.
#pragma once

#include <cstdint>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
REQUANT_ALWAYS_INLINE batch<std::int16_t, Arch> merge_words(batch<std::int16_t, Arch> a,
                                                            batch<std::int16_t, Arch> b) noexcept {
  const auto even = reinterpret<std::int16_t>(batch<std::int32_t, Arch>(0xFFFF));
  return (a & even) | (b & ~even);
}

#if defined(__AVX2__)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> merge_words(batch<std::int16_t, xsimd::avx2> a,
                                                                   batch<std::int16_t, xsimd::avx2> b) noexcept {
  return _mm256_blend_epi16(a, b, 0b1010'1010);
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
