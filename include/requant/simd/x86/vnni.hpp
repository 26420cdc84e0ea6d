// AVX2's registers, with dot products that also add: AVX-VNNI, and AVX-512 VNNI without the rest of x86-64-v4.
#pragma once

#include <cstdint>

#include <requant/simd/x86/avx2.hpp>

#if defined(REQUANT_AVX_VNNI) || (defined(REQUANT_AVX512_VNNI) && !defined(REQUANT_AVX512))

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Left alone, g++ keeps two copies of each sum of a loop, and spills them.
REQUANT_ALWAYS_INLINE __m256i in_one_register(__m256i sum) noexcept {
#ifdef __GNUC__
  asm("" : "+v"(sum));
#endif
  return sum;
}

// One spelling serves both extensions: the compiler's flags choose between the VEX and the EVEX encoding.

REQUANT_ALWAYS_INLINE batch<std::int32_t, avx2> add_products(batch<std::int32_t, avx2> sum, batch<std::int16_t, avx2> a,
                                                             batch<std::int16_t, avx2> b) noexcept {
  return in_one_register(_mm256_dpwssd_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, avx2> add_products(batch<std::int32_t, avx2> sum, batch<std::uint8_t, avx2> a,
                                                             batch<std::int8_t, avx2> b) noexcept {
  return in_one_register(_mm256_dpbusd_epi32(__m256i(sum), __m256i(a), __m256i(b)));
}

struct vnni_set : avx2 {
  static constexpr auto byte_products = byte_product_kind::exact_quads;
  static constexpr dense_costs costs{};

  REQUANT_ALWAYS_INLINE static auto dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return fusible(avx2::dot_pairs(a, b), a, b);
  }

  REQUANT_ALWAYS_INLINE static auto dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return fusible(add_products(int32_lanes<avx2>(0), a, b), a, b);
  }
};

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

#ifdef REQUANT_AVX_VNNI
struct avx_vnni : detail::vnni_set {
  static constexpr isa name = isa::avx_vnni;
};
#endif

#if defined(REQUANT_AVX512_VNNI) && !defined(REQUANT_AVX512)
struct avx512_vnni : detail::vnni_set {
  static constexpr isa name = isa::avx512_vnni;
};
#endif

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif
