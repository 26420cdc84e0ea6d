// SSE2, which every x86-64 CPU has.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <requant/simd/vector_set.hpp>

#if defined(REQUANT_X86)

namespace requant {
inline namespace REQUANT_TARGET {

struct sse2 : detail::vector_set<xsimd::sse2> {
  static constexpr isa name = isa::sse2;

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return _mm_madd_epi16(a, b);
  }
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<sse2> load_int32(const T* codes, sse2) noexcept {
  std::int64_t bytes = 0;
  std::memcpy(&bytes, codes, 4 * sizeof(T));
  // Each code is repeated until it fills its lane, and then shifted down.
  __m128i repeated = _mm_set_epi64x(0, bytes);
  if constexpr (sizeof(T) == 1) repeated = _mm_unpacklo_epi8(repeated, repeated);
  repeated = _mm_unpacklo_epi16(repeated, repeated);
  constexpr int spare_bits = 32 - 8 * sizeof(T);
  return std::is_signed_v<T> ? _mm_srai_epi32(repeated, spare_bits) : _mm_srli_epi32(repeated, spare_bits);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, sse2> narrow(int32_lanes<sse2> a, int32_lanes<sse2> b) noexcept {
  static_assert(sizeof(T) == 2);
  if constexpr (std::is_signed_v<T>) {
    return _mm_packs_epi32(a, b);
  } else {
    // SSE2 packs 32-bit lanes only as signed, so the range moves down by 2^15 and back.
    const auto lowered = [](int32_lanes<sse2> lanes) { return (lanes & ~(lanes >> 31)) - 0x8000; };
    return _mm_xor_si128(_mm_packs_epi32(lowered(a), lowered(b)), _mm_set1_epi16(-0x8000));
  }
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, sse2> narrow(int32_lanes<sse2> a, int32_lanes<sse2> b, int32_lanes<sse2> c,
                                            int32_lanes<sse2> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m128i low = _mm_packs_epi32(a, b);
  const __m128i high = _mm_packs_epi32(c, d);
  return std::is_signed_v<T> ? _mm_packs_epi16(low, high) : _mm_packus_epi16(low, high);
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, sse2> load_int16(const T* codes, sse2) noexcept {
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(codes));
  if constexpr (std::is_signed_v<T>) return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
  return _mm_unpacklo_epi8(bytes, _mm_setzero_si128());
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, sse2> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                 sse2) noexcept {
  return _mm_unpacklo_epi8(_mm_unpacklo_epi8(_mm_loadu_si32(even), _mm_loadu_si32(odd)), _mm_setzero_si128());
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, sse2>, 4> load_columns(const Row& row, sse2) noexcept {
  const auto load = [&](std::size_t i) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(row(i))); };
  const __m128i low01 = _mm_unpacklo_epi32(load(0), load(1));
  const __m128i low23 = _mm_unpacklo_epi32(load(2), load(3));
  const __m128i high01 = _mm_unpackhi_epi32(load(0), load(1));
  const __m128i high23 = _mm_unpackhi_epi32(load(2), load(3));
  return {_mm_unpacklo_epi64(low01, low23), _mm_unpackhi_epi64(low01, low23), _mm_unpacklo_epi64(high01, high23),
          _mm_unpackhi_epi64(high01, high23)};
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, sse2>, 4> pair_bytes(batch<std::uint8_t, sse2> a,
                                                                          batch<std::uint8_t, sse2> b) noexcept {
  const __m128i zero = _mm_setzero_si128();
  const __m128i low = _mm_unpacklo_epi8(a, b);
  const __m128i high = _mm_unpackhi_epi8(a, b);
  return {_mm_unpacklo_epi8(low, zero), _mm_unpackhi_epi8(low, zero), _mm_unpacklo_epi8(high, zero),
          _mm_unpackhi_epi8(high, zero)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, sse2> unpair_bytes(
    const std::array<batch<std::int32_t, sse2>, 4>& sums) noexcept {
  return _mm_packus_epi16(_mm_packs_epi32(sums[0], sums[1]), _mm_packs_epi32(sums[2], sums[3]));
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, sse2> multiply_high(batch<std::int32_t, sse2> a,
                                                              batch<std::int32_t, sse2> b) noexcept {
  const __m128 even = _mm_castsi128_ps(_mm_mul_epu32(a, b));
  const __m128 odd = _mm_castsi128_ps(_mm_mul_epu32(_mm_srli_epi64(a, 32), _mm_srli_epi64(b, 32)));
  const __m128i gathered = _mm_castps_si128(_mm_shuffle_ps(even, odd, _MM_SHUFFLE(3, 1, 3, 1)));
  const batch<std::int32_t, sse2> high = _mm_shuffle_epi32(gathered, _MM_SHUFFLE(3, 1, 2, 0));
  // The multiplication is unsigned: it reads a negative factor as 2^32 more than it is.
  return high - ((a >> 31) & b) - ((b >> 31) & a);
}

/// SSE2 has one count for all lanes, so this shifts four times and keeps a lane of each.
REQUANT_ALWAYS_INLINE batch<std::int32_t, sse2> shift_right_lanes(batch<std::int32_t, sse2> a,
                                                                  batch<std::int32_t, sse2> counts) noexcept {
  const __m128i first_two = _mm_unpacklo_epi32(counts, _mm_setzero_si128());
  const __m128i last_two = _mm_unpackhi_epi32(counts, _mm_setzero_si128());
  const __m128i low = _mm_unpacklo_epi64(_mm_sra_epi32(a, first_two), _mm_sra_epi32(a, _mm_srli_si128(first_two, 8)));
  const __m128i high = _mm_unpackhi_epi64(_mm_sra_epi32(a, last_two), _mm_sra_epi32(a, _mm_srli_si128(last_two, 8)));
  return _mm_castps_si128(_mm_shuffle_ps(_mm_castsi128_ps(low), _mm_castsi128_ps(high), _MM_SHUFFLE(3, 0, 3, 0)));
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, sse2> round_to_int32(batch<float, sse2> a) noexcept {
  return _mm_cvtps_epi32(a);
}

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif
