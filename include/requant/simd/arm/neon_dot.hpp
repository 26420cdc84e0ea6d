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

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct neon_dot : neon {
  static constexpr isa name = isa::neon_dot;
  static constexpr auto byte_products = detail::byte_product_kind::exact_quads;
  static constexpr detail::dense_costs costs{.pair_step = 4 * 63};  // four instructions, where bytes take one

  REQUANT_ALWAYS_INLINE static auto dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return detail::fusible_product<quad_byte, std::int8_t, registers>{detail::add_products(0, a, b), a, b};
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif
