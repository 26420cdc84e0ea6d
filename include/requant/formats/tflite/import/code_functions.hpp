// The functions that LiteRT's reference kernels apply to single codes. Floats are as wide as there.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <vector>

#include <requant/core/fixed_point.hpp>
#include <requant/formats/tflite/import/integer_steps.hpp>
#include <requant/kernels/table_softmax.hpp>
#include <requant/quant/encoding.hpp>
#include <requant/quant/fixed_functions.hpp>

namespace requant::detail::tflite::reading {

/// Its results are clamped to the output's codes afterwards.
using code_function = std::function<std::int64_t(std::int64_t)>;

/// Ties go away from zero. It saturates, and NaN gives 0.
REQUANT_LAZY std::int64_t nearest(double number) { return qint<32>::codes.clamp(round_half_even(std::round(number))); }

REQUANT_LAZY std::int64_t times(std::int64_t number, multiplier scale) {
  return rescale(number, scale, rounding::twice);
}

/// 513 points that span the 16-bit codes. Each is moved by half of the error that the line to the next would have.
template <class Real>
std::vector<std::int32_t> curve_of(function_ref<Real(Real)> function, Real input_scale, std::int32_t input_zero,
                                   Real output_scale) {
  const Real lowest = input_scale * static_cast<Real>(INT16_MIN - input_zero);
  const Real highest = input_scale * static_cast<Real>(INT16_MAX - input_zero);
  const Real step = (highest - lowest) / (softmax_curve_points - 1);
  const Real steps_in_one = 65536 / (output_scale * INT16_MAX - output_scale * INT16_MIN);
  const auto at = [&](Real x) { return function(x) * steps_in_one; };
  std::vector<std::int32_t> points;
  for (std::size_t i = 0; i + 1 < softmax_curve_points; ++i) {
    const Real left = lowest + static_cast<Real>(i) * step;
    const Real here = std::round(at(left));
    const Real on_line = std::round((at(lowest + static_cast<Real>(i + 1) * step) + here) / 2);
    const Real excess = on_line - std::round(at(left + step / 2));
    points.push_back(saturate<qint<16>>(nearest(here - std::round(excess / 2))));
  }
  points.push_back(saturate<qint<16>>(nearest(at(highest))));
  return points;
}

/// Any function: rounded at each 8-bit code, or interpolated between 16-bit ones.
REQUANT_LAZY code_function sampled(const std::function<float(float)>& function, const encoding& x, const encoding& y) {
  if (x.codes.bits() > 8) {
    require(x.codes == qint<16>::codes && y.map.zero_point == 0, "16-bit codes must be signed, with a zero point of 0");
    return [points = curve_of<float>(function, x.map.scale, x.map.zero_point, y.map.scale)](std::int64_t code) {
      return on_curve(points, code);
    };
  }
  return [=](std::int64_t code) {
    const float real = x.map.scale * static_cast<float>(code - x.map.zero_point);
    return nearest(function(real) * (1 / y.map.scale)) + y.map.zero_point;
  };
}

REQUANT_LAZY float gelu_by_erfc(float x) { return 0.5F * x * std::erfc(x * -0.70710678F); }

REQUANT_LAZY float gelu_by_tanh(float x) {
  return 0.5F * x * (1 + std::tanh(0.79788456F * (x + 0.044715F * x * x * x)));
}

REQUANT_LAZY code_function sampled_log(const encoding& x, const encoding& y) {
  const auto lowest = static_cast<float>(y.map.dequantize(y.codes.min));
  return sampled([lowest](float real) { return real <= 0 ? lowest : std::log(real); }, x, y);
}

REQUANT_LAZY code_function sampled_rsqrt(const encoding& x, const encoding& y) {
  const float most = INT16_MAX * y.map.scale;
  return sampled([most](float real) { return real <= 0 ? most : 1 / std::sqrt(real); }, x, y);
}

/// x from zero up, and slope * x below.
REQUANT_LAZY code_function two_slopes(const encoding& x, const encoding& y, float slope) {
  const multiplier above = multiplier_for(double{x.map.scale} / y.map.scale);
  const multiplier below = multiplier_for(double{x.map.scale} * slope / y.map.scale);
  return [=](std::int64_t code) {
    const std::int64_t steps = code - x.map.zero_point;
    return times(steps, steps >= 0 ? above : below) + y.map.zero_point;
  };
}

/// The sigmoid at 0, 1/24, 2/24 and so on, in units of 2^-16. LiteRT's is one above the nearest at some places.
REQUANT_LAZY std::vector<std::int64_t> sigmoid_points() {
  constexpr auto raised = std::to_array<std::uint8_t>({4,  8,  12, 14, 15, 16, 17, 19, 20,  21,  22,  25,  27,  28, 29,
                                                       30, 31, 33, 34, 35, 37, 39, 40, 41,  43,  44,  45,  46,  49, 50,
                                                       54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255});
  std::vector<std::int64_t> points(256);
  for (std::size_t i = 0; i < points.size(); ++i) {
    points[i] = nearest(65536 / (1 + std::exp(static_cast<double>(i) / -24))) + std::ranges::count(raised, i);
  }
  return points;
}

/// The sigmoid or tanh of 16-bit codes, in units of 2^-15. Both are read from the sigmoid's points.
REQUANT_LAZY code_function word_sigmoid(const encoding& x, const encoding& y, bool is_tanh) {
  require(x.codes == qint<16>::codes && x.map.zero_point == 0 && y.map.zero_point == 0 &&
              std::abs(std::log2(y.map.scale) + 15) < 1e-3,
          "its 16-bit codes must have zero points of 0, and its result a scale of 2^-15");
  const auto is_near = [&](int exponent) { return std::abs(std::log2(double{x.map.scale}) - exponent) < 1e-3; };
  double factor = x.map.scale * 4096.0 * 3;
  if (is_near(-12) || (is_tanh && is_near(-11))) factor = is_near(-12) ? 3 : 6;
  int shift = 0;
  for (; factor <= 32767.0 / 2 && shift <= 30; ++shift) {
    factor *= 2;
  }
  const int fraction_bits = is_tanh ? 8 : 9;
  return [=, points = sigmoid_points(), whole = nearest(std::floor(factor))](std::int64_t code) {
    const std::int64_t place = shift_right_rounded(code * whole, shift);
    const auto index = static_cast<std::size_t>(std::abs(place) >> fraction_bits);
    std::int64_t upper = is_tanh ? 0xFFFF << 8 : 0x7FFF << 10;
    if (index + 1 < points.size()) {
      const std::int64_t fraction = std::abs(place) % (1 << fraction_bits);
      upper = (points[index] << fraction_bits) + fraction * (points[index + 1] - points[index]);
    }
    if (!is_tanh) return shift_right_rounded(place >= 0 ? upper : (1 << 25) - upper - 1, 10);
    return shift_right_rounded(place >= 0 ? upper - (1 << 23) : (1 << 23) - upper - 1, 8);
  };
}

/// x * clamp(x / 6 + 1 / 2, 0, 1) for 8-bit codes, in 16-bit words.
REQUANT_LAZY code_function byte_hard_swish(const encoding& x, const encoding& y) {
  using math = fixed_functions<16>;
  const float fine_scale = x.map.scale / 128;
  const multiplier to_output = multiplier_for(fine_scale / y.map.scale);
  const multiplier to_gate = multiplier_for(fine_scale / (3.0F / 32768));
  require(x.codes.bits() <= 8 && to_output.shift >= 31, "it needs 8-bit codes, of scales that are not far apart");
  return [=](std::int64_t code) {
    const std::int64_t fine = (code - x.map.zero_point) * 128;
    const int exponent = std::min(31 - to_gate.shift, 31);
    std::int64_t gate =
        math::times(math::raised(fine, std::max(exponent - 1, 0)), reduced_multiplier(to_gate).mantissa);
    gate = exponent > 0 ? math::raised(gate, 1) : shift_right_away(gate, -exponent);
    const std::int64_t product = (gate + 32768) / 2 * math::times(fine, reduced_multiplier(to_output).mantissa) / 32768;
    return shift_right_away(product, to_output.shift - 31) + y.map.zero_point;
  };
}

/// 2^20 / sqrt(steps) for a positive number of up to 16 bits, by five of Newton's steps in Q3.
REQUANT_LAZY std::int64_t inverse_root(std::int64_t steps) {
  using math = fixed_functions<32>;
  if (steps == 1) return 1 << 20;
  const int pairs = (31 - magnitude_bits(steps)) / 2 - 1;
  const std::int64_t half = shift_right_away((steps << (2 * pairs)) / 2, 1);
  std::int64_t root = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const std::int64_t cube = math::raised(math::times(math::times(root, root), root), 6);
    root = math::raised(math::times(3 << 27, root) - math::times(half, cube), 3);
  }
  constexpr std::int64_t root_of_half = 1'518'500'250;
  const std::int64_t mantissa = math::times(root, root_of_half) << std::max(pairs - 11, 0);
  return times(1, {saturate<qint<32>>(mantissa), 11 + std::max(11 - pairs, 0)});
}

/// LiteRT stops at a negative number. Here it gives what zero does, the highest code. It takes the root of the
/// scale in float, and TFLite Micro in double.
template <class Real = float>
code_function newton_rsqrt(const encoding& x, const encoding& y) {
  multiplier scale = multiplier_for(1.0 / (std::sqrt(Real{x.map.scale}) * y.map.scale));
  scale.shift += 20;
  return [=](std::int64_t code) {
    return code <= x.map.zero_point ? y.codes.max
                                    : times(inverse_root(code - x.map.zero_point), scale) + y.map.zero_point;
  };
}

/// What `kernels::table_softmax` takes for codes of this width. `step` is beta times their scale. LiteRT
/// computes the curves for 16 bits in double, and TFLite Micro in float.
template <class Real = double>
std::vector<std::int32_t> softmax_table(int bits, double step) {
  std::vector<std::int32_t> entries;
  if (bits <= 8) {
    const multiplier scale = multiplier_for(std::min<double>(step * (1 << 26), INT32_MAX));
    require(scale.shift <= 31 && scale.mantissa > 0, "its input's scale is too small");
    const std::int64_t farthest = (std::int64_t{31} << 26) >> (31 - scale.shift);
    entries.resize(byte_softmax_entries);
    for (std::int64_t distance = 0; distance < std::ssize(entries) && distance <= farthest; ++distance) {
      entries[distance] = static_cast<std::int32_t>(fixed_functions<32>::exp(times(-distance, scale), 5));
    }
    return entries;
  }
  const auto exponential = [](Real x) { return std::exp(x); };
  const auto reciprocal = [](Real x) { return 1 / (1 + x); };
  entries = curve_of<Real>(exponential, Real{10} / 65535, INT16_MAX, Real{2} / 65535);
  std::ranges::copy(curve_of<Real>(reciprocal, Real{1} / 65535, INT16_MIN, Real{2} / 65535),
                    std::back_inserter(entries));
  const multiplier scale = multiplier_for(step / (10.0 / 65535));
  entries.insert(entries.end(), {scale.mantissa, scale.shift});
  return entries;
}

}  // namespace requant::detail::tflite::reading
