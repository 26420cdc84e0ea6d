// The operations on batches that xsimd lacks. Each set's file overloads those below on its registers, and sets that
// share registers share them. The portable forms that follow serve any set without an overload of its own.
//
//   load_int32(p, Arch{}):           as many codes from p as there are int32 lanes, each widened.
//   load_int16(p, Arch{}):           the same from 8-bit codes to int16 lanes.
//   load_interleaved(p, q, Arch{}):  the int16 lanes p[0], q[0], p[1], q[1] and so on, from uint8 codes.
//   load_columns(row, Arch{}):       four batches; word i of batch j is word j of the 16 bytes at row(i).
//   narrow<T>(a, b):                 the int32 lanes of a, then of b, each saturated to the 16-bit type T.
//   narrow<T>(a, b, c, d):           the same for four batches and an 8-bit type.
//   pair_bytes(a, b):                four batches that hold every pair (a[i], b[i]) as two int16 lanes, in any order.
//   unpair_bytes(sums):              four batches of int32 in that order, saturated to uint8 and put back in the first.
//   multiply_high(a, b):             floor(a * b / 2^32) in each int32 lane.
//   round_to_int32(a):               the integer nearest to each float lane, ties to even, for |a| < 2^31.
//
// A set with a `register_table` also has:
//   join_bytes(low, high):           two batches of low + 256 * high, in "join order", whichever is cheapest.
//   pack_bytes(words):               the inverse of join_bytes(bytes, 0), saturating to [0, 255].
//   to_join_order(bytes):            bytes that join into their own order. Only if that differs from join order.
//   from_join_order(bytes):          its inverse, which repairs what was packed from words in order.
//   multiply_q15(a, b):              on int16 lanes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include <requant/simd/arch.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <std::size_t Size, class Arch>
using byte_table = register_table<Size, typename Arch::registers>;

template <class Arch, std::size_t Size = 16>
concept has_byte_table = requires { sizeof(byte_table<Size, Arch>); };

template <class Registers>
REQUANT_ALWAYS_INLINE auto to_join_order(xsimd::batch<std::uint8_t, Registers> bytes) noexcept {
  return bytes;
}

template <class Registers>
REQUANT_ALWAYS_INLINE auto from_join_order(xsimd::batch<std::uint8_t, Registers> bytes) noexcept {
  return bytes;
}

/// Lets a kernel read sums as it reads codes.
template <class Arch>
REQUANT_ALWAYS_INLINE int32_lanes<Arch> load_int32(const std::int32_t* sums, Arch) noexcept {
  return int32_lanes<Arch>::load_unaligned(sums);
}

/// sum += term, for one or two batches.
template <class T, class Registers>
REQUANT_ALWAYS_INLINE void add_in_place(xsimd::batch<T, Registers>& sum, xsimd::batch<T, Registers> term) noexcept {
  sum += term;
}

template <class T, class Registers>
REQUANT_ALWAYS_INLINE void add_in_place(xsimd::batch<T, Registers>& first_sum, xsimd::batch<T, Registers>& second_sum,
                                        xsimd::batch<T, Registers> first_term,
                                        xsimd::batch<T, Registers> second_term) noexcept {
  first_sum += first_term;
  second_sum += second_term;
}

template <class Left, class Right, class Registers>
REQUANT_ALWAYS_INLINE void add_in_place(xsimd::batch<std::int32_t, Registers>& sum,
                                        const fusible_product<Left, Right, Registers>& term) noexcept {
  sum = add_products(sum, term.left, term.right);
}

template <class Left, class Right, class Registers>
REQUANT_ALWAYS_INLINE void add_in_place(xsimd::batch<std::int32_t, Registers>& first_sum,
                                        xsimd::batch<std::int32_t, Registers>& second_sum,
                                        const fusible_product<Left, Right, Registers>& first_term,
                                        const fusible_product<Left, Right, Registers>& second_term) noexcept {
  add_in_place(first_sum, first_term);
  add_in_place(second_sum, second_term);
}

template <class Registers>
REQUANT_ALWAYS_INLINE void store_halves(xsimd::batch<std::uint8_t, Registers> bytes, std::uint8_t* first,
                                        std::uint8_t* second) noexcept {
  std::array<std::uint8_t, sizeof(bytes)> buffer;
  bytes.store_unaligned(buffer.data());
  std::memcpy(first, buffer.data(), buffer.size() / 2);
  std::memcpy(second, buffer.data() + buffer.size() / 2, buffer.size() / 2);
}

