// Arithmetic on two operands, which broadcast.
#pragma once

#include <limits>
#include <string_view>

#include <requant/graph/family.hpp>
#include <requant/ops/stated_multipliers.hpp>

namespace requant {
namespace detail {

/// The result is clamped to [min, max].
struct clamped_result {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
  stated_multipliers stated;

  void fields(auto& visit) {
    visit("min", min);
    visit("max", max);
    stated.fields(visit);
  }
};

}  // namespace detail

namespace ops {

struct add : detail::clamped_result {
  static constexpr std::string_view name = "Add";
};

struct sub : detail::clamped_result {
  static constexpr std::string_view name = "Sub";
};

struct mul : detail::clamped_result {
  static constexpr std::string_view name = "Mul";
};

/// Integers are truncated. Codes are rounded to nearest; a divisor of zero saturates them, and 0 / 0 is 0.
struct div {
  static constexpr std::string_view name = "Div";
};

/// The remainder has the sign of the divisor, or with `fmod` that of the dividend.
struct mod {
  static constexpr std::string_view name = "Mod";

  bool fmod = false;

  void fields(auto& visit) { visit("fmod", fmod); }
};

/// The quotient and the remainder of integers, which are both 0 where the divisor is. The quotient is rounded down, or
/// with `fmod` towards zero.
struct div_mod {
  static constexpr std::string_view name = "DivMod";

  bool fmod = false;

  void fields(auto& visit) { visit("fmod", fmod); }
};

/// The result has the type of the base; the exponent may have another.
struct pow {
  static constexpr std::string_view name = "Pow";
};

/// sqrt(a^2 + b^2), such as the magnitude of a spectrum. As one operator it never rounds the squares, whose range is
/// twice as many bits wide as the result's.
struct hypot {
  static constexpr std::string_view name = "Hypot";
};

struct max {
  static constexpr std::string_view name = "Max";
};

struct min {
  static constexpr std::string_view name = "Min";
};

/// y = x where x >= 0, and elsewhere x * slope.
struct prelu {
  static constexpr std::string_view name = "PRelu";
};

using arithmetic_family = family<add, sub, mul, div, mod, div_mod, pow, hypot, max, min, prelu>;

}  // namespace ops
}  // namespace requant
