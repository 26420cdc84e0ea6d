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
  auto operator()(auto x) const { return functions::neg(x); }
};

template <class Lazy>
struct definition<abs, Lazy> : detail::pointwise<abs> {
  using signatures = detail::float_and_integer_forms;
  auto operator()(auto x) const { return functions::abs(x); }
};

template <class Lazy>
struct definition<sign, Lazy> : detail::pointwise<sign> {
  using signatures = detail::float_and_integer_forms;
  auto operator()(auto x) const { return functions::sign(x); }
};

template <class Lazy>
struct definition<round, Lazy> : detail::pointwise<round> {
  auto operator()(auto x) const { return functions::round(x); }
};

template <class Lazy>
struct definition<reciprocal, Lazy> : detail::pointwise<reciprocal> {
  auto operator()(auto x) const { return functions::reciprocal(x); }
};

template <class Lazy>
struct definition<ceil, Lazy> : detail::pointwise<ceil> {
  auto operator()(auto x) const { return functions::ceil(x); }
};

template <class Lazy>
struct definition<floor, Lazy> : detail::pointwise<floor> {
  auto operator()(auto x) const { return functions::floor(x); }
};

template <class Lazy>
struct definition<sqrt, Lazy> : detail::pointwise<sqrt> {
  auto operator()(auto x) const { return functions::sqrt(x); }
};

template <class Lazy>
struct definition<exp, Lazy> : detail::pointwise<exp> {
  auto operator()(auto x) const { return functions::exp(x); }
};

template <class Lazy>
struct definition<log, Lazy> : detail::pointwise<log> {
  auto operator()(auto x) const { return functions::log(x); }
};

template <class Lazy>
struct definition<expm1, Lazy> : detail::pointwise<expm1> {
  auto operator()(auto x) const { return functions::expm1(x); }
};

template <class Lazy>
struct definition<log1p, Lazy> : detail::pointwise<log1p> {
  using signatures = forms<signature<float>, signature<double>, signature<wide_real>>;  // it exists for its precision
  auto operator()(auto x) const { return functions::log1p(x); }
};

template <class Lazy>
struct definition<erf, Lazy> : detail::pointwise<erf> {
  auto operator()(auto x) const { return functions::erf(x); }
};

template <class Lazy>
struct definition<sin, Lazy> : detail::pointwise<sin> {
  auto operator()(auto x) const { return functions::sin(x); }
};

template <class Lazy>
struct definition<cos, Lazy> : detail::pointwise<cos> {
  auto operator()(auto x) const { return functions::cos(x); }
};

template <class Lazy>
struct definition<tan, Lazy> : detail::pointwise<tan> {
  auto operator()(auto x) const { return functions::tan(x); }
};

template <class Lazy>
struct definition<asin, Lazy> : detail::pointwise<asin> {
  auto operator()(auto x) const { return functions::asin(x); }
};

template <class Lazy>
struct definition<acos, Lazy> : detail::pointwise<acos> {
  auto operator()(auto x) const { return functions::acos(x); }
};

template <class Lazy>
struct definition<atan, Lazy> : detail::pointwise<atan> {
  auto operator()(auto x) const { return functions::atan(x); }
};

template <class Lazy>
struct definition<sinh, Lazy> : detail::pointwise<sinh> {
  auto operator()(auto x) const { return functions::sinh(x); }
};

template <class Lazy>
struct definition<cosh, Lazy> : detail::pointwise<cosh> {
  auto operator()(auto x) const { return functions::cosh(x); }
};

template <class Lazy>
struct definition<tanh, Lazy> : detail::pointwise<tanh> {
  auto operator()(auto x) const { return functions::tanh(x); }
};

template <class Lazy>
struct definition<asinh, Lazy> : detail::pointwise<asinh> {
  auto operator()(auto x) const { return functions::asinh(x); }
};

template <class Lazy>
struct definition<acosh, Lazy> : detail::pointwise<acosh> {
  auto operator()(auto x) const { return functions::acosh(x); }
};

template <class Lazy>
struct definition<atanh, Lazy> : detail::pointwise<atanh> {
  auto operator()(auto x) const { return functions::atanh(x); }
};

}  // namespace requant::ops