/// Stores four batches `stride` apart, which completes a transposition by `load_columns`.
template <class Registers>
REQUANT_ALWAYS_INLINE void store_rows(const std::array<xsimd::batch<std::int32_t, Registers>, 4>& rows,
                                      std::int32_t* target, std::size_t stride) noexcept {
  rows[0].store_unaligned(target);
  rows[1].store_unaligned(target + stride);
  rows[2].store_unaligned(target + 2 * stride);
  rows[3].store_unaligned(target + 3 * stride);
}

/// Word i is entries[indices[i]] and the entry after it.
template <class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<std::int16_t, Registers> gather_pairs(const std::int16_t* entries,
                                                                         const std::uint16_t* indices,
                                                                         Registers) noexcept {
  using words = xsimd::batch<std::int32_t, Registers>;
  std::array<std::int32_t, words::size> pairs;
  REQUANT_UNROLL(4)
  for (std::size_t lane = 0; lane < pairs.size(); ++lane) {
    std::memcpy(&pairs[lane], entries + indices[lane], sizeof(std::int32_t));
  }
  return reinterpret<std::int16_t>(words::load_unaligned(pairs.data()));
}

/// The even int16 lanes of a, and the odd ones of b.
template <class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<std::int16_t, Registers> merge_words(
    xsimd::batch<std::int16_t, Registers> a, xsimd::batch<std::int16_t, Registers> b) noexcept {
  const auto even = reinterpret<std::int16_t>(xsimd::batch<std::int32_t, Registers>(0xFFFF));
  return (a & even) | (b & ~even);
}

/// floor(a / 2^n) in each int32 lane, each with its own n in [0, 31].
template <class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<std::int32_t, Registers> shift_right_lanes(
    xsimd::batch<std::int32_t, Registers> a, xsimd::batch<std::int32_t, Registers> counts) noexcept {
  return a >> counts;
}

/// `round_to_int32` for any number but NaN, saturating at +-2^29, which leaves room to add a zero point.
template <class Registers>
REQUANT_ALWAYS_INLINE xsimd::batch<std::int32_t, Registers> round_saturated(xsimd::batch<float, Registers> a) noexcept {
  const xsimd::batch<float, Registers> limit(0x1p29F);
  return round_to_int32(xsimd::min(xsimd::max(a, -limit), limit));
}

template <class T, class Registers>
REQUANT_ALWAYS_INLINE T greatest_lane(xsimd::batch<T, Registers> a) noexcept {
  std::array<T, xsimd::batch<T, Registers>::size> lanes;
  a.store_unaligned(lanes.data());
  T greatest = lanes[0];
  for (const T lane : lanes) {
    greatest = std::max(greatest, lane);
  }
  return greatest;
}

/// a * b / 2^15, ties towards +infinity, unless both are -2^15.
constexpr std::int16_t multiply_q15(std::int16_t a, std::int16_t b) noexcept {
  return static_cast<std::int16_t>((a * b + (1 << 14)) >> 15);
}

/// `multiply_high` for results that are soon narrowed, and may be out of order until then.
template <class Registers>
class unordered_multiplier {
 public:
  using lanes = xsimd::batch<std::int32_t, Registers>;

  /// Which element's product a lane holds.
  static constexpr std::size_t element_in(std::size_t lane) noexcept { return lane; }

  REQUANT_ALWAYS_INLINE explicit unordered_multiplier(const std::int32_t* factors) noexcept
      : factors_(lanes::load_unaligned(factors)) {}

  /// floor(numbers[i] * factors[i] / 2^32).
  REQUANT_ALWAYS_INLINE lanes operator()(const std::int32_t* numbers) const noexcept {
    return multiply_high(lanes::load_unaligned(numbers), factors_);
  }

  REQUANT_ALWAYS_INLINE lanes operator()(lanes numbers) const noexcept { return multiply_high(numbers, factors_); }

  /// `narrow`, with the elements back in order.
  REQUANT_ALWAYS_INLINE static xsimd::batch<std::uint16_t, Registers> to_words(lanes a, lanes b) noexcept {
    return narrow<std::uint16_t>(a, b);
  }

  REQUANT_ALWAYS_INLINE static xsimd::batch<std::uint8_t, Registers> to_bytes(lanes a, lanes b, lanes c,
                                                                              lanes d) noexcept {
    return narrow<std::uint8_t>(a, b, c, d);
  }

 private:
  lanes factors_;
};

}  // namespace requant::detail::inline REQUANT_TARGET
