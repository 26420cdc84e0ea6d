// AVX2, with FMA if the flags allow it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <requant/simd/vector_set.hpp>

#if defined(REQUANT_AVX2)

namespace requant {
inline namespace REQUANT_TARGET {

struct avx2 : detail::vector_set<xsimd::avx2> {
  static constexpr isa name = isa::avx2;
  static constexpr auto byte_products = detail::byte_product_kind::int16_pairs;
  static constexpr detail::dense_costs costs{.quad_step = 64, .run_widening = 38};

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_pairs(lanes<std::int16_t> a, lanes<std::int16_t> b) noexcept {
    return _mm256_madd_epi16(a, b);
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int16_t> dot_byte_pairs(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return _mm256_maddubs_epi16(a, b);
  }

  REQUANT_ALWAYS_INLINE static lanes<std::int32_t> dot_quads(lanes<quad_byte> a, lanes<std::int8_t> b) noexcept {
    return dot_pairs(dot_byte_pairs(a, b), lanes<std::int16_t>(1));
  }

#if defined(__FMA__) || !defined(__GNUC__)
  /// To xsimd, AVX2 with FMA is an architecture of its own.
  REQUANT_ALWAYS_INLINE static lanes<float> multiply_add(lanes<float> a, lanes<float> b, lanes<float> c) noexcept {
    return _mm256_fmadd_ps(a, b, c);
  }
#endif
};

}  // namespace REQUANT_TARGET

namespace detail::inline REQUANT_TARGET {

#ifdef __GNUC__
/// Assembly holds g++ to the order "multiply, multiply, add, add" and to one register for each sum. Left alone, it
/// spills a tile's sums and loses 40 % of its speed.
template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, avx2>& first_sum, batch<T, avx2>& second_sum,
                                        batch<T, avx2> first_term, batch<T, avx2> second_term) noexcept {
  __m256i first = first_sum;
  __m256i second = second_sum;
  const __m256i a = first_term;
  const __m256i b = second_term;
  if constexpr (sizeof(T) == 2) {
    asm("vpaddw {%2, %0, %0|%0, %0, %2}; vpaddw {%3, %1, %1|%1, %1, %3}" : "+&x"(first), "+x"(second) : "x"(a), "x"(b));
  } else {
    asm("vpaddd {%2, %0, %0|%0, %0, %2}; vpaddd {%3, %1, %1|%1, %1, %3}" : "+&x"(first), "+x"(second) : "x"(a), "x"(b));
  }
  first_sum = first;
  second_sum = second;
}

template <class T>
REQUANT_ALWAYS_INLINE void add_in_place(batch<T, avx2>& sum, batch<T, avx2> term) noexcept {
  __m256i total = __m256i(sum + term);
  asm("" : "+x"(total));
  sum = total;
}
#endif

template <code_storage T>
REQUANT_ALWAYS_INLINE int32_lanes<avx2> load_int32(const T* codes, avx2) noexcept {
  const auto* source = reinterpret_cast<const __m128i*>(codes);
  if constexpr (sizeof(T) == 1) {
    const __m128i bytes = _mm_loadl_epi64(source);
    return std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes);
  } else {
    const __m128i words = _mm_loadu_si128(source);
    return std::is_signed_v<T> ? _mm256_cvtepi16_epi32(words) : _mm256_cvtepu16_epi32(words);
  }
}

// AVX2 packs each half of a register by itself, so a permutation restores the order.
template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, avx2> narrow(int32_lanes<avx2> a, int32_lanes<avx2> b) noexcept {
  static_assert(sizeof(T) == 2);
  const __m256i packed = std::is_signed_v<T> ? _mm256_packs_epi32(a, b) : _mm256_packus_epi32(a, b);
  return _mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0));
}

template <code_storage T>
REQUANT_ALWAYS_INLINE batch<T, avx2> narrow(int32_lanes<avx2> a, int32_lanes<avx2> b, int32_lanes<avx2> c,
                                            int32_lanes<avx2> d) noexcept {
  static_assert(sizeof(T) == 1);
  const __m256i low = _mm256_packs_epi32(a, b);
  const __m256i high = _mm256_packs_epi32(c, d);
  const __m256i packed = std::is_signed_v<T> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
  return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

template <class T>
  requires(sizeof(T) == 1)
REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> load_int16(const T* codes, avx2) noexcept {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes));
  return std::is_signed_v<T> ? _mm256_cvtepi8_epi16(bytes) : _mm256_cvtepu8_epi16(bytes);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> load_interleaved(const std::uint8_t* even, const std::uint8_t* odd,
                                                                 avx2) noexcept {
  // Each half of the register gets eight bytes of both, and picks its four of each.
  const __m256i both = _mm256_blend_epi32(_mm256_broadcastq_epi64(_mm_loadu_si64(even)),
                                          _mm256_broadcastq_epi64(_mm_loadu_si64(odd)), 0b1100'1100);
  constexpr char zero = -1;
  return _mm256_shuffle_epi8(
      both, _mm256_setr_epi8(0, zero, 8, zero, 1, zero, 9, zero, 2, zero, 10, zero, 3, zero, 11, zero,  //
                             4, zero, 12, zero, 5, zero, 13, zero, 6, zero, 14, zero, 7, zero, 15, zero));
}

template <class Row>
REQUANT_ALWAYS_INLINE std::array<batch<std::int32_t, avx2>, 4> load_columns(const Row& row, avx2) noexcept {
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

REQUANT_ALWAYS_INLINE std::array<batch<std::int16_t, avx2>, 4> pair_bytes(batch<std::uint8_t, avx2> a,
                                                                          batch<std::uint8_t, avx2> b) noexcept {
  const __m256i zero = _mm256_setzero_si256();
  const __m256i low = _mm256_unpacklo_epi8(a, b);
  const __m256i high = _mm256_unpackhi_epi8(a, b);
  return {_mm256_unpacklo_epi8(low, zero), _mm256_unpackhi_epi8(low, zero), _mm256_unpacklo_epi8(high, zero),
          _mm256_unpackhi_epi8(high, zero)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx2> unpair_bytes(
    const std::array<batch<std::int32_t, avx2>, 4>& sums) noexcept {
  return _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]), _mm256_packs_epi32(sums[2], sums[3]));
}

REQUANT_ALWAYS_INLINE word_pair<avx2> join_bytes(batch<std::uint8_t, avx2> low,
                                                 batch<std::uint8_t, avx2> high) noexcept {
  return {_mm256_unpacklo_epi8(low, high), _mm256_unpackhi_epi8(low, high)};
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx2> pack_bytes(const word_pair<avx2>& words) noexcept {
  return _mm256_packus_epi16(words[0], words[1]);
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx2> to_join_order(batch<std::uint8_t, avx2> bytes) noexcept {
  return _mm256_permute4x64_epi64(bytes, _MM_SHUFFLE(3, 1, 2, 0));
}

REQUANT_ALWAYS_INLINE batch<std::uint8_t, avx2> from_join_order(batch<std::uint8_t, avx2> bytes) noexcept {
  return to_join_order(bytes);
}

/// Loads that insert are faster than the gather instruction.
REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> gather_pairs(const std::int16_t* entries, const std::uint16_t* indices,
                                                             xsimd::avx2) noexcept {
  const auto at = [&](std::size_t lane) {
    std::int32_t pair = 0;
    std::memcpy(&pair, entries + indices[lane], sizeof(pair));
    return pair;
  };
  return _mm256_setr_epi32(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7));
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> merge_words(batch<std::int16_t, avx2> a,
                                                            batch<std::int16_t, avx2> b) noexcept {
  return _mm256_blend_epi16(a, b, 0b1010'1010);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, avx2> multiply_high(batch<std::int32_t, avx2> a,
                                                              batch<std::int32_t, avx2> b) noexcept {
  constexpr int odd_lanes = _MM_SHUFFLE(3, 3, 1, 1);
  const __m256i even = _mm256_mul_epi32(a, b);
  const __m256i odd = _mm256_mul_epi32(_mm256_shuffle_epi32(a, odd_lanes), _mm256_shuffle_epi32(b, odd_lanes));
  return _mm256_blend_epi32(_mm256_shuffle_epi32(even, odd_lanes), odd, 0b1010'1010);
}

REQUANT_ALWAYS_INLINE batch<std::int16_t, avx2> multiply_q15(batch<std::int16_t, avx2> a,
                                                             batch<std::int16_t, avx2> b) noexcept {
  return _mm256_mulhrs_epi16(a, b);
}

REQUANT_ALWAYS_INLINE batch<std::int32_t, avx2> round_to_int32(batch<float, avx2> a) noexcept {
  return _mm256_cvtps_epi32(a);
}

REQUANT_ALWAYS_INLINE std::uint16_t greatest_lane(batch<std::uint16_t, avx2> a) noexcept {
  const __m128i halves = _mm_max_epu16(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
  // There is an instruction for the minimum only, so this takes that of the complements.
  return static_cast<std::uint16_t>(~_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_xor_si128(halves, _mm_set1_epi16(-1)))));
}

REQUANT_ALWAYS_INLINE std::uint8_t greatest_lane(batch<std::uint8_t, avx2> a) noexcept {
  const batch<std::uint16_t, avx2> in_high_bytes = _mm256_max_epu8(a, _mm256_slli_epi16(a, 8));
  return static_cast<std::uint8_t>(greatest_lane(in_high_bytes) >> 8);
}

/// The multiplication takes only even lanes. A second load, which duplicates the odd ones, brings those there with no
/// shuffle, and one shuffle gathers the high halves of both, with the middle two of each four swapped.
template <>
class unordered_multiplier<xsimd::avx2> {
 public:
  using lanes = int32_lanes<avx2>;

  static constexpr std::size_t element_in(std::size_t lane) noexcept {
    return lane % 4 == 1 || lane % 4 == 2 ? lane ^ 3U : lane;
  }

  REQUANT_ALWAYS_INLINE explicit unordered_multiplier(const std::int32_t* factors) noexcept
      : even_(lanes::load_unaligned(factors)), odd_(_mm256_srli_epi64(even_, 32)) {}

  REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* numbers) const noexcept {
    const __m256 odd = _mm256_movehdup_ps(_mm256_loadu_ps(reinterpret_cast<const float*>(numbers)));
    return high_halves(lanes::load_unaligned(numbers), _mm256_castps_si256(odd));
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes numbers) const noexcept {
    return high_halves(numbers, _mm256_srli_epi64(numbers, 32));
  }

  REQUANT_ALWAYS_INLINE static batch<std::uint16_t, avx2> to_words(lanes a, lanes b) noexcept {
    const __m128i swap = _mm_setr_epi8(0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15);
    return _mm256_shuffle_epi8(narrow<std::uint16_t>(a, b), _mm256_broadcastsi128_si256(swap));
  }

  REQUANT_ALWAYS_INLINE static batch<std::uint8_t, avx2> to_bytes(lanes a, lanes b, lanes c, lanes d) noexcept {
    const __m128i order = _mm_setr_epi8(0, 2, 1, 3, 8, 10, 9, 11, 4, 6, 5, 7, 12, 14, 13, 15);
    const __m256i halves = _mm256_permute4x64_epi64(unpair_bytes({a, b, c, d}), _MM_SHUFFLE(3, 1, 2, 0));
    return _mm256_shuffle_epi8(halves, _mm256_broadcastsi128_si256(order));
  }

 private:
  REQUANT_ALWAYS_INLINE lanes high_halves(__m256i even_numbers, __m256i odd_numbers) const noexcept {
    const __m256 even = _mm256_castsi256_ps(_mm256_mul_epi32(even_numbers, even_));
    const __m256 odd = _mm256_castsi256_ps(_mm256_mul_epi32(odd_numbers, odd_));
    return _mm256_castps_si256(_mm256_shuffle_ps(even, odd, _MM_SHUFFLE(3, 1, 3, 1)));
  }

  lanes even_;
  lanes odd_;
};

template <>
class register_table<16, xsimd::avx2> {
 public:
  using bytes = batch<std::uint8_t, avx2>;

  explicit register_table(const std::uint8_t* entries) noexcept
      : row_(_mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(entries)))) {}

  /// Each index is below 16, or has its top bit set and gives zero.
  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return _mm256_shuffle_epi8(row_, index); }

 private:
  __m256i row_;
};

