// NEON with the dot products of Armv8.2.
#pragma once

#include <cstdint>

#include <requant/simd/arm/neon.hpp>

#if defined(REQUANT_NEON_DOT)

namespace requant {
namespace detail::inline REQUANT_TARGET {

REQUANT_ALWAYS_INLINE batch<std::int32_t, neon> add_products(batch<std::int32_t, neon> sum, batch<std::int8_t, neon> a,
                                                             batch<std::int8_t, neon> b) noexcept {
  return vdotq_s32(sum, a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, neon> add_products(batch<std::int32_t, neon> sum, neon_element<std::int8_t> a,
                                                             batch<std::int8_t, neon> b) noexcept {
  return vdotq_lane_s32(sum, b, vreinterpret_s8_u32(a.words), 0);
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct neon_dot : neon {
  static constexpr isa name = isa::neon_dot;
  static constexpr auto byte_products = detail::byte_product_kind::exact_quads;

  /// From counts of instructions, on a Neoverse N1.
  static constexpr detail::dense_costs costs{
      .pair_step = 200, .quad_step = 50, .winograd_input = 350, .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static auto dot_quads(auto a, lanes<std::int8_t> b) noexcept {
    return detail::fusible(detail::add_products(0, a, b), a, b);
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif
