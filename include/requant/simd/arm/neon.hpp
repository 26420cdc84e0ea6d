// NEON, which every AArch64 CPU has.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <requant/simd/vector_set.hpp>

#if defined(REQUANT_NEON)

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// Left alone, Clang reorders the terms of a sum and broadcasts elements, which takes up to twice the instructions.
template <class Register>
REQUANT_ALWAYS_INLINE Register as_written(Register value) noexcept {
#ifdef __clang__
  asm("" : "+w"(value));
#endif
  return value;
}

/// Two or four `T` in the first word of a register, which is all that a multiplication "by element" reads.
template <class T>
struct neon_element {
  uint32x2_t words;
};

/// The first int16 of four pairs, and then the second of each.
struct unzipped_pairs {
  int16x8_t halves;
};

REQUANT_ALWAYS_INLINE xsimd::batch<std::int32_t, xsimd::neon64> add_products(
    xsimd::batch<std::int32_t, xsimd::neon64> sum, neon_element<std::int16_t> a, unzipped_pairs b) noexcept {
  const int16x4_t pair = vreinterpret_s16_u32(a.words);
  const int32x4_t half = as_written(vmlal_lane_s16(sum, vget_low_s16(b.halves), pair, 0));
  return vmlal_high_lane_s16(half, b.halves, pair, 1);
}

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct neon : detail::vector_set<xsimd::neon64> {
  using quad_byte = std::int8_t;

  static constexpr isa name = isa::neon;
  static constexpr std::size_t tile_panels = 2;
  static constexpr bool multiplies_by_element = true;

  /// From counts of instructions, on a Neoverse N1.
  static constexpr detail::dense_costs costs{.pair_step = 200, .winograd_input = 350, .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
  }

  REQUANT_ALWAYS_INLINE static auto dot_pairs(detail::neon_element<std::int16_t> a, detail::unzipped_pairs b) noexcept {
    return detail::fusible(detail::add_products(0, a, b), a, b);
  }

  /// A plain load, where one that broadcasts would also take a turn of the vector units.
  template <class T>
  REQUANT_ALWAYS_INLINE static detail::neon_element<T> load_element(const std::byte* source) noexcept {
    std::uint32_t word = 0;
    std::memcpy(&word, source, sizeof(word));
    return {detail::as_written(vcreate_u32(word))};
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int8_t> for_elements(lanes<std::int8_t> quads) noexcept { return quads; }

  REQUANT_ALWAYS_INLINE static detail::unzipped_pairs for_elements(lanes<std::int16_t> pairs) noexcept {
    static constexpr std::uint8_t order[]{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return {vreinterpretq_s16_u8(vqtbl1q_u8(vreinterpretq_u8_s16(pairs), vld1q_u8(order)))};
  }
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<neon> load_int32(const T* codes, neon) noexcept {
  std::uint64_t bytes = 0;
  std::memcpy(&bytes, codes, 4 * sizeof(T));
  if constexpr (std::is_signed_v<T>) {
    return vmovl_s16(sizeof(T) == 1 ? vget_low_s16(vmovl_s8(vcreate_s8(bytes))) : vcreate_s16(bytes));
  } else {
    const uint16x4_t words = sizeof(T) == 1 ? vget_low_u16(vmovl_u8(vcreate_u8(bytes))) : vcreate_u16(bytes);
    return vreinterpretq_s32_u32(vmovl_u16(words));
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, neon> narrow(int32_lanes<neon> a, int32_lanes<neon> b) noexcept {
  static_assert(sizeof(T) == 2);
  if constexpr (std::is_signed_v<T>) {
    return vqmovn_high_s32(vqmovn_s32(a), b);
  } else {
    return vqmovun_high_s32(vqmovun_s32(a), b);
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, neon> narrow(int32_lanes<neon> a, int32_lanes<neon> b, int32_lanes<neon> c,
                                            int32_lanes<neon> d) noexcept {
  static_assert(sizeof(T) == 1);
  const int16x8_t low = narrow<std::int16_t>(a, b);
  const int16x8_t high = narrow<std::int16_t>(c, d);
  if constexpr (std::is_signed_v<T>) {
    return vqmovn_high_s16(vqmovn_s16(low), high);
  } else {
    return vqmovun_high_s16(vqmovun_s16(low), high);
  }
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, neon> load_int16(const T* codes, neon) noexcept {
  const uint8x8_t bytes = vld1_u8(reinterpret_cast<const std::uint8_t*>(codes));
  return std::is_signed_v<T> ? vmovl_s8(vreinterpret_s8_u8(bytes)) : vreinterpretq_s16_u16(vmovl_u8(bytes));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, neon> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                 neon) noexcept {
  const auto load_four = [](const std::uint8_t* codes) {
    return vget_low_u8(broadcast_word<std::uint8_t, neon>(reinterpret_cast<const std::byte*>(codes)));
  };
  return vreinterpretq_s16_u16(vmovl_u8(vzip1_u8(load_four(even), load_four(odd))));
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, neon>, 4> load_columns(const Row& row, neon) noexcept {
  const auto load = [&](std::size_t i) {
    return vreinterpretq_s32_u8(vld1q_u8(reinterpret_cast<const std::uint8_t*>(row(i))));
  };
  const int32x4x2_t even_rows = vzipq_s32(load(0), load(2));
  const int32x4x2_t odd_rows = vzipq_s32(load(1), load(3));
  const int32x4x2_t low = vzipq_s32(even_rows.val[0], odd_rows.val[0]);
  const int32x4x2_t high = vzipq_s32(even_rows.val[1], odd_rows.val[1]);
  return {low.val[0], low.val[1], high.val[0], high.val[1]};
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, neon>, 4> pair_bytes(batch<std::uint8_t, neon> a,
                                                                          batch<std::uint8_t, neon> b) noexcept {
  const uint8x16_t low = vzip1q_u8(a, b);
  const uint8x16_t high = vzip2q_u8(a, b);
  return {vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(low))), vreinterpretq_s16_u16(vmovl_high_u8(low)),
          vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(high))), vreinterpretq_s16_u16(vmovl_high_u8(high))};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, neon> unpair_bytes(
    const std::array<batch<std::int32_t, neon>, 4>& sums) noexcept {
  return narrow<std::uint8_t>(sums[0], sums[1], sums[2], sums[3]);
}

REQUANT_ALWAYS_INLINE word_pair<neon> join_bytes(batch<std::uint8_t, neon> low,
                                                 batch<std::uint8_t, neon> high) noexcept {
  return {vreinterpretq_s16_u8(vzip1q_u8(low, high)), vreinterpretq_s16_u8(vzip2q_u8(low, high))};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, neon> pack_bytes(const word_pair<neon>& words) noexcept {
  return vqmovun_high_s16(vqmovun_s16(words[0]), words[1]);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, neon> multiply_high(batch<std::int32_t, neon> a,
                                                              batch<std::int32_t, neon> b) noexcept {
  // Half of sqdmulh would be as short, but that saturates where both factors are -2^31.
  const int64x2_t low = vmull_s32(vget_low_s32(a), vget_low_s32(b));
  return vuzp2q_s32(vreinterpretq_s32_s64(low), vreinterpretq_s32_s64(vmull_high_s32(a, b)));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, neon> multiply_q15(batch<std::int16_t, neon> a,
                                                             batch<std::int16_t, neon> b) noexcept {
  return vqrdmulhq_s16(a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, neon> round_to_int32(batch<float, neon> a) noexcept {
  return vcvtnq_s32_f32(a);
}

// xsimd's quotient and root refine an estimate, and are not correctly rounded.

REQUANT_ALWAYS_INLINE batch<float, neon> float_quotient(batch<float, neon> a, batch<float, neon> b) noexcept {
  return vdivq_f32(a, b);
}

REQUANT_ALWAYS_INLINE batch<float, neon> float_root(batch<float, neon> a) noexcept { return vsqrtq_f32(a); }

REQUANT_ALWAYS_INLINE std::uint8_t greatest_lane(batch<std::uint8_t, neon> a) noexcept { return vmaxvq_u8(a); }

REQUANT_ALWAYS_INLINE std::uint16_t greatest_lane(batch<std::uint16_t, neon> a) noexcept { return vmaxvq_u16(a); }

REQUANT_ALWAYS_INLINE std::int32_t greatest_lane(batch<std::int32_t, neon> a) noexcept { return vmaxvq_s32(a); }

template <>
class register_table<16, xsimd::neon64> {
 public:
  using bytes = batch<std::uint8_t, neon>;

  explicit register_table(const std::uint8_t* entries) noexcept : row_(vld1q_u8(entries)) {}

  /// An index past the table gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return vqtbl1q_u8(row_, index); }

 private:
  uint8x16_t row_;
};

template <>
class register_table<256, xsimd::neon64> {
 public:
  using bytes = batch<std::uint8_t, neon>;

  explicit register_table(const std::uint8_t* entries) noexcept
      : quarters_{vld1q_u8_x4(entries), vld1q_u8_x4(entries + 64), vld1q_u8_x4(entries + 128),
                  vld1q_u8_x4(entries + 192)} {}

  /// Each lookup reaches 64 entries, and leaves the lanes alone whose index lies outside them.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept {
    uint8x16_t found = vqtbl4q_u8(quarters_[0], index);
    found = vqtbx4q_u8(found, quarters_[1], vsubq_u8(index, vdupq_n_u8(64)));
    found = vqtbx4q_u8(found, quarters_[2], vsubq_u8(index, vdupq_n_u8(128)));
    return vqtbx4q_u8(found, quarters_[3], vsubq_u8(index, vdupq_n_u8(192)));
  }

 private:
  uint8x16x4_t quarters_[4];
};

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif
