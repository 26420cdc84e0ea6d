// How each arithmetic adds and multiplies two tensors whose scales differ.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/quant/arithmetic.hpp>
#include <requant/quant/encoding.hpp>

namespace requant::detail {

/// The largest |code - zero point|.
constexpr std::int64_t reach_of(const encoding& x) noexcept {
  return std::max(x.codes.max - x.map.zero_point, x.map.zero_point - x.codes.min);
}

constexpr bool fits_int16(const encoding& x) noexcept {
  return x.codes.min - x.map.zero_point >= -32768 && x.codes.max - x.map.zero_point <= 32767;
}

/// What is done with two operands once they share a scale.
enum class combination : std::uint8_t { sum, difference, maximum, minimum };

/// Brings an operand to the shared scale: weight * (code - zero_point), then rescaled if there is a multiplier.
struct alignment {
  std::int32_t weight = 1;
  std::optional<multiplier> scale{};
};

/// y = rescale(combine(align(a), align(b)), scale). Nothing before the last step leaves 32 bits.
struct sum_recipe {
  alignment a{};
  alignment b{};
  multiplier scale{};
  rounding rounds = rounding::ties_up;

  /// Whether the last step is a plain shift of two 15-bit weighted terms, which one multiply-add of pairs can do.
  bool is_shifted_pair = false;
};

/// 15-bit weights and one rounding. The result is within max(a, b) / (64 y) of a step of the correctly rounded one,
/// where a, b and y are the scales, and exact if they are powers of two.
constexpr sum_recipe shifted_pair_recipe(const encoding& a, const encoding& b, const encoding& y) noexcept {
  const double ratio_a = static_cast<double>(a.map.scale) / y.map.scale;
  const double ratio_b = static_cast<double>(b.map.scale) / y.map.scale;
  const int shift = std::min<std::int32_t>(multiplier::nearest(std::max(ratio_a, ratio_b), 15).shift, 22);
  const auto weight = [&](double ratio) {
    return std::int32_t{saturate<qint<16>>(round_half_even(ratio * power_of_two(shift)))};
  };
  return {.a = {weight(ratio_a)}, .b = {weight(ratio_b)}, .scale = {1, shift}, .is_shifted_pair = shift > 0};
}

/// The shared scale is the finest at which both operands stay within 2^26.
constexpr sum_recipe finest_scale_recipe(const encoding& a, const encoding& b, const encoding& y,
                                         const arithmetic_rules& rules) noexcept {
  const auto extent = [](const encoding& x) { return static_cast<double>(reach_of(x)) * x.map.scale; };
  const double unit = y.map.scale * power_of_two(floor_log2(std::max(extent(a), extent(b)) / y.map.scale) - 25);
  return {.a = {1, multiplier::nearest(a.map.scale / unit)},
          .b = {1, multiplier::nearest(b.map.scale / unit)},
          .scale = multiplier::nearest(unit / y.map.scale),
          .rounds = rules.rounds};
}

/// TensorFlow Lite's: the shared scale is twice the larger one, with `left_shift` fraction bits.
constexpr sum_recipe twice_larger_recipe(const encoding& a, const encoding& b, const encoding& y,
                                         const arithmetic_rules& rules, int left_shift) noexcept {
  const double shared = 2.0 * std::max(a.map.scale, b.map.scale);
  return {.a = {1 << left_shift, rules.from_ratio(a.map.scale / shared)},
          .b = {1 << left_shift, rules.from_ratio(b.map.scale / shared)},
          .scale = rules.from_ratio(shared / (power_of_two(left_shift) * y.map.scale)),
          .rounds = rules.rounds};
}

/// Compass's: each operand is weighted by the other's reciprocal scale, in at most 15 bits. All of it is in float.
constexpr sum_recipe compass_sum_recipe(combination operation, const encoding& a, const encoding& b,
                                        const encoding& y) noexcept {
  const arithmetic_rules rules = rules_of(arithmetic_kind::compass, y.codes.bits());
  const float steps_a = 1 / a.map.scale;
  const float steps_b = 1 / b.map.scale;
  if (operation == combination::sum && a.map == b.map) {
    return {.scale = rules.from_ratio((1 / y.map.scale) / steps_a), .rounds = rules.rounds};
  }
  const multiplier fixed_a = compass_multiplier(steps_a, 15);
  const multiplier fixed_b = compass_multiplier(steps_b, 15);
  const double common = power_of_two(std::max(fixed_a.shift, fixed_b.shift));
  auto weight_a = static_cast<float>(fixed_b.value() * common);
  auto weight_b = static_cast<float>(fixed_a.value() * common);
  float ratio = (1 / y.map.scale) / (steps_b * steps_a) / static_cast<float>(common);
  if (const float excess = std::max(weight_a, weight_b) / 32767; excess > 1) {
    weight_a /= excess;
    weight_b /= excess;
    ratio *= excess;
  }
  return {.a = {static_cast<std::int32_t>(round_half_even(weight_a))},
          .b = {static_cast<std::int32_t>(round_half_even(weight_b))},
          .scale = rules.from_ratio(ratio),
          .rounds = rules.rounds};
}

/// The target's own recipe where it has one for these widths, and otherwise the most accurate that is as fast.
/// (ONNX Runtime adds in float, which no `sum_recipe` describes: see `kernels/add.hpp`.)
constexpr sum_recipe sum_recipe_of(combination operation, arithmetic_kind kind, const encoding& a, const encoding& b,
                                   const encoding& y) noexcept {
  const std::int64_t reach = std::max(reach_of(a), reach_of(b));
  const bool is_narrow = reach < 256 && y.codes.max - y.codes.min < 256;
  const bool is_centred = fits_int16(a) && fits_int16(b);
  const bool has_one_width = (reach_of(a) < 256) == (reach_of(b) < 256);
  // A 16-bit multiplier could not raise an operand by 20 bits within TOSA's shifts.
  const arithmetic_rules rules = rules_of(kind == arithmetic_kind::tosa_16 ? arithmetic_kind::tosa : kind);
  switch (kind) {
    case arithmetic_kind::exact:
    case arithmetic_kind::akida:
    case arithmetic_kind::onnx:
      if (is_narrow) return shifted_pair_recipe(a, b, y);
      return finest_scale_recipe(a, b, y, rules_of(arithmetic_kind::exact));
    case arithmetic_kind::compass:
      return is_centred ? compass_sum_recipe(operation, a, b, y) : finest_scale_recipe(a, b, y, rules);
    default:
      if (reach < 256) return twice_larger_recipe(a, b, y, rules, 20);
      if (is_centred && has_one_width && rules.rounds == rounding::twice)
        return twice_larger_recipe(a, b, y, rules, 15);
      return finest_scale_recipe(a, b, y, rules);
  }
}

/// The multiplier of a product of two tensors. Compass sizes it by the output.
constexpr multiplier product_multiplier(arithmetic_kind kind, const encoding& a, const encoding& b,
                                        const encoding& y) noexcept {
  const arithmetic_rules rules = rules_of(kind, kind == arithmetic_kind::compass ? y.codes.bits() : 8);
  return rules.from_scales(a.map.scale, b.map.scale, y.map.scale);
}

}  // namespace requant::detail
