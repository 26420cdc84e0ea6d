// The multiply-adds of the dense kernels. None mixes the 32-bit words of a batch.
//   dot_pairs(a, b):           a[2i] * b[2i] + a[2i+1] * b[2i+1], from int16 to int32, modulo 2^32.
//   dot_byte_pairs(a, b):      the same from uint8 and int8 to int16, if it fits. See `byte_products`.
//   dot_quads(a, b):           the four `quad_byte` * int8 products of each word, summed to int32.
//   add_in_place(sum, term):   sum += term, for one or two batches.
//
// Kernels pass what `dot_pairs` and `dot_quads` return straight to `add_in_place`. So an architecture whose instruction
// also adds returns a `fusible_product` from those.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/simd/arch.hpp>
#include <requant/simd/fused_product.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// How an architecture multiplies bytes.
enum class byte_product_kind : std::uint8_t {
  none,         ///< it has neither `dot_quads` nor `dot_byte_pairs`
  int16_pairs,  ///< it has both, but each sum of two neighbouring products must fit int16
  exact_quads,  ///< it has `dot_quads`, for any values
};

template <class Arch>
inline constexpr byte_product_kind byte_products = byte_product_kind::none;

/// With `exact_quads`, how many instructions adding `dot_pairs` to a sum takes for the one that `dot_quads` takes.
template <class Arch>
inline constexpr std::size_t pair_instructions = 1;

/// The bytes that `dot_quads` multiplies by int8: unsigned on x86, and signed on Arm.
#if defined(__aarch64__)
using quad_byte = std::int8_t;
#else
using quad_byte = std::uint8_t;
#endif

template <class T, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, Arch>& sum, batch<T, Arch> term) noexcept {
  sum += term;
}

template <class T, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, Arch>& first_sum, batch<T, Arch>& second_sum,
                                        batch<T, Arch> first_term, batch<T, Arch> second_term) noexcept {
  first_sum += first_term;
  second_sum += second_term;
}

/// `offset` itself, but hidden from the compiler, which would otherwise add its parts to each of many pointers.
REQUANT_ALWAYS_INLINE std::size_t opaque(std::size_t offset) noexcept {
  asm("" : "+r"(offset));
  return offset;
}

/// Starts loading a cache line. The address need not be valid.
REQUANT_ALWAYS_INLINE void prefetch(std::uintptr_t address) noexcept {
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

/// Stops the compiler from holding `object` in registers that a loop needs for something else.
template <class T>
REQUANT_ALWAYS_INLINE void keep_in_memory(T& object) noexcept {
  asm("" : "+m"(object));
}

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> dot_pairs(batch<std::int16_t, xsimd::sse2> a,
                                                                 batch<std::int16_t, xsimd::sse2> b) noexcept {
  return _mm_madd_epi16(a, b);
}
#endif

#if defined(__AVXVNNI__) || (defined(__AVX512VNNI__) && defined(__AVX512VL__))
template <>
inline constexpr byte_product_kind byte_products<xsimd::avx2> = byte_product_kind::exact_quads;

REQUANT_ALWAYS_INLINE auto dot_pairs(batch<std::int16_t, xsimd::avx2> a, batch<std::int16_t, xsimd::avx2> b) noexcept {
  return fusible_product<std::int16_t, std::int16_t, xsimd::avx2>{_mm256_madd_epi16(a, b), a, b};
}

REQUANT_ALWAYS_INLINE auto dot_quads(batch<quad_byte, xsimd::avx2> a, batch<std::int8_t, xsimd::avx2> b) noexcept {
  return fusible_product<quad_byte, std::int8_t, xsimd::avx2>{add_products(0, a, b), a, b};
}
#elif defined(__AVX2__)
template <>
inline constexpr byte_product_kind byte_products<xsimd::avx2> = byte_product_kind::int16_pairs;

REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> dot_pairs(batch<std::int16_t, xsimd::avx2> a,
                                                                 batch<std::int16_t, xsimd::avx2> b) noexcept {
  return _mm256_madd_epi16(a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> dot_byte_pairs(batch<std::uint8_t, xsimd::avx2> a,
                                                                      batch<std::int8_t, xsimd::avx2> b) noexcept {
  return _mm256_maddubs_epi16(a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::avx2> dot_quads(batch<std::uint8_t, xsimd::avx2> a,
                                                                 batch<std::int8_t, xsimd::avx2> b) noexcept {
  return dot_pairs(dot_byte_pairs(a, b), batch<std::int16_t, xsimd::avx2>(1));
}

/// Assembly holds g++ to the order "multiply, multiply, add, add" and to one register for each sum. Left alone, it
/// spills a tile's sums and loses 40 % of its speed.
template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, xsimd::avx2>& first_sum, batch<T, xsimd::avx2>& second_sum,
                                        batch<T, xsimd::avx2> first_term, batch<T, xsimd::avx2> second_term) noexcept {
  __m256i first = first_sum;
  __m256i second = second_sum;
  const __m256i a = first_term;
  const __m256i b = second_term;
  if constexpr (sizeof(T) == 2) {
    asm("vpaddw {%2, %0, %0|%0, %0, %2}; vpaddw {%3, %1, %1|%1, %1, %3}" : "+&x"(first), "+x"(second) : "x"(a), "x"(b));
  } else {
    asm("vpaddd {%2, %0, %0|%0, %0, %2}; vpaddd {%3, %1, %1|%1, %1, %3}" : "+&x"(first), "+x"(second) : "x"(a), "x"(b));
  }
  first_sum = first;
  second_sum = second;
}
#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::neon64> dot_pairs(batch<std::int16_t, xsimd::neon64> a,
                                                                   batch<std::int16_t, xsimd::neon64> b) noexcept {
  return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
#endif

#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
template <>
inline constexpr byte_product_kind byte_products<xsimd::neon64> = byte_product_kind::exact_quads;

template <>
inline constexpr std::size_t pair_instructions<xsimd::neon64> = 4;

REQUANT_ALWAYS_INLINE auto dot_quads(batch<quad_byte, xsimd::neon64> a, batch<std::int8_t, xsimd::neon64> b) noexcept {
  return fusible_product<quad_byte, std::int8_t, xsimd::neon64>{add_products(0, a, b), a, b};
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
