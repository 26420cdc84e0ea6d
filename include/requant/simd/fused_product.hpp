// The dot products that also add: VNNI's and Arm's.
//   add_products(sum, a, b):  sum + the products of the lanes of a and b that share its word, modulo 2^32.
#pragma once

#include <cstdint>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

#if defined(__AVXVNNI__) || (defined(__AVX512VNNI__) && defined(__AVX512VL__))
/// Left alone, g++ keeps two copies of each sum of a loop, and spills them.
REQUANT_ALWAYS_INLINE __m256i in_one_register(__m256i sum) noexcept {
  asm("" : "+v"(sum));
  return sum;
}

// One spelling serves both extensions: the compiler's flags choose between the VEX and the EVEX encoding.

REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> add_products(batch<std::int32_t, xsimd::avx2> sum,
                                                                    batch<std::int16_t, xsimd::avx2> a,
                                                                    batch<std::int16_t, xsimd::avx2> b) noexcept {
  return in_one_register(_mm256_dpwssd_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> add_products(batch<std::int32_t, xsimd::avx2> sum,
                                                                    batch<std::uint8_t, xsimd::avx2> a,
                                                                    batch<std::int8_t, xsimd::avx2> b) noexcept {
  return in_one_register(_mm256_dpbusd_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}
#endif

#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::neon64> add_products(batch<std::int32_t, xsimd::neon64> sum,
                                                                      batch<std::int8_t, xsimd::neon64> a,
                                                                      batch<std::int8_t, xsimd::neon64> b) noexcept {
  return vdotq_s32(sum, a, b);
}
#endif

/// A dot product that remembers its operands. `add_in_place` uses those, and the compiler then drops the value.
template <class Left, class Right, class Arch>
struct fusible_product : batch<std::int32_t, Arch> {
  batch<Left, Arch> left;
  batch<Right, Arch> right;
};

template <class Left, class Right, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batch<std::int32_t, Arch>& sum,
                                        const fusible_product<Left, Right, Arch>& term) noexcept {
  sum = add_products(sum, term.left, term.right);
}

template <class Left, class Right, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batch<std::int32_t, Arch>& first_sum, batch<std::int32_t, Arch>& second_sum,
                                        const fusible_product<Left, Right, Arch>& first_term,
                                        const fusible_product<Left, Right, Arch>& second_term) noexcept {
  add_in_place(first_sum, first_term);
  add_in_place(second_sum, second_term);
}

}  // namespace requant::detail::inline REQUANT_TARGET