template <>
class register_table<256, xsimd::avx2> {
 public:
  using bytes = batch<std::uint8_t, avx2>;

  /// Refers to `entries`, which it does not copy.
  explicit register_table(const std::uint8_t* entries) noexcept : entries_(entries) {}

  REQUANT_ALWAYS_INLINE bytes operator()(bytes index) const noexcept { return among_rows<8>(0, index); }

 private:
  /// A shuffle reads bits 0 to 3 of an index and gives zero if bit 7 is set, so rows r and r + 8 join with an OR.
  /// Bits 4 to 6 then choose among eight such pairs.
  template <int Rows>
  REQUANT_ALWAYS_INLINE bytes among_rows(int first, bytes index) const noexcept {
    if constexpr (Rows == 1) {
      using row = register_table<16, xsimd::avx2>;
      return row(entries_ + 16 * first)(index) | row(entries_ + 16 * (first + 8))(index ^ bytes(0x80));
    } else {
      const __m256i takes_upper = _mm256_slli_epi16(index, Rows == 2 ? 3 : 8 / Rows);
      return _mm256_blendv_epi8(among_rows<Rows / 2>(first, index), among_rows<Rows / 2>(first + Rows / 2, index),
                                takes_upper);
    }
  }

  const std::uint8_t* entries_;
};

}  // namespace detail::inline REQUANT_TARGET
}  // namespace requant

#endif
