// Loads that arrange 8- and 16-bit operands into the 32-bit words that `dot_product.hpp` multiplies.
//   load_bytes<T, Arch>(p):          a batch from any address.
//   broadcast_word<T, Arch>(p):      the four bytes at p, in every word.
//   load_int16(p, Arch{}):           as many 8-bit codes from p as there are int16 lanes, each widened.
//   load_interleaved(p, q, Arch{}):  the int16 lanes p[0], q[0], p[1], q[1] and so on, from uint8 codes.
//   load_columns(row, Arch{}):       four batches; word i of batch j is word j of the 16 bytes at row(i).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class T, class Arch>
REQUANT_ALWAYS_INLINE batch<T, Arch> load_bytes(const std::byte* source) noexcept {
  return batch<T, Arch>::load_unaligned(reinterpret_cast<const T*>(source));
}

template <class T, class Arch>
REQUANT_ALWAYS_INLINE batch<T, Arch> broadcast_word(const std::byte* source) noexcept {
  std::int32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return reinterpret<T>(batch<std::int32_t, Arch>(word));
}

template <class Arch>
REQUANT_ALWAYS_INLINE void store_halves(batch<std::uint8_t, Arch> bytes, std::uint8_t* first,
                                        std::uint8_t* second) noexcept {
  std::array<std::uint8_t, sizeof(bytes)> buffer;
  bytes.store_unaligned(buffer.data());
  std::memcpy(first, buffer.data(), buffer.size() / 2);
  std::memcpy(second, buffer.data() + buffer.size() / 2, buffer.size() / 2);
}

/// Stores four batches `stride` apart, which completes a transposition by `load_columns`.
template <class Arch>
REQUANT_ALWAYS_INLINE void store_rows(const std::array<batch<std::int32_t, Arch>, 4>& rows, std::int32_t* target,
                                      std::size_t stride) noexcept {
  rows[0].store_unaligned(target);
  rows[1].store_unaligned(target + stride);
  rows[2].store_unaligned(target + 2 * stride);
  rows[3].store_unaligned(target + 3 * stride);
}

#if defined(__SSE2__)
template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::sse2> load_int16(const T* codes, xsimd::sse2) noexcept {
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(codes));
  if constexpr (std::is_signed_v<T>) return _mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
  return _mm_unpacklo_epi8(bytes, _mm_setzero_si128());
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::sse2> load_interleaved(const std::uint8_t* even,
                                                                        const std::uint8_t* odd, xsimd::sse2) noexcept {
  return _mm_unpacklo_epi8(_mm_unpacklo_epi8(_mm_loadu_si32(even), _mm_loadu_si32(odd)), _mm_setzero_si128());
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, xsimd::sse2>, 4> load_columns(const Row& row,
                                                                                   xsimd::sse2) noexcept {
  const auto load = [&](std::size_t i) { return _mm_loadu_si128(reinterpret_cast<const __m128i*>(row(i))); };
  const __m128i low01 = _mm_unpacklo_epi32(load(0), load(1));
  const __m128i low23 = _mm_unpacklo_epi32(load(2), load(3));
  const __m128i high01 = _mm_unpackhi_epi32(load(0), load(1));
  const __m128i high23 = _mm_unpackhi_epi32(load(2), load(3));
  return {_mm_unpacklo_epi64(low01, low23), _mm_unpackhi_epi64(low01, low23), _mm_unpacklo_epi64(high01, high23),
          _mm_unpackhi_epi64(high01, high23)};
}
#endif

#if defined(__AVX2__)
template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> load_int16(const T* codes, xsimd::avx2) noexcept {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes));
  return std::is_signed_v<T> ? _mm256_cvtepi8_epi16(bytes) : _mm256_cvtepu8_epi16(bytes);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::avx2> load_interleaved(const std::uint8_t* even,
                                                                        const std::uint8_t* odd, xsimd::avx2) noexcept {
  // Each half of the register gets eight bytes of both, and picks its four of each.
  const __m256i both = _mm256_blend_epi32(_mm256_broadcastq_epi64(_mm_loadu_si64(even)),
                                          _mm256_broadcastq_epi64(_mm_loadu_si64(odd)), 0b1100'1100);
  constexpr char zero = -1;
  return _mm256_shuffle_epi8(
      both, _mm256_setr_epi8(0, zero, 8, zero, 1, zero, 9, zero, 2, zero, 10, zero, 3, zero, 11, zero,  //
                             4, zero, 12, zero, 5, zero, 13, zero, 6, zero, 14, zero, 7, zero, 15, zero));
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, xsimd::avx2>, 4> load_columns(const Row& row,
                                                                                   xsimd::avx2) noexcept {
  // Rows i and i + 4 share a register, so that no shuffle has to cross its halves.
  const auto load = [&](std::size_t i) {
    return _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(row(i + 4)), reinterpret_cast<const __m128i*>(row(i)));
  };
  const __m256i low01 = _mm256_unpacklo_epi32(load(0), load(1));
  const __m256i low23 = _mm256_unpacklo_epi32(load(2), load(3));
  const __m256i high01 = _mm256_unpackhi_epi32(load(0), load(1));
  const __m256i high23 = _mm256_unpackhi_epi32(load(2), load(3));
  return {_mm256_unpacklo_epi64(low01, low23), _mm256_unpackhi_epi64(low01, low23),
          _mm256_unpacklo_epi64(high01, high23), _mm256_unpackhi_epi64(high01, high23)};
}
#endif

#if defined(__aarch64__)
template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::neon64> load_int16(const T* codes, xsimd::neon64) noexcept {
  const uint8x8_t bytes = vld1_u8(reinterpret_cast<const std::uint8_t*>(codes));
  return std::is_signed_v<T> ? vmovl_s8(vreinterpret_s8_u8(bytes)) : vreinterpretq_s16_u16(vmovl_u8(bytes));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, xsimd::neon64> load_interleaved(const std::uint8_t* even,
                                                                          const std::uint8_t* odd,
                                                                          xsimd::neon64) noexcept {
  const auto load_four = [](const std::uint8_t* codes) {
    return vget_low_u8(broadcast_word<std::uint8_t, xsimd::neon64>(reinterpret_cast<const std::byte*>(codes)));
  };
  return vreinterpretq_s16_u16(vmovl_u8(vzip1_u8(load_four(even), load_four(odd))));
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, xsimd::neon64>, 4> load_columns(const Row& row,
                                                                                     xsimd::neon64) noexcept {
  const auto load = [&](std::size_t i) {
    return vreinterpretq_s32_u8(vld1q_u8(reinterpret_cast<const std::uint8_t*>(row(i))));
  };
  const int32x4x2_t even_rows = vzipq_s32(load(0), load(2));
  const int32x4x2_t odd_rows = vzipq_s32(load(1), load(3));
  const int32x4x2_t low = vzipq_s32(even_rows.val[0], odd_rows.val[0]);
  const int32x4x2_t high = vzipq_s32(even_rows.val[1], odd_rows.val[1]);
  return {low.val[0], low.val[1], high.val[0], high.val[1]};
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
