// Stands in for xsimd on WebAssembly, which it serves only from version 11.2, and only under Emscripten. This is the
// part of its interface that the kernels use.
#pragma once

#include <requant/core/config.hpp>

#if defined(REQUANT_WASM_SIMD)

#include <wasm_simd128.h>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace requant::xsimd {

struct simd128 {
  static constexpr bool supported() noexcept { return true; }
};

/// All ones in each lane where a comparison holds.
struct batch_bool {
  v128_t data;

  friend batch_bool operator&(batch_bool a, batch_bool b) noexcept { return {wasm_v128_and(a.data, b.data)}; }
};

template <class T, class Registers>
class batch {
  /// Sums and products of integers wrap.
  using wrapping = typename std::conditional_t<std::integral<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  using vector [[gnu::vector_size(16)]] = T;
  using wrapping_vector [[gnu::vector_size(16)]] = wrapping;

 public:
  using value_type = T;

  static constexpr std::size_t size = sizeof(v128_t) / sizeof(T);

  batch() = default;
  batch(v128_t bits) noexcept : data_(bits) {}
  batch(T value) noexcept : batch(of(value - vector{})) {}  // a sum would lose the sign of a zero

  operator v128_t() const noexcept { return data_; }

  /// From and to the compiler's own vectors.
  static batch of(auto lanes) noexcept { return __builtin_bit_cast(v128_t, lanes); }
  vector lanes() const noexcept { return __builtin_bit_cast(vector, data_); }
  T get(std::size_t lane) const noexcept { return lanes()[lane]; }

  static batch load_unaligned(const T* source) noexcept { return wasm_v128_load(source); }
  void store_unaligned(T* target) const noexcept { wasm_v128_store(target, data_); }
  void store_aligned(T* target) const noexcept { store_unaligned(target); }

  friend batch operator+(batch a, batch b) noexcept { return of(a.wrapped() + b.wrapped()); }
  friend batch operator-(batch a, batch b) noexcept { return of(a.wrapped() - b.wrapped()); }
  friend batch operator*(batch a, batch b) noexcept { return of(a.wrapped() * b.wrapped()); }
  friend batch operator/(batch a, batch b) noexcept { return of(a.lanes() / b.lanes()); }
  friend batch operator-(batch a) noexcept { return of(-a.wrapped()); }

  friend batch operator&(batch a, batch b) noexcept { return wasm_v128_and(a, b); }
  friend batch operator|(batch a, batch b) noexcept { return wasm_v128_or(a, b); }
  friend batch operator^(batch a, batch b) noexcept { return wasm_v128_xor(a, b); }
  friend batch operator~(batch a) noexcept { return wasm_v128_not(a); }

  friend batch operator<<(batch a, int count) noexcept { return a << batch(static_cast<T>(count)); }
  friend batch operator>>(batch a, int count) noexcept { return a >> batch(static_cast<T>(count)); }
  friend batch operator<<(batch a, batch counts) noexcept { return of(a.wrapped() << counts.wrapped()); }
  friend batch operator>>(batch a, batch counts) noexcept { return of(a.lanes() >> counts.lanes()); }

  friend batch_bool operator<(batch a, batch b) noexcept { return {of(a.lanes() < b.lanes())}; }
  friend batch_bool operator==(batch a, batch b) noexcept { return {of(a.lanes() == b.lanes())}; }
  friend batch_bool operator!=(batch a, batch b) noexcept { return {of(a.lanes() != b.lanes())}; }

  batch& operator+=(batch other) noexcept { return *this = *this + other; }
  batch& operator|=(batch other) noexcept { return *this = *this | other; }

 private:
  wrapping_vector wrapped() const noexcept { return __builtin_bit_cast(wrapping_vector, data_); }

  v128_t data_;
};

using float_batch = batch<float, simd128>;

inline bool any(batch_bool holds) noexcept { return wasm_v128_any_true(holds.data); }

template <class T>
batch<T, simd128> select(batch_bool holds, batch<T, simd128> chosen, batch<T, simd128> otherwise) noexcept {
  return wasm_v128_bitselect(chosen, otherwise, holds.data);
}

template <std::integral T>
batch<T, simd128> min(batch<T, simd128> a, batch<T, simd128> b) noexcept {
  return batch<T, simd128>::of(__builtin_elementwise_min(a.lanes(), b.lanes()));
}

template <std::integral T>
batch<T, simd128> max(batch<T, simd128> a, batch<T, simd128> b) noexcept {
  return batch<T, simd128>::of(__builtin_elementwise_max(a.lanes(), b.lanes()));
}

template <class T>
  requires(sizeof(T) == 4)
T reduce_add(batch<T, simd128> a) noexcept {
  a += wasm_i32x4_shuffle(a, a, 2, 3, 0, 1);
  a += wasm_i32x4_shuffle(a, a, 1, 0, 3, 2);
  return a.get(0);
}

inline float_batch min(float_batch a, float_batch b) noexcept { return wasm_f32x4_pmin(a, b); }
inline float_batch max(float_batch a, float_batch b) noexcept { return wasm_f32x4_pmax(a, b); }
inline float_batch sub(float_batch a, float_batch b) noexcept { return a - b; }
inline float_batch sqrt(float_batch a) noexcept { return wasm_f32x4_sqrt(a); }
inline float_batch nearbyint(float_batch a) noexcept { return wasm_f32x4_nearest(a); }
inline float_batch to_float(batch<std::int32_t, simd128> a) noexcept { return wasm_f32x4_convert_i32x4(a); }
inline batch_bool isnan(float_batch a) noexcept { return {wasm_f32x4_ne(a, a)}; }

/// With two roundings.
inline float_batch fma(float_batch a, float_batch b, float_batch c) noexcept { return a * b + c; }

/// `function` of each lane in turn.
inline float_batch map_lanes(float_batch a, float (*function)(float)) noexcept {
  return wasm_f32x4_make(function(a.get(0)), function(a.get(1)), function(a.get(2)), function(a.get(3)));
}

// Scalar code calls these too.
inline float sqrt(float x) noexcept { return std::sqrt(x); }
inline float exp(float x) noexcept { return std::exp(x); }
inline float tanh(float x) noexcept { return std::tanh(x); }

inline float_batch exp(float_batch a) noexcept { return map_lanes(a, exp); }
inline float_batch tanh(float_batch a) noexcept { return map_lanes(a, tanh); }

}  // namespace requant::xsimd

#endif
