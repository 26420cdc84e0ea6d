// `multiply_high` for results that are soon narrowed to bytes, and may be out of order until then.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/simd/arch.hpp>
#include <requant/simd/high_product.hpp>
#include <requant/simd/resize_lanes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <class Arch>
class unordered_multiplier {
 public:
  using lanes = int32_lanes<Arch>;

  /// Which element's product a lane holds.
  static constexpr std::size_t element_in(std::size_t lane) noexcept { return lane; }

  REQUANT_ALWAYS_INLINE explicit unordered_multiplier(const std::int32_t* factors) noexcept
      : factors_(load_int32(factors, Arch{})) {}

  /// floor(numbers[i] * factors[i] / 2^32). It may read one number past the batch.
  REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* numbers) const noexcept {
    return multiply_high(load_int32(numbers, Arch{}), factors_);
  }

  /// `narrow`, with the elements back in order.
  REQUANT_ALWAYS_INLINE static batch<std::uint8_t, Arch> to_bytes(lanes a, lanes b, lanes c, lanes d) noexcept {
    return narrow<std::uint8_t>(a, b, c, d);
  }

 private:
  lanes factors_;
};

#if defined(__AVX2__)
/// The multiplication takes only even lanes. A second load, one element on, brings the odd ones there with no shuffle,
/// and one shuffle gathers the high halves of both, with the middle two of each four swapped.
template <>
class unordered_multiplier<xsimd::avx2> {
 public:
  using lanes = int32_lanes<xsimd::avx2>;

  static constexpr std::size_t element_in(std::size_t lane) noexcept {
    return lane % 4 == 1 || lane % 4 == 2 ? lane ^ 3U : lane;
  }

  REQUANT_ALWAYS_INLINE explicit unordered_multiplier(const std::int32_t* factors) noexcept
      : even_(lanes::load_unaligned(factors)), odd_(_mm256_srli_epi64(even_, 32)) {}

  REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* numbers) const noexcept {
    const __m256 even = _mm256_castsi256_ps(_mm256_mul_epi32(lanes::load_unaligned(numbers), even_));
    const __m256 odd = _mm256_castsi256_ps(_mm256_mul_epi32(lanes::load_unaligned(numbers + 1), odd_));
    return _mm256_castps_si256(_mm256_shuffle_ps(even, odd, _MM_SHUFFLE(3, 1, 3, 1)));
  }

  REQUANT_ALWAYS_INLINE static batch<std::uint8_t, xsimd::avx2> to_bytes(lanes a, lanes b, lanes c, lanes d) noexcept {
    const __m128i swap = _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
    return _mm256_shuffle_epi8(narrow<std::uint8_t>(a, b, c, d), _mm256_broadcastsi128_si256(swap));
  }

 private:
  lanes even_;
  lanes odd_;
};
#endif

}  // namespace requant::detail::inline REQUANT_TARGET
