// The elementary functions.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>

#include <requant/ops/pointwise/family.hpp>
#include <requant/ops/pointwise/function.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<neg, Lazy> : detail::pointwise<neg> {
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    if constexpr (std::integral<T>) return static_cast<T>(0 - static_cast<std::uint64_t>(x));
    return -x;
  }
};

template <class Lazy>
struct definition<abs, Lazy> : detail::pointwise<abs> {
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    return x < 0 ? definition<neg>{}(x) : x;
  }
};

template <class Lazy>
struct definition<sign, Lazy> : detail::pointwise<sign> {
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    if (x > 0) return 1;
    return x < 0 ? -1 : x;
  }
};

template <class Lazy>
struct definition<round, Lazy> : detail::pointwise<round> {
  template <class T>
  T operator()(T x) const {
    return detail::math::nearbyint(x);
  }
};

template <class Lazy>
struct definition<reciprocal, Lazy> : detail::pointwise<reciprocal> {
  template <class T>
  T operator()(T x) const {
    return 1 / x;
  }
};

template <class Lazy>
struct definition<ceil, Lazy> : detail::pointwise<ceil> {
  auto operator()(auto x) const { return detail::math::ceil(x); }
};

template <class Lazy>
struct definition<floor, Lazy> : detail::pointwise<floor> {
  auto operator()(auto x) const { return detail::math::floor(x); }
};

template <class Lazy>
struct definition<sqrt, Lazy> : detail::pointwise<sqrt> {
  auto operator()(auto x) const { return detail::math::sqrt(x); }
};

template <class Lazy>
struct definition<exp, Lazy> : detail::pointwise<exp> {
  auto operator()(auto x) const { return detail::math::exp(x); }
};

template <class Lazy>
struct definition<log, Lazy> : detail::pointwise<log> {
  auto operator()(auto x) const { return detail::math::log(x); }
};

template <class Lazy>
struct definition<expm1, Lazy> : detail::pointwise<expm1> {
  auto operator()(auto x) const { return detail::math::expm1(x); }
};

template <class Lazy>
struct definition<log1p, Lazy> : detail::pointwise<log1p> {
  using signatures = forms<signature<float>, signature<double>, signature<wide_real>>;  // it exists for its precision
  auto operator()(auto x) const { return detail::math::log1p(x); }
};

template <class Lazy>
struct definition<erf, Lazy> : detail::pointwise<erf> {
  auto operator()(auto x) const { return detail::math::erf(x); }
};

template <class Lazy>
struct definition<sin, Lazy> : detail::pointwise<sin> {
  auto operator()(auto x) const { return detail::math::sin(x); }
};

template <class Lazy>
struct definition<cos, Lazy> : detail::pointwise<cos> {
  auto operator()(auto x) const { return detail::math::cos(x); }
};

template <class Lazy>
struct definition<tan, Lazy> : detail::pointwise<tan> {
  auto operator()(auto x) const { return detail::math::tan(x); }
};

template <class Lazy>
struct definition<asin, Lazy> : detail::pointwise<asin> {
  auto operator()(auto x) const { return detail::math::asin(x); }
};

template <class Lazy>
struct definition<acos, Lazy> : detail::pointwise<acos> {
  auto operator()(auto x) const { return detail::math::acos(x); }
};

template <class Lazy>
struct definition<atan, Lazy> : detail::pointwise<atan> {
  auto operator()(auto x) const { return detail::math::atan(x); }
};

template <class Lazy>
struct definition<sinh, Lazy> : detail::pointwise<sinh> {
  auto operator()(auto x) const { return detail::math::sinh(x); }
};

template <class Lazy>
struct definition<cosh, Lazy> : detail::pointwise<cosh> {
  auto operator()(auto x) const { return detail::math::cosh(x); }
};

template <class Lazy>
struct definition<tanh, Lazy> : detail::pointwise<tanh> {
  auto operator()(auto x) const { return detail::math::tanh(x); }
};

template <class Lazy>
struct definition<asinh, Lazy> : detail::pointwise<asinh> {
  auto operator()(auto x) const { return detail::math::asinh(x); }
};

template <class Lazy>
struct definition<acosh, Lazy> : detail::pointwise<acosh> {
  auto operator()(auto x) const { return detail::math::acosh(x); }
};

template <class Lazy>
struct definition<atanh, Lazy> : detail::pointwise<atanh> {
  auto operator()(auto x) const { return detail::math::atanh(x); }
};

}  // namespace requant::ops
