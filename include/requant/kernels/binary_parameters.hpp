// The integers that the kernels of two operands need, derived once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include <requant/kernels/code_operands.hpp>
#include <requant/quant/elementwise_recipes.hpp>

namespace requant::detail {

/// a * b + c, rounded to float from a double in which the product of a float and a code is exact. That stands for a
/// fused multiply-add, and comes out the same whether or not the compiler makes one of it.
constexpr float code_multiply_add(std::int32_t code, float factor, float addend) noexcept {
  return static_cast<float>(code * static_cast<double>(factor) + addend);
}

/// ONNX Runtime's sum of raw codes, round(a * ratio_a + (b * ratio_b + offset)), as it is on CPUs with AVX2.
struct float_sum_recipe {
  float ratio_a = 0;
  float ratio_b = 0;
  float offset = 0;

  static constexpr float_sum_recipe of(const affine& a, const affine& b, const affine& y) noexcept {
    const float ratio_a = a.scale / y.scale;
    const float ratio_b = b.scale / y.scale;
    const float zeros = code_multiply_add(a.zero_point, ratio_a, static_cast<float>(b.zero_point) * ratio_b);
    return {ratio_a, ratio_b, static_cast<float>(y.zero_point) - zeros};
  }

  constexpr std::int32_t operator()(std::int32_t a, std::int32_t b) const noexcept {
    return saturate<qint<31>>(round_half_even(code_multiply_add(a, ratio_a, code_multiply_add(b, ratio_b, offset))));
  }
};

struct sum_parameters {
  sum_recipe recipe{};
  std::optional<float_sum_recipe> in_float{};
  binary_codes codes{};
  combination operation = combination::sum;
  std::int64_t a_reach = 0xFFFF;  ///< see `reach_of`
  std::int64_t b_reach = 0xFFFF;

  static constexpr sum_parameters of(combination operation, arithmetic_kind kind, const encoding& a, const encoding& b,
                                     const encoding& y) noexcept {
    if (kind == arithmetic_kind::onnx && operation == combination::sum && std::max(reach_of(a), reach_of(b)) < 256) {
      return {.in_float = float_sum_recipe::of(a.map, b.map, y.map), .codes = {0, 0, {0, y.codes}}};
    }
    return {.recipe = sum_recipe_of(operation, kind, a, b, y),
            .codes = {a.map.zero_point, b.map.zero_point, {y.map.zero_point, y.codes}},
            .operation = operation,
            .a_reach = reach_of(a),
            .b_reach = reach_of(b)};
  }
};

/// Whether it is the default arithmetic's sum or difference of operands of more than 8 bits.
constexpr bool is_plain_wide_sum(const sum_parameters& parameters) noexcept {
  const sum_recipe& recipe = parameters.recipe;
  return parameters.operation <= combination::difference && recipe.rounds == rounding::ties_up &&
         recipe.a.weight == 1 && recipe.b.weight == 1 && recipe.a.scale && recipe.b.scale;
}

/// y = encode(rescale((a - a_zero) * (b - b_zero), scale))
struct product_parameters {
  multiplier scale;
  rounding rounds = rounding::ties_up;
  binary_codes codes{};
  bool fits_int32 = true;  ///< false only if both operands have 16 bits and lie off centre

  static constexpr product_parameters of(arithmetic_kind kind, const encoding& a, const encoding& b,
                                         const encoding& y) noexcept {
    return {.scale = product_multiplier(kind, a, b, y),
            .rounds = rules_of(kind).rounds,
            .codes = {a.map.zero_point, b.map.zero_point, {y.map.zero_point, y.codes}},
            .fits_int32 = qint<32>::codes.contains(reach_of(a) * reach_of(b))};
  }
};

/// Take each side to output codes with `fraction_bits` more bits.
struct hypotenuse_parameters {
  static constexpr int fraction_bits = 10;

  multiplier a;
  multiplier b;

  static constexpr hypotenuse_parameters of(const affine& a, const affine& b, const affine& y) noexcept {
    return {multiplier::nearest(power_of_two(fraction_bits) * a.scale / y.scale),
            multiplier::nearest(power_of_two(fraction_bits) * b.scale / y.scale)};
  }
};

}  // namespace requant::detail
