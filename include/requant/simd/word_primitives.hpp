// The primitives of `plain_words.hpp` for any instruction set. Those with batches get them from their own, so that a
// model that was written for a microcontroller also runs well on a PC.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <requant/simd/arch.hpp>
#include <requant/simd/plain_words.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// `multiply_high`, for a class whose member hides that name.
template <class Lanes>
REQUANT_ALWAYS_INLINE Lanes high_products(Lanes a, Lanes b) noexcept {
  return multiply_high(a, b);
}

template <class Arch>
struct batch_words {
  using type = int32_lanes<Arch>;
  static constexpr std::size_t count = type::size;

  static type filled(std::int32_t number) noexcept { return type(number); }
  static type load(const auto* numbers) noexcept { return load_int32(numbers, Arch{}); }

  template <class T>
  REQUANT_ALWAYS_INLINE static void store(T* numbers, type lanes) noexcept {
    std::array<T, batch<T, Arch>::size> buffer;
    if constexpr (sizeof(T) == 1) {
      narrow<T>(lanes, lanes, lanes, lanes).store_unaligned(buffer.data());
    } else if constexpr (sizeof(T) == 2) {
      narrow<T>(lanes, lanes).store_unaligned(buffer.data());
    } else {
      lanes.store_unaligned(buffer.data());
    }
    std::memcpy(numbers, buffer.data(), count * sizeof(T));
  }

  static type clamp(type a, type low, type high) noexcept { return xsimd::min(xsimd::max(a, low), high); }
  static type multiply_high(type a, type b) noexcept { return high_products(a, b); }

  static type multiply_q31(type a, type b) noexcept {
    const type quarters =
        reinterpret<std::int32_t>((reinterpret<std::uint32_t>(a) * reinterpret<std::uint32_t>(b)) >> 30);
    return (multiply_high(a, b) << 1) + ((quarters + 1) >> 1);
  }

  static type shift_right(type a, type counts) noexcept { return shift_right_lanes(a, counts); }

  static type shift_right_rounded(type a, type counts) noexcept {
    return shift_right(a, counts) + (shift_right(a << 1, counts) & type(1));
  }

  static type shift_left(type a, type counts) noexcept { return a << counts; }
};

template <class Code, class Weight, class Arch>
struct batch_products {
  using term = std::int16_t;
  using partial_sum = int32_lanes<Arch>;
  using halfwords = batch<term, Arch>;
  static constexpr std::size_t step = halfwords::size;

  static void stage(const Code* codes, term* terms) noexcept {
    (load(codes) - halfwords(static_cast<term>(middle_code<Code>))).store_unaligned(terms);
  }

  static halfwords next_terms(const term*& terms) noexcept { return load((terms += step) - step); }
  static halfwords next_weights(const Weight*& weights) noexcept { return load((weights += step) - step); }

  REQUANT_ALWAYS_INLINE static partial_sum add_products(partial_sum sum, halfwords terms, halfwords weights) noexcept {
    add_in_place(sum, Arch::dot_pairs(terms, weights));
    return sum;
  }

  static std::int32_t total(partial_sum sum) noexcept { return sum_lanes(sum); }

 private:
  template <class T>
  static halfwords load(const T* numbers) noexcept {
    if constexpr (sizeof(T) == 1) {
      return load_int16(numbers, Arch{});
    } else {
      return halfwords::load_unaligned(reinterpret_cast<const term*>(numbers));
    }
  }
};

template <class Arch>
struct word_primitives : plain_primitives {};

template <cortex_m_architecture Arch>
struct word_primitives<Arch> : Arch {};

template <vector_architecture Arch>
struct word_primitives<Arch> : plain_primitives {
  using words = batch_words<Arch>;

  template <class Code, class Weight, class Sum>
  using products =
      std::conditional_t<sizeof(Sum) == 4, batch_products<Code, Weight, Arch>, plain_products<Code, Weight, Sum>>;

  template <class Code, class Weight, class Sum>
  using channel_sums =
      std::conditional_t<sizeof(Sum) == 4, channel_sums_in<words>, plain_channel_sums<Code, Weight, Sum>>;
};

}  // namespace requant::detail::inline REQUANT_TARGET
