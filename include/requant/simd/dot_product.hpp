// The multiply-adds of the dense kernels. None mixes the 32-bit words of a batch.
//   dot_pairs(a, b):                a[2i] * b[2i] + a[2i+1] * b[2i+1], from int16 to int32, modulo 2^32.
//   add_dot_pairs(sums, a, b):      sums[v] += dot_pairs(a[v], b[v]) for each of a few batches.
//   add_dot_quads(sums, a, b):      the same for the four uint8 * int8 products of each word. See `byte_products`.
//   add_byte_pairs(sums, a, b):     the same for two uint8 * int8 products, into int16 lanes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class T, std::size_t Count, class Arch>
using batches = std::array<batch<T, Arch>, Count>;

/// How an architecture multiplies bytes.
enum class byte_product_kind : std::uint8_t {
  none,         ///< it has neither `add_dot_quads` nor `add_byte_pairs`
  int16_pairs,  ///< it has both, but each sum of two neighbouring products must fit int16
  exact_quads,  ///< it has `add_dot_quads`, for any values
};

template <class Arch>
inline constexpr byte_product_kind byte_products = byte_product_kind::none;

/// sums[v] += terms[v]. The empty statements hold g++ to the order "multiply, multiply, add, add" and to one register
/// for each sum; left alone, it spills a tile's sums and loses 40 % of its speed.
template <class T, std::size_t Count, class Arch>
REQUANT_ALWAYS_INLINE void add_in_place(batches<T, Count, Arch>& sums, batches<T, Count, Arch> terms) noexcept {
#if defined(__SSE2__)
  if constexpr (Count == 2) {
    asm("" : "+x"(terms[0].data), "+x"(terms[1].data));
    sums[0] += terms[0];
    sums[1] += terms[1];
    asm("" : "+x"(sums[0].data), "+x"(sums[1].data));
    return;
  }
#endif
  for (std::size_t v = 0; v < Count; ++v) {
    sums[v] += terms[v];
  }
}

/// Stops the compiler from holding `object` in registers that a loop needs for something else.
template <class T>
REQUANT_ALWAYS_INLINE void keep_in_memory(T& object) noexcept {
  asm("" : "+m"(object));
}

/// {make(0), make(1)}, or {make(0)}.
template <std::size_t Count, class Make>
REQUANT_ALWAYS_INLINE auto make_batches(const Make& make) noexcept {
  static_assert(Count == 1 || Count == 2);
  if constexpr (Count == 1) {
    return std::array<decltype(make(0)), 1>{make(0)};
  } else {
    return std::array<decltype(make(0)), 2>{make(0), make(1)};
  }
}

#if defined(__SSE2__)
REQUANT_ALWAYS_INLINE batch<std::int32_t, xsimd::sse2> dot_pairs(batch<std::int16_t, xsimd::sse2> a,
                                                                 batch<std::int16_t, xsimd::sse2> b) noexcept {
  return _mm_madd_epi16(a, b);
}
#endif

#if defined(__AVX2__)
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
#endif

template <std::size_t Count, class Arch>
REQUANT_ALWAYS_INLINE void add_dot_pairs(batches<std::int32_t, Count, Arch>& sums,
                                         const batches<std::int16_t, Count, Arch>& a,
                                         const batches<std::int16_t, Count, Arch>& b) noexcept {
  add_in_place(sums, make_batches<Count>([&](std::size_t v) { return dot_pairs(a[v], b[v]); }));
}

template <std::size_t Count, class Arch>
REQUANT_ALWAYS_INLINE void add_byte_pairs(batches<std::int16_t, Count, Arch>& sums,
                                          const batches<std::uint8_t, Count, Arch>& a,
                                          const batches<std::int8_t, Count, Arch>& b) noexcept {
  add_in_place(sums, make_batches<Count>([&](std::size_t v) { return dot_byte_pairs(a[v], b[v]); }));
}

template <std::size_t Count, class Arch>
REQUANT_ALWAYS_INLINE void add_dot_quads(batches<std::int32_t, Count, Arch>& sums,
                                         const batches<std::uint8_t, Count, Arch>& a,
                                         const batches<std::int8_t, Count, Arch>& b) noexcept {
  const batch<std::int16_t, Arch> ones(1);
  add_in_place(sums, make_batches<Count>([&](std::size_t v) { return dot_pairs(dot_byte_pairs(a[v], b[v]), ones); }));
}

}  // namespace requant::detail::inline REQUANT_TARGET
