// AVX-512 on its 32 registers of 512 bits, with the extensions that all its CPUs since Skylake have: BW, CD, DQ, VL.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <requant/simd/x86/avx2.hpp>

#if defined(REQUANT_AVX512)

#if defined(XSIMD_VERSION_MAJOR) && XSIMD_VERSION_MAJOR < 10
namespace xsimd {

/// In these versions, g++ cannot compile xsimd's own form unless it optimises.
inline batch<std::int32_t, avx512bw> select(const batch_bool<std::int32_t, avx512bw>& holds,
                                            const batch<std::int32_t, avx512bw>& chosen,
                                            const batch<std::int32_t, avx512bw>& otherwise) noexcept {
  return _mm512_mask_mov_epi32(otherwise, holds.data, chosen);
}

}  // namespace xsimd
#endif

namespace requant {
inline namespace REQUANT_TARGET {

struct avx512_bw : detail::vector_set<xsimd::avx512bw> {
  using narrower = avx2;

  static constexpr isa name = isa::avx512_bw;
  static constexpr std::size_t tile_panels = 2;
  static constexpr auto byte_products = detail::byte_product_kind::int16_pairs;

  /// From counts of instructions, on two ports.
  static constexpr detail::dense_costs costs{.pair_step = 100,
                                             .quad_step = 100,
                                             .run_widening = 50,
                                             .long_run_tile = 200,
                                             .outlier = 300,
                                             .transposition = 400,
                                             .winograd_input = 350,
                                             .winograd_output = 300};

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return _mm512_madd_epi16(a, b);
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int16_t> dot_byte_pairs(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return _mm512_maddubs_epi16(a, b);
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return _mm512_madd_epi16(dot_byte_pairs(a, b), _mm512_set1_epi16(1));
  }

  REQUANT_ALWAYS_INLINE static lanes<float> multiply_add(lanes<float> a, lanes<float> b, lanes<float> c) noexcept {
    return _mm512_fmadd_ps(a, b, c);
  }
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

/// Left alone, g++ keeps two copies of each sum of a loop, and spills them.
REQUANT_ALWAYS_INLINE __m512i in_one_register(__m512i sum) noexcept {
#if defined(__GNUC__) && defined(__AVX512F__)
  asm("" : "+v"(sum));
#endif
  return sum;
}

template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, avx512_bw>& sum, batch<T, avx512_bw> term) noexcept {
  sum = in_one_register(__m512i(sum + term));
}

template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, avx512_bw>& first_sum, batch<T, avx512_bw>& second_sum,
                                        batch<T, avx512_bw> first_term, batch<T, avx512_bw> second_term) noexcept {
  add_in_place(first_sum, first_term);
  add_in_place(second_sum, second_term);
}

REQUANT_ALWAYS_INLINE __m512i join_halves(__m256i low, __m256i high) noexcept {
  return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> load_int32(const T* codes, avx512_bw) noexcept {
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes));
    return std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes);
  } else {
    const __m256i words = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes));
    return std::is_signed_v<T> ? _mm512_cvtepi16_epi32(words) : _mm512_cvtepu16_epi32(words);
  }
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> load_int16(const T* codes, avx512_bw) noexcept {
  const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes));
  return std::is_signed_v<T> ? _mm512_cvtepi8_epi16(bytes) : _mm512_cvtepu8_epi16(bytes);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                      avx512_bw set) noexcept {
  return reinterpret<std::int16_t>(load_int32(even, set) | load_int32(odd, set) << 16);
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<int32_lanes<avx512_bw>, 4> load_columns(const Row& row, avx512_bw) noexcept {
  const auto low = load_columns(row, avx2{});
  const auto high = load_columns([&](std::size_t i) { return row(i + int32_lanes<avx2>::size); }, avx2{});
  return {join_halves(low[0], high[0]), join_halves(low[1], high[1]), join_halves(low[2], high[2]),
          join_halves(low[3], high[3])};
}

// Each quarter of a register is packed and unpacked by itself, so a permutation has to make or restore the order.

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx512_bw> to_join_order(batch<std::uint8_t, avx512_bw> bytes) noexcept {
  return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), bytes);
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx512_bw> from_join_order(batch<std::uint8_t, avx512_bw> bytes) noexcept {
  return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), bytes);
}

