// The functions of single codes that TFLite Micro computes in another way than LiteRT.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include <requant/formats/tflite/import/code_functions.hpp>

namespace requant::detail::tflite::reading {

/// The sigmoid or tanh of int8 codes, in fixed point with four whole bits. The result has a fixed scale.
REQUANT_LAZY code_function micro_byte_sigmoid(const encoding& x, bool is_tanh) {
  using math = fixed_functions<32>;
  constexpr int whole_bits = 4;
  const multiplier to_fixed = multiplier_for(std::ldexp(double{x.map.scale}, 31 - whole_bits));
  const double radius = std::floor(std::ldexp(15.0, to_fixed.shift - whole_bits));
  return [=](std::int64_t code) -> std::int64_t {
    const std::int64_t steps = code - x.map.zero_point;
    if (static_cast<double>(std::abs(steps)) >= radius) return steps > 0 ? INT8_MAX : INT8_MIN;
    if (is_tanh) return shift_right_away(math::tanh(times(steps, to_fixed), whole_bits), 24);
    return shift_right_away(math::sigmoid(times(steps, to_fixed), whole_bits), 23) + INT8_MIN;
  };
}

/// RELU6 holds the stored numbers between the input's codes for 0 and 6, and does not rescale.
REQUANT_LAZY code_function micro_relu6(const encoding& x) {
  const std::int64_t six = nearest(6 / x.map.scale) + x.map.zero_point;
  return [=](std::int64_t code) { return std::clamp<std::int64_t>(code, x.map.zero_point, six); };
}

}  // namespace requant::detail::tflite::reading
