// The primitives of the kernels for microcontrollers, in plain C++: their specification. A set derives from these, and
// restates what it has instructions for.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <requant/core/config.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// The middle of a type of codes. A code less this fits the signed type of its width.
template <class Code>
inline constexpr std::int32_t middle_code = std::is_signed_v<Code> ? 0 : std::int32_t{1} << (8 * sizeof(Code) - 1);

/// A register of `count` int32 lanes. Its type also has +, * and &, and >> by a number.
struct plain_words {
  using type = std::int32_t;
  static constexpr std::size_t count = 1;

  static type filled(std::int32_t number) noexcept { return number; }

  /// Widens `count` integers.
  static type load(const auto* numbers) noexcept { return *numbers; }

  /// Lane i is entries[indices[i]].
  static type gather(const std::int16_t* entries, type indices) noexcept { return entries[indices]; }

  /// Each lane must fit `T`.
  template <class T>
  static void store(T* numbers, type lanes) noexcept {
    *numbers = static_cast<T>(lanes);
  }

  static type clamp(type a, type low, type high) noexcept { return std::min(std::max(a, low), high); }

  /// floor(a * b / 2^32)
  static type multiply_high(type a, type b) noexcept { return static_cast<type>(std::int64_t{a} * b >> 32); }

  /// a * b / 2^31, ties towards +infinity, for b >= 0.
  static type multiply_q31(type a, type b) noexcept {
    return static_cast<type>((std::int64_t{a} * b + (1 << 30)) >> 31);
  }

  // Each lane has its own count, from 0 to 31.

  static type shift_right(type a, type counts) noexcept { return a >> counts; }

  /// Ties go towards +infinity.
  static type shift_right_rounded(type a, type counts) noexcept {
    return (a >> counts) + static_cast<type>(static_cast<std::uint32_t>(a) << 1 >> counts & 1);
  }

  /// The product must fit.
  static type shift_left(type a, type counts) noexcept { return a << counts; }
};

/// Dot products of codes and weights, `step` terms at a time. A term is a code less `middle_code`.
template <class Code, class Weight, class Sum>
struct plain_products {
  using term = std::int16_t;
  using partial_sum = Sum;
  static constexpr std::size_t step = 1;

  /// Makes the terms of one step, in an order of the set's own.
  static void stage(const Code* codes, term* terms) noexcept { *terms = static_cast<term>(*codes - middle_code<Code>); }

  // These load one step, and move the pointer past it.
  static std::int32_t next_terms(const term*& terms) noexcept { return *terms++; }
  static std::int32_t next_weights(const Weight*& weights) noexcept { return *weights++; }

  static Sum add_products(Sum sum, std::int32_t terms, std::int32_t weights) noexcept {
    return sum + Sum{terms} * weights;
  }

  static Sum total(Sum sum) noexcept { return sum; }
};

/// The sums of a depthwise layer for `Count` neighbouring channels.
template <class Code, class Weight, class Sum, std::size_t Count = 4>
class plain_channel_sums {
 public:
  static constexpr std::size_t count = Count;

  REQUANT_ALWAYS_INLINE void add_products(const Code* codes, const Weight* weights) noexcept {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) {
      sums_[i] += Sum{codes[i]} * weights[i];
    }
  }

  REQUANT_ALWAYS_INLINE void store(Sum* sums) const noexcept {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) {
      sums[i] = sums_[i];
    }
  }

 private:
  std::array<Sum, count> sums_{};
};

/// The same in the lanes of a register.
template <class Words>
class channel_sums_in {
 public:
  static constexpr std::size_t count = Words::count;

  REQUANT_ALWAYS_INLINE void add_products(const auto* codes, const auto* weights) noexcept {
    sums_ = sums_ + Words::load(codes) * Words::load(weights);
  }

  REQUANT_ALWAYS_INLINE void store(std::int32_t* sums) const noexcept { Words::store(sums, sums_); }

 private:
  typename Words::type sums_ = Words::filled(0);
};

/// What a set has unless it says otherwise.
struct plain_primitives {
  using words = plain_words;

  template <class Code, class Weight, class Sum>
  using products = plain_products<Code, Weight, Sum>;

  template <class Code, class Weight, class Sum>
  using channel_sums = plain_channel_sums<Code, Weight, Sum>;

  // These do as much of a run as suits the set, and return how much that was.

  /// Makes bytes of signed weights of 4 bits.
  static std::size_t unpack_nibbles(const std::int8_t*, std::int8_t*, std::size_t) noexcept { return 0; }

  /// y[i] = entries[x[i] ^ flip]
  static std::size_t look_up(const std::uint8_t*, std::uint8_t, const auto*, auto*, std::size_t) noexcept { return 0; }
};

}  // namespace requant::detail::inline REQUANT_TARGET