REQUANT_ALWAYS_INLINE word_pair<avx512_bw> join_bytes(batch<std::uint8_t, avx512_bw> low,
                                                      batch<std::uint8_t, avx512_bw> high) noexcept {
  return {_mm512_unpacklo_epi8(low, high), _mm512_unpackhi_epi8(low, high)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx512_bw> pack_bytes(const word_pair<avx512_bw>& words) noexcept {
  return _mm512_packus_epi16(words[0], words[1]);
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, avx512_bw> narrow(int32_lanes<avx512_bw> a, int32_lanes<avx512_bw> b) noexcept {
  static_assert(sizeof(T) == 2);
  const batch<std::uint8_t, avx512_bw> packed =
      std::is_signed_v<T> ? _mm512_packs_epi32(a, b) : _mm512_packus_epi32(a, b);
  return reinterpret<T>(from_join_order(packed));
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, avx512_bw> narrow(int32_lanes<avx512_bw> a, int32_lanes<avx512_bw> b,
                                                 int32_lanes<avx512_bw> c, int32_lanes<avx512_bw> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m512i low = _mm512_packs_epi32(a, b);
  const __m512i high = _mm512_packs_epi32(c, d);
  const __m512i packed = std::is_signed_v<T> ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high);
  return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), packed);
}

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, avx512_bw>, 4> pair_bytes(
    batch<std::uint8_t, avx512_bw> a, batch<std::uint8_t, avx512_bw> b) noexcept {
  const batch<std::uint8_t, avx512_bw> zero(0);
  const word_pair<avx512_bw> pairs = join_bytes(a, b);
  const word_pair<avx512_bw> low = join_bytes(reinterpret<std::uint8_t>(pairs[0]), zero);
  const word_pair<avx512_bw> high = join_bytes(reinterpret<std::uint8_t>(pairs[1]), zero);
  return {low[0], low[1], high[0], high[1]};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx512_bw> unpair_bytes(
    const std::array<int32_lanes<avx512_bw>, 4>& sums) noexcept {
  return _mm512_packus_epi16(_mm512_packs_epi32(sums[0], sums[1]), _mm512_packs_epi32(sums[2], sums[3]));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> gather_pairs(const std::int16_t* entries,
                                                                  const std::uint16_t* indices,
                                                                  xsimd::avx512bw) noexcept {
  return join_halves(gather_pairs(entries, indices, xsimd::avx2{}),
                     gather_pairs(entries, indices + int32_lanes<avx2>::size, xsimd::avx2{}));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> merge_words(batch<std::int16_t, avx512_bw> a,
                                                                 batch<std::int16_t, avx512_bw> b) noexcept {
  return _mm512_mask_blend_epi16(0xAAAA'AAAA, __m512i(a), __m512i(b));
}

REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> multiply_high(int32_lanes<avx512_bw> a,
                                                           int32_lanes<avx512_bw> b) noexcept {
  const __m512i even = _mm512_mul_epi32(a, b);
  const __m512i odd = _mm512_mul_epi32(_mm512_srli_epi64(a, 32), _mm512_srli_epi64(b, 32));
  const __m512i high_halves = _mm512_setr_epi32(1, 17, 3, 19, 5, 21, 7, 23, 9, 25, 11, 27, 13, 29, 15, 31);
  return _mm512_permutex2var_epi32(even, high_halves, odd);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx512_bw> multiply_q15(batch<std::int16_t, avx512_bw> a,
                                                                  batch<std::int16_t, avx512_bw> b) noexcept {
  return _mm512_mulhrs_epi16(a, b);
}

/// Some versions of xsimd shift these registers a lane at a time.
REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> shift_right_lanes(int32_lanes<avx512_bw> a,
                                                               int32_lanes<avx512_bw> counts) noexcept {
  return _mm512_srav_epi32(a, counts);
}

REQUANT_ALWAYS_INLINE int32_lanes<avx512_bw> round_to_int32(batch<float, avx512_bw> a) noexcept {
  return _mm512_cvtps_epi32(a);
}

template <std::unsigned_integral T>
  requires(sizeof(T) <= 2)
REQUANT_ALWAYS_INLINE T greatest_lane(batch<T, avx512_bw> a) noexcept {
  const batch<T, avx2> low = _mm512_castsi512_si256(a);
  const batch<T, avx2> high = _mm512_extracti64x4_epi64(a, 1);
  return greatest_lane(xsimd::max(low, high));
}

template <>
class register_table<16, xsimd::avx512bw> {
 public:
  using bytes = batch<std::uint8_t, avx512_bw>;

  explicit register_table(const std::uint8_t* entries) noexcept
      : row_(_mm512_broadcast_i32x4(_mm_loadu_si128(reinterpret_cast<const __m128i*>(entries)))) {}

  /// Each index is below 16, or has its top bit set and gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return _mm512_shuffle_epi8(row_, index); }

 private:
  __m512i row_;
};

/// Whole registers are permuted only by int16 lanes, so this finds pairs of entries: for even bytes, then for odd ones.
template <>
class register_table<256, xsimd::avx512bw> {
 public:
  using bytes = batch<std::uint8_t, avx512_bw>;

  explicit register_table(const std::uint8_t* entries) noexcept
      : quarters_{_mm512_loadu_si512(entries), _mm512_loadu_si512(entries + 64), _mm512_loadu_si512(entries + 128),
                  _mm512_loadu_si512(entries + 192)} {}

  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept {
    const words both = reinterpret<std::uint16_t>(index);
    return reinterpret<std::uint8_t>((of_low_bytes(both) & words(0xFF)) | of_low_bytes(both >> 8) << 8);
  }

 private:
  using words = batch<std::uint16_t, avx512_bw>;

  /// The entry of each word's low byte, in that byte. A permutation reads six bits of its index.
  REQUANT_ALWAYS_INLINE words of_low_bytes(words index) const noexcept {
    const words pair = index >> 1;
    const __m512i found = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(index, words(0x80)),
                                                  _mm512_permutex2var_epi16(quarters_[0], pair, quarters_[1]),
                                                  _mm512_permutex2var_epi16(quarters_[2], pair, quarters_[3]));
    return _mm512_srlv_epi16(found, (index << 3) & words(8));
  }

  __m512i quarters_[4];
};

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif
