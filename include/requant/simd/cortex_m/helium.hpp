// Helium, the M-profile vector extension of the Cortex-M52, M55 and M85: eight registers of 128 bits, and dot products
// that add to an ordinary register.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <requant/core/config.hpp>
#include <requant/core/isa.hpp>
#include <requant/simd/plain_words.hpp>

#ifdef REQUANT_HELIUM

#include <arm_mve.h>

namespace requant {
namespace detail::inline REQUANT_TARGET {

struct helium_words {
  using type = int32x4_t;
  static constexpr std::size_t count = 4;

  static type filled(std::int32_t number) noexcept { return vdupq_n_s32(number); }

  static type load(const std::int8_t* numbers) noexcept { return vldrbq_s32(numbers); }
  static type load(const std::uint8_t* numbers) noexcept { return vreinterpretq_s32_u32(vldrbq_u32(numbers)); }
  static type load(const std::int16_t* numbers) noexcept { return vldrhq_s32(numbers); }
  static type load(const std::uint16_t* numbers) noexcept { return vreinterpretq_s32_u32(vldrhq_u32(numbers)); }
  static type load(const std::int32_t* numbers) noexcept { return vldrwq_s32(numbers); }

  static type gather(const std::int16_t* entries, type indices) noexcept {
    return vldrhq_gather_shifted_offset_s32(entries, vreinterpretq_u32_s32(indices));
  }

  template <class T>
  static void store(T* numbers, type lanes) noexcept {
    if constexpr (sizeof(T) == 1) {
      vstrbq_s32(reinterpret_cast<std::int8_t*>(numbers), lanes);
    } else if constexpr (sizeof(T) == 2) {
      vstrhq_s32(reinterpret_cast<std::int16_t*>(numbers), lanes);
    } else {
      vstrwq_s32(numbers, lanes);
    }
  }

  static type clamp(type a, type low, type high) noexcept { return vminq_s32(vmaxq_s32(a, low), high); }
  static type multiply_high(type a, type b) noexcept { return vmulhq_s32(a, b); }
  static type multiply_q31(type a, type b) noexcept { return vqrdmulhq_s32(a, b); }
  static type shift_right(type a, type counts) noexcept { return vshlq_s32(a, vnegq_s32(counts)); }
  static type shift_right_rounded(type a, type counts) noexcept { return vrshlq_s32(a, vnegq_s32(counts)); }
  static type shift_left(type a, type counts) noexcept { return vshlq_s32(a, counts); }
};

template <class Code>
struct helium_byte_products {
  using term = std::int8_t;
  using partial_sum = std::int32_t;
  static constexpr std::size_t step = 16;

  static void stage(const Code* codes, term* terms) noexcept {
    const int8x16_t bits = vldrbq_s8(reinterpret_cast<const term*>(codes));
    vstrbq_s8(terms, std::is_signed_v<Code> ? bits : veorq_s8(bits, vdupq_n_s8(INT8_MIN)));
  }

  // g++ would otherwise load far ahead, and run out of registers.
  static int8x16_t next_terms(const term*& terms) noexcept {
    int8x16_t loaded;
    asm volatile("vldrb.8 %q0, [%1], #16" : "=w"(loaded), "+r"(terms) : : "memory");
    return loaded;
  }

  static int8x16_t next_weights(const std::int8_t*& weights) noexcept { return next_terms(weights); }

  static std::int32_t add_products(std::int32_t sum, int8x16_t terms, int8x16_t weights) noexcept {
    asm volatile("vmlava.s8 %0, %q1, %q2" : "+Te"(sum) : "w"(terms), "w"(weights));
    return sum;
  }

  static std::int32_t total(std::int32_t sum) noexcept { return sum; }
};

inline int16x8_t load_halfwords(const std::int8_t* numbers) noexcept { return vldrbq_s16(numbers); }
inline int16x8_t load_halfwords(const std::uint8_t* numbers) noexcept {
  return vreinterpretq_s16_u16(vldrbq_u16(numbers));
}
inline int16x8_t load_halfwords(const std::int16_t* numbers) noexcept { return vldrhq_s16(numbers); }
inline int16x8_t load_halfwords(const std::uint16_t* numbers) noexcept {
  return vreinterpretq_s16_u16(vldrhq_u16(numbers));
}

template <class Code, class Weight, class Sum>
struct helium_halfword_products {
  using term = std::int16_t;
  using partial_sum = Sum;
  static constexpr std::size_t step = 8;

  static void stage(const Code* codes, term* terms) noexcept {
    vstrhq_s16(terms, vsubq_n_s16(load_halfwords(codes), static_cast<term>(middle_code<Code>)));
  }

  static int16x8_t next_terms(const term*& terms) noexcept {
    int16x8_t loaded;
    asm volatile("vldrh.16 %q0, [%1], #16" : "=w"(loaded), "+r"(terms) : : "memory");
    return loaded;
  }

  static int16x8_t next_weights(const std::int16_t*& weights) noexcept { return next_terms(weights); }

  static int16x8_t next_weights(const std::int8_t*& weights) noexcept {
    int16x8_t loaded;
    asm volatile("vldrb.s16 %q0, [%1], #8" : "=w"(loaded), "+l"(weights) : : "memory");
    return loaded;
  }

  static Sum add_products(Sum sum, int16x8_t terms, int16x8_t weights) noexcept {
    if constexpr (sizeof(Sum) == 4) {
      asm volatile("vmlava.s16 %0, %q1, %q2" : "+Te"(sum) : "w"(terms), "w"(weights));
      return sum;
    } else {
      return vmlaldavaq_s16(sum, terms, weights);
    }
  }

  static Sum total(Sum sum) noexcept { return sum; }
};

/// For codes that fit int16. The even and the odd channels are multiplied apart.
class helium_channel_sums {
 public:
  static constexpr std::size_t count = 8;

  REQUANT_ALWAYS_INLINE void add_products(const auto* codes, const auto* weights) noexcept {
    const int16x8_t x = load_halfwords(codes);
    const int16x8_t w = load_halfwords(weights);
    even_ = added_now(even_, vmullbq_int_s16(x, w));
    odd_ = added_now(odd_, vmulltq_int_s16(x, w));
  }

  REQUANT_ALWAYS_INLINE void store(std::int32_t* sums) const noexcept {
    const uint32x4_t places{0, 2, 4, 6};
    vstrwq_scatter_shifted_offset_s32(sums, places, even_);
    vstrwq_scatter_shifted_offset_s32(sums + 1, places, odd_);
  }

 private:
  /// g++ would otherwise keep all the products on the stack, and add them at the end.
  REQUANT_ALWAYS_INLINE static int32x4_t added_now(int32x4_t sum, int32x4_t product) noexcept {
    asm volatile("vadd.i32 %q0, %q0, %q1" : "+w"(sum) : "w"(product));
    return sum;
  }

  int32x4_t even_ = vdupq_n_s32(0);
  int32x4_t odd_ = vdupq_n_s32(0);
};

/// A register of 8- or 16-bit codes, for pooling.
template <class Code>
struct helium_codes {
  static constexpr std::size_t count = 16 / sizeof(Code);

  uint8x16_t bits;

  static helium_codes filled(Code code) noexcept {
    if constexpr (sizeof(Code) == 1) return {vdupq_n_u8(static_cast<std::uint8_t>(code))};
    return {vreinterpretq_u8_u16(vdupq_n_u16(static_cast<std::uint16_t>(code)))};
  }

  static helium_codes load(const Code* codes) noexcept {
    return {vldrbq_u8(reinterpret_cast<const std::uint8_t*>(codes))};
  }

  void store(Code* codes) const noexcept { vstrbq_u8(reinterpret_cast<std::uint8_t*>(codes), bits); }

  helium_codes larger(helium_codes other) const noexcept {
    if constexpr (std::is_same_v<Code, std::uint8_t>) {
      return {vmaxq_u8(bits, other.bits)};
    } else if constexpr (std::is_same_v<Code, std::int8_t>) {
      return {vreinterpretq_u8_s8(vmaxq_s8(vreinterpretq_s8_u8(bits), vreinterpretq_s8_u8(other.bits)))};
    } else if constexpr (std::is_same_v<Code, std::uint16_t>) {
      return {vreinterpretq_u8_u16(vmaxq_u16(vreinterpretq_u16_u8(bits), vreinterpretq_u16_u8(other.bits)))};
    } else {
      return {vreinterpretq_u8_s16(vmaxq_s16(vreinterpretq_s16_u8(bits), vreinterpretq_s16_u8(other.bits)))};
    }
  }
};

}  // namespace detail::inline REQUANT_TARGET

inline namespace REQUANT_TARGET {

struct helium {
  using registers = void;
  using words = detail::helium_words;

  static constexpr isa name = isa::helium;

  template <class Code>
  using codes = detail::helium_codes<Code>;

  template <class Code, class Weight, class Sum>
  using products =
      std::conditional_t<sizeof(Code) == 1 && sizeof(Weight) == 1 && sizeof(Sum) == 4,
                         detail::helium_byte_products<Code>, detail::helium_halfword_products<Code, Weight, Sum>>;

  template <class Code, class Weight, class Sum>
  using channel_sums =
      std::conditional_t<sizeof(Sum) == 8, detail::plain_channel_sums<Code, Weight, Sum>,
                         std::conditional_t<std::is_same_v<Code, std::uint16_t>, detail::channel_sums_in<words>,
                                            detail::helium_channel_sums>>;

  static std::size_t unpack_nibbles(const std::int8_t* packed, std::int8_t* weights, std::size_t count) noexcept {
    std::size_t done = 0;
    for (; done + 16 <= count; done += 16) {
      const int16x8_t pairs = vldrbq_s16(packed + done / 2);
      const int16x8_t firsts = vshrq_n_s16(vshlq_n_s16(pairs, 12), 12);
      vstrbq_s8(weights + done, vreinterpretq_s8_s16(vsliq_n_s16(firsts, vshrq_n_s16(pairs, 4), 8)));
    }
    return done;
  }

  static std::size_t look_up(const std::uint8_t* x, std::uint8_t flip, const std::uint8_t* entries, std::uint8_t* y,
                             std::size_t count) noexcept {
    const uint8x16_t flips = vdupq_n_u8(flip);
    std::size_t done = 0;
    for (; done + 16 <= count; done += 16) {
      vstrbq_u8(y + done, vldrbq_gather_offset_u8(entries, veorq_u8(vldrbq_u8(x + done), flips)));
    }
    return done;
  }

  static std::size_t look_up(const std::uint8_t* x, std::uint8_t flip, const std::uint16_t* entries, std::uint16_t* y,
                             std::size_t count) noexcept {
    const uint16x8_t flips = vdupq_n_u16(flip);
    std::size_t done = 0;
    for (; done + 8 <= count; done += 8) {
      vstrhq_u16(y + done, vldrhq_gather_shifted_offset_u16(entries, veorq_u16(vldrbq_u16(x + done), flips)));
    }
    return done;
  }
};

}  // namespace REQUANT_TARGET
}  // namespace requant

#endif
