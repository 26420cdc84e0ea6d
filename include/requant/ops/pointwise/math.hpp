// The elementary functions.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <string_view>

#include <requant/ops/pointwise/function.hpp>

namespace requant::ops::inline REQUANT_TARGET {

/// The lowest integer wraps to itself.
struct neg : detail::pointwise<neg> {
  static constexpr std::string_view name = "Neg";
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    if constexpr (std::integral<T>) return static_cast<T>(0 - static_cast<std::uint64_t>(x));
    return -x;
  }
};

struct abs : detail::pointwise<abs> {
  static constexpr std::string_view name = "Abs";
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    return x < 0 ? neg{}(x) : x;
  }
};

struct sign : detail::pointwise<sign> {
  static constexpr std::string_view name = "Sign";
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    if (x > 0) return 1;
    return x < 0 ? -1 : x;
  }
};

/// Ties go to the even neighbour.
struct round : detail::pointwise<round> {
  static constexpr std::string_view name = "Round";
  template <class T>
  T operator()(T x) const {
    return std::nearbyint(x);
  }
};

struct reciprocal : detail::pointwise<reciprocal> {
  static constexpr std::string_view name = "Reciprocal";
  template <class T>
  T operator()(T x) const {
    return 1 / x;
  }
};

struct ceil : detail::pointwise<ceil> {
  static constexpr std::string_view name = "Ceil";
  auto operator()(auto x) const { return std::ceil(x); }
};

struct floor : detail::pointwise<floor> {
  static constexpr std::string_view name = "Floor";
  auto operator()(auto x) const { return std::floor(x); }
};

struct sqrt : detail::pointwise<sqrt> {
  static constexpr std::string_view name = "Sqrt";
  auto operator()(auto x) const { return std::sqrt(x); }
};

struct exp : detail::pointwise<exp> {
  static constexpr std::string_view name = "Exp";
  auto operator()(auto x) const { return std::exp(x); }
};

struct log : detail::pointwise<log> {
  static constexpr std::string_view name = "Log";
  auto operator()(auto x) const { return std::log(x); }
};

struct expm1 : detail::pointwise<expm1> {
  static constexpr std::string_view name = "Expm1";
  auto operator()(auto x) const { return std::expm1(x); }
};

struct log1p : detail::pointwise<log1p> {
  static constexpr std::string_view name = "Log1p";
  using signatures = forms<signature<float>, signature<double>>;  // it exists for its precision
  auto operator()(auto x) const { return std::log1p(x); }
};

struct erf : detail::pointwise<erf> {
  static constexpr std::string_view name = "Erf";
  auto operator()(auto x) const { return std::erf(x); }
};

struct sin : detail::pointwise<sin> {
  static constexpr std::string_view name = "Sin";
  auto operator()(auto x) const { return std::sin(x); }
};

struct cos : detail::pointwise<cos> {
  static constexpr std::string_view name = "Cos";
  auto operator()(auto x) const { return std::cos(x); }
};

struct tan : detail::pointwise<tan> {
  static constexpr std::string_view name = "Tan";
  auto operator()(auto x) const { return std::tan(x); }
};

struct asin : detail::pointwise<asin> {
  static constexpr std::string_view name = "Asin";
  auto operator()(auto x) const { return std::asin(x); }
};

struct acos : detail::pointwise<acos> {
  static constexpr std::string_view name = "Acos";
  auto operator()(auto x) const { return std::acos(x); }
};

struct atan : detail::pointwise<atan> {
  static constexpr std::string_view name = "Atan";
  auto operator()(auto x) const { return std::atan(x); }
};

struct sinh : detail::pointwise<sinh> {
  static constexpr std::string_view name = "Sinh";
  auto operator()(auto x) const { return std::sinh(x); }
};

struct cosh : detail::pointwise<cosh> {
  static constexpr std::string_view name = "Cosh";
  auto operator()(auto x) const { return std::cosh(x); }
};

struct tanh : detail::pointwise<tanh> {
  static constexpr std::string_view name = "Tanh";
  auto operator()(auto x) const { return std::tanh(x); }
};

struct asinh : detail::pointwise<asinh> {
  static constexpr std::string_view name = "Asinh";
  auto operator()(auto x) const { return std::asinh(x); }
};

struct acosh : detail::pointwise<acosh> {
  static constexpr std::string_view name = "Acosh";
  auto operator()(auto x) const { return std::acosh(x); }
};

struct atanh : detail::pointwise<atanh> {
  static constexpr std::string_view name = "Atanh";
  auto operator()(auto x) const { return std::atanh(x); }
};

}  // namespace requant::ops::inline REQUANT_TARGET
