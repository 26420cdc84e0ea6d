// WebAssembly's 128-bit SIMD. It leaves out the "relaxed" instructions, whose results depend on the CPU.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <requant/simd/vector_set.hpp>

#if defined(REQUANT_WASM_SIMD)

namespace requant {
inline namespace REQUANT_TARGET {

struct wasm_simd : detail::vector_set<xsimd::simd128> {
  static constexpr isa name = isa::wasm_simd;

  /// On x86-64 an engine keeps some of the 16 registers for itself.
  static constexpr std::size_t tile_rows = 4;
  static constexpr detail::dense_costs costs{.pair_step = 70};

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return wasm_i32x4_dot_i16x8(a, b);
  }
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<wasm_simd> load_int32(const T* codes, wasm_simd) noexcept {
  if constexpr (sizeof(T) == 2) {
    return std::is_signed_v<T> ? wasm_i32x4_load16x4(codes) : wasm_u32x4_load16x4(codes);
  } else if constexpr (std::is_signed_v<T>) {
    return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(codes)));
  } else {
    return wasm_u32x4_extend_low_u16x8(wasm_u16x8_extend_low_u8x16(wasm_v128_load32_zero(codes)));
  }
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, wasm_simd> load_int16(const T* codes, wasm_simd) noexcept {
  return std::is_signed_v<T> ? wasm_i16x8_load8x8(codes) : wasm_u16x8_load8x8(codes);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, wasm_simd> narrow(int32_lanes<wasm_simd> a, int32_lanes<wasm_simd> b) noexcept {
  static_assert(sizeof(T) == 2);
  return std::is_signed_v<T> ? wasm_i16x8_narrow_i32x4(a, b) : wasm_u16x8_narrow_i32x4(a, b);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, wasm_simd> narrow(int32_lanes<wasm_simd> a, int32_lanes<wasm_simd> b,
                                                 int32_lanes<wasm_simd> c, int32_lanes<wasm_simd> d) noexcept {
  static_assert(sizeof(T) == 1);
  const v128_t low = narrow<std::int16_t>(a, b);
  const v128_t high = narrow<std::int16_t>(c, d);
  return std::is_signed_v<T> ? wasm_i8x16_narrow_i16x8(low, high) : wasm_u8x16_narrow_i16x8(low, high);
}

REQUANT_ALWAYS_INLINE word_pair<wasm_simd> join_bytes(batch<std::uint8_t, wasm_simd> low,
                                                      batch<std::uint8_t, wasm_simd> high) noexcept {
  return {wasm_i8x16_shuffle(low, high, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
          wasm_i8x16_shuffle(low, high, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, wasm_simd> pack_bytes(const word_pair<wasm_simd>& words) noexcept {
  return wasm_u8x16_narrow_i16x8(words[0], words[1]);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, wasm_simd> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                      wasm_simd) noexcept {
  return wasm_u16x8_extend_low_u8x16(join_bytes(wasm_v128_load32_zero(even), wasm_v128_load32_zero(odd))[0]);
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<int32_lanes<wasm_simd>, 4> load_columns(const Row& row, wasm_simd) noexcept {
  const auto load = [&](std::size_t i) { return wasm_v128_load(row(i)); };
  const auto zip_low = [](v128_t a, v128_t b) { return wasm_i32x4_shuffle(a, b, 0, 4, 1, 5); };
  const auto zip_high = [](v128_t a, v128_t b) { return wasm_i32x4_shuffle(a, b, 2, 6, 3, 7); };
  const v128_t low02 = zip_low(load(0), load(2));
  const v128_t low13 = zip_low(load(1), load(3));
  const v128_t high02 = zip_high(load(0), load(2));
  const v128_t high13 = zip_high(load(1), load(3));
  return {zip_low(low02, low13), zip_high(low02, low13), zip_low(high02, high13), zip_high(high02, high13)};
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, wasm_simd>, 4> pair_bytes(
    batch<std::uint8_t, wasm_simd> a, batch<std::uint8_t, wasm_simd> b) noexcept {
  const auto [low, high] = join_bytes(a, b);
  return {wasm_u16x8_extend_low_u8x16(low), wasm_u16x8_extend_high_u8x16(low), wasm_u16x8_extend_low_u8x16(high),
          wasm_u16x8_extend_high_u8x16(high)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, wasm_simd> unpair_bytes(
    const std::array<int32_lanes<wasm_simd>, 4>& sums) noexcept {
  return narrow<std::uint8_t>(sums[0], sums[1], sums[2], sums[3]);
}

REQUANT_ALWAYS_INLINE int32_lanes<wasm_simd> multiply_high(int32_lanes<wasm_simd> a,
                                                           int32_lanes<wasm_simd> b) noexcept {
  return wasm_i32x4_shuffle(wasm_i64x2_extmul_low_i32x4(a, b), wasm_i64x2_extmul_high_i32x4(a, b), 1, 3, 5, 7);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, wasm_simd> multiply_q15(batch<std::int16_t, wasm_simd> a,
                                                                  batch<std::int16_t, wasm_simd> b) noexcept {
  return wasm_i16x8_q15mulr_sat(a, b);
}

REQUANT_ALWAYS_INLINE int32_lanes<wasm_simd> round_to_int32(batch<float, wasm_simd> a) noexcept {
  return wasm_i32x4_trunc_sat_f32x4(wasm_f32x4_nearest(a));
}

/// There is none of 256 entries, which would take more instructions than a load for each lane.
template <>
class register_table<16, xsimd::simd128> {
 public:
  using bytes = batch<std::uint8_t, wasm_simd>;

  explicit register_table(const std::uint8_t* entries) noexcept : row_(wasm_v128_load(entries)) {}

  /// An index past the table gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return wasm_i8x16_swizzle(row_, index); }

 private:
  v128_t row_;
};

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif
