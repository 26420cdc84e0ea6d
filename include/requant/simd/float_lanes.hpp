// A register of floats, with one lane on `scalar`, so that a float kernel has one body for every architecture.
#pragma once

#include <cstddef>

#include <requant/simd/arch.hpp>
#include <requant/simd/hints.hpp>

namespace requant::detail::inline REQUANT_TARGET {

template <architecture Arch>
struct float_lanes {
  using type = batch<float, Arch>;
  static constexpr std::size_t count = type::size;

  REQUANT_ALWAYS_INLINE static type load(const float* source) noexcept { return type::load_unaligned(source); }
  REQUANT_ALWAYS_INLINE static void store(float* target, type lanes) noexcept { lanes.store_unaligned(target); }

  /// a * b + c, with one rounding or two.
  REQUANT_ALWAYS_INLINE static type multiply_add(type a, type b, type c) noexcept {
    return Arch::multiply_add(a, b, c);
  }

  /// The same with two roundings, as on `scalar`, whatever the compiler's flags allow it to fuse.
  REQUANT_ALWAYS_INLINE static type multiply_then_add(type a, type b, type c) noexcept {
    type product = a * b;
    keep_in_memory(product);
    return product + c;
  }

  /// NaN stays NaN, which `xsimd::min` and `xsimd::max` do not promise.
  REQUANT_ALWAYS_INLINE static type clamp(type x, type low, type high) noexcept {
    const type raised = xsimd::select(x < low, low, x);
    return xsimd::select(high < raised, high, raised);
  }
};

template <architecture Arch>
  requires(!vector_architecture<Arch>)
struct float_lanes<Arch> {
  using type = float;
  static constexpr std::size_t count = 1;

  static float load(const float* source) noexcept { return *source; }
  static void store(float* target, float lane) noexcept { *target = lane; }
  /// The product is rounded by itself, whether or not the CPU could fuse it with the sum.
  static float multiply_add(float a, float b, float c) noexcept {
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 12
    const float product = __builtin_assoc_barrier(a * b);
#else
    const float product = a * b;
#endif
    return product + c;
  }

  static float clamp(float x, float low, float high) noexcept {
    const float raised = x < low ? low : x;
    return high < raised ? high : raised;
  }
};

}  // namespace requant::detail::inline REQUANT_TARGET
