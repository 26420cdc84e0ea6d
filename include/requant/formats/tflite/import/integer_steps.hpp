// Arithmetic on codes that no operator has, spelt out in plain int64.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/formats/tflite/settled_builder.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::detail::tflite::reading {

REQUANT_LAZY multiplier multiplier_for(double ratio) {
  require(std::isfinite(ratio), "its scales are too far apart");
  return arithmetic::tflite::from_ratio(ratio);
}

/// The codes less their zero point.
REQUANT_LAZY value_id steps_of(settled_builder& add, value_id codes) {
  const std::int32_t zero_point = add[codes].quantized.value().per_tensor().zero_point;
  const value_id numbers = add.cast(add.relabel(codes, std::nullopt), dtype::int64);
  return zero_point == 0 ? numbers : add(ops::sub::name, {numbers, add.make.integer(zero_point)});
}

REQUANT_LAZY value_id held_within(settled_builder& add, value_id x, code_range kept) {
  return add(ops::min::name, {add(ops::max::name, {x, add.make.integer(kept.min)}), add.make.integer(kept.max)});
}

REQUANT_LAZY value_id codes_from(settled_builder& add, value_id steps, const quantization& wanted) {
  const value_id codes = add(ops::add::name, {steps, add.make.integer(wanted.per_tensor().zero_point)});
  return add.relabel(add.cast(held_within(add, codes, wanted.codes), wanted.storage()), wanted);
}

/// (x + nudge) >> shift, with one nudge for negative numbers and another for the rest.
REQUANT_LAZY value_id nudged_down(settled_builder& add, value_id x, const shape& if_negative, const shape& otherwise,
                                  const shape& shifts) {
  const auto list = [&](const shape& numbers) {
    return numbers.size() == 1 ? add.make.integer(numbers.front()) : add.make.integers(numbers);
  };
  const value_id is_negative = add(ops::less::name, {x, add.make.integer(0)});
  const value_id nudge = add(ops::where::name, {is_negative, list(if_negative), list(otherwise)});
  return add(ops::bit_shift::name, {add(ops::add::name, {x, nudge}), list(shifts)},
             {{"direction", std::string("RIGHT")}});
}

/// x / 2^shift, ties away from zero.
REQUANT_LAZY value_id shifted_down(settled_builder& add, value_id x, int shift) {
  require(0 <= shift && shift <= 31, "its scales are too far apart");
  if (shift == 0) return x;
  const std::int64_t half = std::int64_t{1} << (shift - 1);
  return nudged_down(add, x, {half - 1}, {half}, {shift});
}

/// x * scale with `rounding::twice`. There is one scale, or one for each index of the last axis.
REQUANT_LAZY value_id rescaled(settled_builder& add, value_id x, const std::vector<multiplier>& scales) {
  shape mantissas;
  shape shifts;
  shape if_negative;
  shape otherwise;
  for (const multiplier& scale : scales) {
    require(scale.shift >= 1, "its scales are too far apart");
    const std::int64_t half = std::int64_t{1} << (scale.shift - 1);
    const std::int64_t first_half = scale.shift > 31 ? 1 << 30 : 0;
    mantissas.push_back(scale.mantissa);
    shifts.push_back(scale.shift);
    if_negative.push_back(half - first_half);
    otherwise.push_back(half + first_half);
  }
  const value_id factors = scales.size() == 1 ? add.make.integer(mantissas.front()) : add.make.integers(mantissas);
  return nudged_down(add, add(ops::mul::name, {x, factors}), if_negative, otherwise, shifts);
}

}  // namespace requant::detail::tflite::reading
