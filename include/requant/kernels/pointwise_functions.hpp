// The functions of one number, each as its operator computes it. They take floats and wide numbers, and the first five
// take plain integers too.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <numbers>
#include <type_traits>

#include <requant/core/wide_math.hpp>

namespace requant::functions {

/// The lowest integer wraps to itself.
template <class T>
constexpr T neg(T x) noexcept {
  if constexpr (std::integral<T>) return static_cast<T>(0 - static_cast<std::uint64_t>(x));
  return -x;
}

template <class T>
constexpr T abs(T x) noexcept {
  return x < 0 ? neg(x) : x;
}

template <class T>
constexpr T sign(T x) noexcept {
  if (x > 0) return 1;
  return x < 0 ? -1 : x;
}

template <class T>
constexpr T relu(T x) noexcept {
  return x < 0 ? 0 : x;
}

/// Where the bounds cross, the upper one wins.
template <class T>
constexpr T clip(T x, std::type_identity_t<T> low, std::type_identity_t<T> high) noexcept {
  return std::min(std::max(x, low), high);
}

using detail::math::acos, detail::math::asin, detail::math::atan;
using detail::math::acosh, detail::math::asinh, detail::math::atanh;
using detail::math::ceil, detail::math::floor, detail::math::sqrt, detail::math::erf;
using detail::math::cos, detail::math::sin, detail::math::tan;
using detail::math::cosh, detail::math::sinh, detail::math::tanh;
using detail::math::exp, detail::math::expm1, detail::math::log, detail::math::log1p;

/// Ties go to the even neighbour.
template <class T>
constexpr T round(T x) noexcept {
  return detail::math::nearbyint(x);
}

template <class T>
constexpr T reciprocal(T x) noexcept {
  return 1 / x;
}

template <class T>
constexpr T relu6(T x) noexcept {
  return std::clamp<T>(x, 0, 6);
}

template <class T>
constexpr T leaky_relu(T x, float alpha) noexcept {
  return x < 0 ? alpha * x : x;
}

template <class T>
constexpr T thresholded_relu(T x, float alpha) noexcept {
  return x > alpha ? x : 0;
}

template <class T>
constexpr T elu(T x, float alpha) noexcept {
  return x < 0 ? alpha * expm1(x) : x;
}

template <class T>
constexpr T celu(T x, float alpha) noexcept {
  return x < 0 ? alpha * expm1(x / alpha) : x;
}

template <class T>
constexpr T selu(T x, float alpha, float gamma) noexcept {
  return gamma * elu(x, alpha);
}

template <class T>
constexpr T sigmoid(T x) noexcept {
  return 1 / (1 + exp(-x));
}

template <class T>
constexpr T swish(T x, float alpha) noexcept {
  return x * sigmoid(alpha * x);
}

template <class T>
constexpr T hard_sigmoid(T x, float alpha, float beta) noexcept {
  return std::clamp<T>(alpha * x + beta, 0, 1);
}

template <class T>
constexpr T hard_swish(T x) noexcept {
  return x * std::clamp<T>(x / 6 + T{0.5}, 0, 1);
}

template <class T>
constexpr T softplus(T x) noexcept {
  return std::max<T>(x, 0) + log1p(exp(-detail::math::abs(x)));
}

template <class T>
constexpr T softsign(T x) noexcept {
  return x / (1 + detail::math::abs(x));
}

template <class T>
constexpr T mish(T x) noexcept {
  return x * tanh(softplus(x));
}

template <class T>
constexpr T shrink(T x, float lambda, float bias) noexcept {
  if (x < -lambda) return x + bias;
  return x > lambda ? x - bias : 0;
}

template <class T>
constexpr T gelu(T x, bool through_tanh) noexcept {
  constexpr auto root_2 = static_cast<T>(std::numbers::sqrt2);
  constexpr auto slope = static_cast<T>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  constexpr auto bend = static_cast<T>(0.044715);
  if (!through_tanh) return x / 2 * (1 + erf(x / root_2));
  const T cubic = x + bend * x * x * x;
  return x / 2 * (1 + tanh(slope * cubic));
}

}  // namespace requant::functions
