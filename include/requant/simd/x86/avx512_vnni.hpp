// AVX-512 with dot products that also add.
#pragma once

#include <cstdint>

#include <requant/simd/x86/avx512.hpp>

#if defined(REQUANT_AVX512) && defined(REQUANT_AVX512_VNNI)

namespace requant {
namespace detail::inline REQUANT_TARGET {

REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> add_products(int32_lanes<avx512_bw> sum, batch<std::int16_t, avx512_bw> a,
                                                          batch<std::int16_t, avx512_bw> b) noexcept {
  return in_one_register(_mm512_dpwssd_epi32(sum, a, b));
}

REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> add_products(int32_lanes<avx512_bw> sum, batch<std::uint8_t, avx512_bw> a,
                                                          batch<std::int8_t, avx512_bw> b) noexcept {
  return in_one_register(_mm512_dpbusd_epi32(sum, a, b));
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct avx512_vnni : avx512_bw {
  static constexpr isa name = isa::avx512_vnni;
  static constexpr auto byte_products = detail::byte_product_kind::exact_quads;

  /// From counts of instructions, on two ports.
  static constexpr detail::dense_costs costs{
      .pair_step = 55, .quad_step = 52, .winograd_input = 350, .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static auto dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return detail::fusible(avx512_bw::dot_pairs(a, b), a, b);
  }

  REQUANT_ALWAYS_INLINE static auto dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return detail::fusible(detail::add_products(0, a, b), a, b);
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif
