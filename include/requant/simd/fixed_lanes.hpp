// A register of int32, with one lane on `scalar`, so that a fixed-point formula has one body for every architecture.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/core/config.hpp>
#include <requant/simd/primitives.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <architecture Arch>
struct fixed_lanes {
  using type = batch<std::int32_t, Arch>;
  static constexpr std::size_t count = type::size;

  REQUANT_ALWAYS_INLINE static type load(const std::int32_t* source) noexcept { return type::load_unaligned(source); }
  REQUANT_ALWAYS_INLINE static void store(std::int32_t* target, type a) noexcept { a.store_unaligned(target); }

  REQUANT_ALWAYS_INLINE static type min(type a, type b) noexcept { return xsimd::min(a, b); }
  REQUANT_ALWAYS_INLINE static type max(type a, type b) noexcept { return xsimd::max(a, b); }
  REQUANT_ALWAYS_INLINE static type high_product(type a, type b) noexcept { return multiply_high(a, b); }
  REQUANT_ALWAYS_INLINE static type shift_right(type a, type counts) noexcept { return shift_right_lanes(a, counts); }

  /// a * b modulo 2^32.
  REQUANT_ALWAYS_INLINE static type low_product(type a, type b) noexcept {
    return reinterpret<std::int32_t>(reinterpret<std::uint32_t>(a) * reinterpret<std::uint32_t>(b));
  }

  REQUANT_ALWAYS_INLINE static std::int32_t sum(type a) noexcept { return sum_lanes(a); }
  REQUANT_ALWAYS_INLINE static std::int32_t greatest(type a) noexcept { return greatest_lane(a); }
};

template <architecture Arch>
  requires(!vector_architecture<Arch>)
struct fixed_lanes<Arch> {
  using type = std::int32_t;
  static constexpr std::size_t count = 1;

  static constexpr type load(const type* source) noexcept { return *source; }
  static constexpr void store(type* target, type a) noexcept { *target = a; }

  static constexpr type min(type a, type b) noexcept { return a < b ? a : b; }
  static constexpr type max(type a, type b) noexcept { return a < b ? b : a; }
  static constexpr type low_product(type a, type b) noexcept { return static_cast<type>(std::int64_t{a} * b); }
  static constexpr type high_product(type a, type b) noexcept { return static_cast<type>((std::int64_t{a} * b) >> 32); }
  static constexpr type shift_right(type a, type bits) noexcept { return a >> bits; }

  static constexpr type sum(type a) noexcept { return a; }
  static constexpr type greatest(type a) noexcept { return a; }
};

template <class Arch>
using fixed_batch = typename fixed_lanes<Arch>::type;

}  // namespace requant::detail::inline REQUANT_TARGET
