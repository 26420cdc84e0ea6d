// Between 16-bit lanes and their bytes, in whatever order of lanes is cheapest.
//   join_bytes(low, high):  two batches of low + 256 * high, in "join order".
//   pack_bytes(words):      the inverse of join_bytes(bytes, 0), saturating to [0, 255].
//   swap_join_order(bytes): bytes that join into their own order; also repairs what was packed from words in order.
#pragma once

#include <array>
#include <cstdint>

#include <requant/core/config.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
using word_pair = std::array<batch<std::int16_t, Arch>, 2>;

#if defined(__AVX2__)

REQUANT_ALWAYS_INLINE word_pair<xsimd::avx2> join_bytes(batch<std::uint8_t, xsimd::avx2> low,
                                                        batch<std::uint8_t, xsimd::avx2> high) noexcept {
  return {_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::avx2> pack_bytes(const word_pair<xsimd::avx2>& words) noexcept {
  return _mm256_packus_epi16(words[0], words[1]);
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::avx2> swap_join_order(
    batch<std::uint8_t, xsimd::avx2> bytes) noexcept {
  return _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(3, 1, 2, 0));
}

#endif

#if defined(__aarch64__)
REQUANT_ALWAYS_INLINE word_pair<xsimd::neon64> join_bytes(batch<std::uint8_t, xsimd::neon64> low,
                                                          batch<std::uint8_t, xsimd::neon64> high) noexcept {
  return {vreinterpretq_s16_u8(vzip1q_u8(low, high)), vreinterpretq_s16_u8(vzip2q_u8(low, high))};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::neon64> pack_bytes(const word_pair<xsimd::neon64>& words) noexcept {
  return vqmovun_high_s16(vqmovun_s16(words[0]), words[1]);
}

/// NEON joins bytes in their own order.
REQUANT_ALWAYS_INLINE batch<std::uint8_t, xsimd::neon64> swap_join_order(
    batch<std::uint8_t, xsimd::neon64> bytes) noexcept {
  return bytes;
}
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
