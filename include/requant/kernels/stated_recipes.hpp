// Sums and products whose multipliers are given, where a model's file leaves no choice.
#pragma once

#include <cstdint>

#include <requant/kernels/add.hpp>
#include <requant/kernels/multiply.hpp>

namespace requant {

/// The same sum or difference, as rescale(a_weight * a +- b_weight * b, scale) on codes less their zero points. The
/// weighted sum must fit 32 bits.
constexpr addition with_multipliers(addition how, const encoding& a, const encoding& b, const encoding& y,
                                    arithmetic_kind kind, multiplier scale, std::int32_t a_weight,
                                    std::int32_t b_weight) noexcept {
  how.parameters = {.recipe = {{a_weight}, {b_weight}, scale, detail::rules_of(kind).rounds},
                    .codes = {a.map.zero_point, b.map.zero_point, {y.map.zero_point, how.parameters.codes.y.codes}},
                    .operation = how.parameters.operation};
  return how;
}

/// The same product, as rescale(a * b, scale).
constexpr multiplication with_multipliers(multiplication how, multiplier scale) noexcept {
  how.parameters.scale = scale;
  return how;
}

}  // namespace requant
