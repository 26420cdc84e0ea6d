// Arithmetic on two operands, which broadcast.
#pragma once

#include <requant/ops/arithmetic/hypot.hpp>
#include <requant/ops/arithmetic/power.hpp>
#include <requant/ops/arithmetic/quotients.hpp>
#include <requant/ops/arithmetic/sums.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using arithmetic_family = family<add, sub, mul, div, mod, div_mod, pow, hypot, max, min, prelu>;

}  // namespace requant::ops::inline REQUANT_TARGET
