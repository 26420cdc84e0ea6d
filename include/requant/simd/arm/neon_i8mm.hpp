// NEON with the products of byte matrices of Armv8.6. They and their dot products take unsigned bytes by signed ones.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/simd/arm/neon.hpp>

#if defined(REQUANT_NEON_I8MM)

namespace requant {
namespace detail::inline REQUANT_TARGET {

REQUANT_ALWAYS_INLINE int32_lanes<neon> add_products(int32_lanes<neon> sum, batch<std::uint8_t, neon> a,
                                                     batch<std::int8_t, neon> b) noexcept {
  return vusdotq_s32(sum, a, b);
}

REQUANT_ALWAYS_INLINE int32_lanes<neon> add_products(int32_lanes<neon> sum, neon_element<std::uint8_t> a,
                                                     batch<std::int8_t, neon> b) noexcept {
  return vsudotq_lane_s32(sum, b, vreinterpret_u8_u32(a.words), 0);
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct neon_i8mm : neon {
  using quad_byte = std::uint8_t;

  static constexpr isa name = isa::neon_i8mm;
  static constexpr auto byte_products = detail::byte_product_kind::exact_quads;
  static constexpr bool multiplies_matrices = true;

  /// From counts of instructions, on a Neoverse N2.
  static constexpr detail::dense_costs costs{
      .pair_step = 200, .quad_step = 28, .winograd_input = 350, .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static auto dot_quads(auto a, lanes<std::int8_t> b) noexcept {
    return detail::fusible(detail::add_products(0, a, b), a, b);
  }

  /// A matrix of two rows, from the eight bytes at each address.
  REQUANT_ALWAYS_INLINE static lanes<quad_byte> load_rows(const std::byte* first, const std::byte* second) noexcept {
    return vcombine_u8(vld1_u8(reinterpret_cast<const quad_byte*>(first)),
                       vld1_u8(reinterpret_cast<const quad_byte*>(second)));
  }

  /// Adds the product of two rows and two columns, of eight bytes each, to a 2 x 2 matrix that lies row by row.
  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> add_matrix_product(lanes<std::int32_t> sums, lanes<quad_byte> rows,
                                                                      lanes<std::int8_t> columns) noexcept {
    return vusmmlaq_s32(sums, rows, columns);
  }

  /// The first half of a, then that of b.
  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> low_halves(lanes<std::int32_t> a, lanes<std::int32_t> b) noexcept {
    return vreinterpretq_s32_s64(vzip1q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> high_halves(lanes<std::int32_t> a, lanes<std::int32_t> b) noexcept {
    return vreinterpretq_s32_s64(vzip2q_s64(vreinterpretq_s64_s32(a), vreinterpretq_s64_s32(b)));
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif
