// Lookups in a table of bytes, in every lane at once.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/core/config.hpp>
#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// out[i] = entries[index[i]] for a table of `Size` bytes. It exists only where there is a byte shuffle.
template <std::size_t Size, class Arch>
class byte_table;

template <class Arch>
concept has_byte_table = requires { sizeof(byte_table<16, Arch>); };

#if defined(__AVX2__)

template <>
class byte_table<16, xsimd::avx2> {
 public:
  using bytes = batch<std::uint8_t, xsimd::avx2>;

  explicit byte_table(const std::uint8_t* entries) noexcept
      : row_(_mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(entries)))) {}

  /// Each index is below 16, or has its top bit set and gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return _mm256_shuffle_epi8(row_, index); }

 private:
  __m256i row_;
};

template <>
class byte_table<256, xsimd::avx2> {
 public:
  using bytes = batch<std::uint8_t, xsimd::avx2>;

  /// Refers to `entries`, which it does not copy.
  explicit byte_table(const std::uint8_t* entries) noexcept : entries_(entries) {}

  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return among_rows<8>(0, index); }

 private:
  /// A shuffle reads bits 0 to 3 of an index and gives zero if bit 7 is set, so rows r and r + 8 join with an OR.
  /// Bits 4 to 6 then choose among eight such pairs.
  template <int Rows>
  REQUANT_ALWAYS_INLINE bytes among_rows(int first, bytes index) const noexcept {
    if constexpr (Rows == 1) {
      using row = byte_table<16, xsimd::avx2>;
      return row(entries_ + 16 * first)(index) | row(entries_ + 16 * (first + 8))(index ^ bytes(0x80));
    } else {
      const __m256i takes_upper = _mm256_slli_epi16(index, Rows == 2 ? 3 : 8 / Rows);
      return _mm256_blendv_epi8(among_rows<Rows / 2>(first, index), among_rows<Rows / 2>(first + Rows / 2, index),
                                takes_upper);
    }
  }

  const std::uint8_t* entries_;
};

#endif

#if defined(__aarch64__)
template <>
class byte_table<16, xsimd::neon64> {
 public:
  using bytes = batch<std::uint8_t, xsimd::neon64>;

  explicit byte_table(const std::uint8_t* entries) noexcept : row_(vld1q_u8(entries)) {}

  /// An index past the table gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return vqtbl1q_u8(row_, index); }

 private:
  uint8x16_t row_;
};

template <>
class byte_table<256, xsimd::neon64> {
 public:
  using bytes = batch<std::uint8_t, xsimd::neon64>;

  explicit byte_table(const std::uint8_t* entries) noexcept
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
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
