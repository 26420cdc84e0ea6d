// The DSP extension of the Cortex-M4, M7 and M33: two halfwords or four bytes in an ordinary register.
//
// The instructions are written out, since g++ does not fold a rotation into the intrinsics of <arm_acle.h>. They are
// volatile because any other order needs more registers than there are. And g++ 12 keeps a struct in memory if it is
// const, or if a member is an instruction's operand.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <requant/core/config.hpp>
#include <requant/core/isa.hpp>
#include <requant/simd/plain_words.hpp>

#ifdef REQUANT_ARM_DSP

namespace requant {
namespace detail::inline REQUANT_TARGET {

REQUANT_ALWAYS_INLINE std::uint32_t load_word(const void* source) noexcept {
  std::uint32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return word;
}

REQUANT_ALWAYS_INLINE void store_word(void* target, std::uint32_t word) noexcept {
  std::memcpy(target, &word, sizeof(word));
}

/// Four numbers as halfwords: the first and the third in one register, the second and the fourth in another.
struct halfword_pairs {
  std::uint32_t even;
  std::uint32_t odd;

  template <class Byte>
  REQUANT_ALWAYS_INLINE static halfword_pairs of_bytes(std::uint32_t bytes) noexcept {
    std::uint32_t firsts = 0;
    std::uint32_t seconds = 0;
    if constexpr (std::is_signed_v<Byte>) {
      asm volatile("sxtb16 %0, %1" : "=r"(firsts) : "r"(bytes));
      asm volatile("sxtb16 %0, %1, ror #8" : "=r"(seconds) : "r"(bytes));
    } else {
      asm volatile("uxtb16 %0, %1" : "=r"(firsts) : "r"(bytes));
      asm volatile("uxtb16 %0, %1, ror #8" : "=r"(seconds) : "r"(bytes));
    }
    return {firsts, seconds};
  }

  REQUANT_ALWAYS_INLINE static halfword_pairs of_halfwords(std::uint32_t first, std::uint32_t second) noexcept {
    std::uint32_t firsts = 0;
    std::uint32_t seconds = 0;
    asm volatile("pkhbt %0, %1, %2, lsl #16" : "=r"(firsts) : "r"(first), "r"(second));
    asm volatile("pkhtb %0, %2, %1, asr #16" : "=r"(seconds) : "r"(first), "r"(second));
    return {firsts, seconds};
  }
};

template <class T>
REQUANT_ALWAYS_INLINE std::uint32_t next_word(const T*& source) noexcept {
#ifdef __ARM_FEATURE_UNALIGNED
  std::uint32_t word = 0;
  asm volatile("ldr %0, [%1], #4" : "=r"(word), "+r"(source) : : "memory");
  return word;
#else
  return load_word((source += 4 / sizeof(T)) - 4 / sizeof(T));
#endif
}

template <class Code, class Weight, class Sum>
struct dsp_products {
  using term = std::int16_t;
  using partial_sum = Sum;
  static constexpr std::size_t step = 4;

  REQUANT_ALWAYS_INLINE static void stage(const Code* codes, term* terms) noexcept {
    constexpr std::uint32_t top_bits = middle_code<Code> * (sizeof(Code) == 1 ? 0x0101'0101U : 0x0001'0001U);
    const std::uint32_t first = load_word(codes) ^ top_bits;
    auto pairs = sizeof(Code) == 1 ? halfword_pairs::of_bytes<std::int8_t>(first)
                                   : halfword_pairs::of_halfwords(first, load_word(codes + 2) ^ top_bits);
    auto* aligned = static_cast<term*>(__builtin_assume_aligned(terms, 4));
    store_word(aligned, pairs.even);
    store_word(aligned + 2, pairs.odd);
  }

  REQUANT_ALWAYS_INLINE static halfword_pairs next_terms(const term*& terms) noexcept {
    std::uint32_t firsts = 0;
    std::uint32_t seconds = 0;
    asm volatile("ldrd %0, %1, [%2], #8" : "=r"(firsts), "=r"(seconds), "+r"(terms) : : "memory");
    return {firsts, seconds};
  }

  REQUANT_ALWAYS_INLINE static halfword_pairs next_weights(const Weight*& weights) noexcept {
    const std::uint32_t first = next_word(weights);
    if constexpr (sizeof(Weight) == 1) return halfword_pairs::of_bytes<Weight>(first);
    return halfword_pairs::of_halfwords(first, next_word(weights));
  }

  REQUANT_ALWAYS_INLINE static Sum add_products(Sum sum, halfword_pairs terms, halfword_pairs weights) noexcept {
    return add_pair(add_pair(sum, terms.even, weights.even), terms.odd, weights.odd);
  }

  static Sum total(Sum sum) noexcept { return sum; }

 private:
  REQUANT_ALWAYS_INLINE static Sum add_pair(Sum sum, std::uint32_t a, std::uint32_t b) noexcept {
    if constexpr (sizeof(Sum) == 4) {
      asm volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    } else {
      asm volatile("smlald %Q0, %R0, %1, %2" : "+r"(sum) : "r"(a), "r"(b));
    }
    return sum;
  }
};

/// For bytes. One load serves four channels.
template <class Code>
class dsp_channel_sums {
 public:
  static constexpr std::size_t count = 4;

  REQUANT_ALWAYS_INLINE void add_products(const Code* codes, const std::int8_t* weights) noexcept {
    auto x = halfword_pairs::of_bytes<Code>(load_word(codes));
    auto w = halfword_pairs::of_bytes<std::int8_t>(load_word(weights));
    add_halves(sums_[0], sums_[2], x.even, w.even);
    add_halves(sums_[1], sums_[3], x.odd, w.odd);
  }

  REQUANT_ALWAYS_INLINE void store(std::int32_t* sums) const noexcept {
    REQUANT_UNROLL(4)
    for (std::size_t i = 0; i < count; ++i) {
      sums[i] = sums_[i];
    }
  }

 private:
  REQUANT_ALWAYS_INLINE static void add_halves(std::int32_t& low, std::int32_t& high, std::uint32_t a,
                                               std::uint32_t b) noexcept {
    asm volatile("smlabb %0, %1, %2, %0" : "+r"(low) : "r"(a), "r"(b));
    asm volatile("smlatt %0, %1, %2, %0" : "+r"(high) : "r"(a), "r"(b));
  }

  std::array<std::int32_t, count> sums_{};
};

/// A register of 8- or 16-bit codes, for pooling.
template <class Code>
struct dsp_codes {
  static constexpr std::size_t count = 4 / sizeof(Code);

  std::uint32_t bits;

  static dsp_codes filled(Code code) noexcept {
    const std::uint32_t lowest = static_cast<std::make_unsigned_t<Code>>(code);
    return {lowest * (sizeof(Code) == 1 ? 0x0101'0101 : 0x0001'0001)};
  }

  static dsp_codes load(const Code* codes) noexcept { return {load_word(codes)}; }
  void store(Code* codes) const noexcept { store_word(codes, bits); }

  /// The larger code of each lane. A subtraction sets a flag for each, by which `sel` picks.
  dsp_codes larger(dsp_codes other) const noexcept {
    std::uint32_t result = 0;
    if constexpr (std::is_same_v<Code, std::uint8_t>) {
      asm("usub8 %0, %1, %2; sel %0, %1, %2" : "=&r"(result) : "r"(bits), "r"(other.bits) : "cc");
    } else if constexpr (std::is_same_v<Code, std::int8_t>) {
      asm("ssub8 %0, %1, %2; sel %0, %1, %2" : "=&r"(result) : "r"(bits), "r"(other.bits) : "cc");
    } else if constexpr (std::is_same_v<Code, std::uint16_t>) {
      asm("usub16 %0, %1, %2; sel %0, %1, %2" : "=&r"(result) : "r"(bits), "r"(other.bits) : "cc");
    } else {
      asm("ssub16 %0, %1, %2; sel %0, %1, %2" : "=&r"(result) : "r"(bits), "r"(other.bits) : "cc");
    }
    return {result};
  }
};

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct arm_dsp : detail::plain_primitives {
  using registers = void;

  static constexpr isa name = isa::arm_dsp;

  template <class Code>
  using codes = detail::dsp_codes<Code>;

  template <class Code, class Weight, class Sum>
  using products = detail::dsp_products<Code, Weight, Sum>;

  template <class Code, class Weight, class Sum>
  using channel_sums =
      std::conditional_t<sizeof(Code) == 1 && sizeof(Weight) == 1 && sizeof(Sum) == 4, detail::dsp_channel_sums<Code>,
                         detail::plain_channel_sums<Code, Weight, Sum>>;
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif
