// What the writers of integer layers share: multipliers, tables, thresholds, and layers that help.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <requant/compass/ir/recoding.hpp>
#include <requant/compass/ir/weighted_layer.hpp>
#include <requant/core/function_ref.hpp>

namespace requant::detail::compass {

// ---- Attributes ----

/// A list of numbers as `KEY_value`, with its `KEY_type`.
REQUANT_LAZY void set_typed_list(layer& target, std::string_view key, const shape& numbers, std::string_view type) {
  target.set(text(key, "_value"), numbers);
  target.set(text(key, "_type"), std::vector(numbers.size(), type));
}

REQUANT_LAZY void set_multiplier_list(layer& target, const std::vector<multiplier>& scales,
                                      std::string_view prefix = "") {
  const stated_multipliers lists = stated_multipliers::of(scales);
  set_typed_list(target, text(prefix, "scale"), lists.mantissas, "uint16");
  set_typed_list(target, text(prefix, "shift"), lists.shifts, "int8");
}

/// The result's multiplier, then a whole factor for each of two operands.
REQUANT_LAZY void set_factors(layer& target, multiplier scale, std::int64_t first = 1, std::int64_t second = 1) {
  set_multiplier(target, scale);
  set_typed_list(target, "scale", {scale.mantissa, first, second}, "uint16");
}

/// The steps of `x` that a number must exceed in order to exceed `real`.
REQUANT_LAZY std::int64_t threshold_steps(double real, const port& x) {
  return static_cast<std::int64_t>(std::clamp<double>(std::floor(real * x.scale), -0x1p30, 0x1p30));
}

REQUANT_LAZY std::int64_t code_for(double real, const port& x) {
  return x.codes.clamp(round_half_even(std::clamp(real * x.scale, -0x1p62, 0x1p62)) - x.zp);
}

// ---- Tables ----

/// Tables of wider codes are interpolated.
inline constexpr int most_table_bits = 10;

/// Stores `function` of the real numbers of `x`, from the lowest code of its type on, in the codes of `result`.
REQUANT_LAZY void set_table(layer& target, std::string_view key, const port& x, const port& result,
                            function_ref<double(double)> function) {
  require(x.format.bits <= 16, "a table cannot be read with ", x.format.name);
  const std::int64_t spacing = std::int64_t{1} << std::max(x.format.bits - most_table_bits, 0);
  shape entries;
  for (std::int64_t code = x.format.codes().min; code <= x.format.codes().max; code += spacing) {
    entries.push_back(code_for(function(static_cast<double>(code + x.zp) / x.scale), result));
  }
  target.set_constant(key, vector_tensor(entries), result.format);
}

/// Stores real numbers in the codes of `like`.
REQUANT_LAZY void set_coded(layer& target, std::string_view key, const tensor& reals, const port& like) {
  target.set_constant(key, quantize_tensor(reals, like.quantized()), like.format);
}

REQUANT_LAZY double greatest_magnitude(const tensor& reals) {
  double greatest = 0;
  for (const float real : reals.values<float>()) {
    greatest = std::max<double>(greatest, std::abs(real));
  }
  return greatest;
}

// ---- Layers ----

/// A new tensor of `like`, in the shape of `a`, that holds `method` of the steps of `a` and `b`, times `scale`.
REQUANT_LAZY port add_eltwise(const node_export& out, std::string_view method, const port& a, const port& b,
                              const port& like, multiplier scale = {1, 0},
                              std::array<std::int64_t, 2> factors = {1, 1}) {
  layer& added = out.add("Eltwise", {a, b}, {out.temporary(like.with_extents(a.extents))});
  added.set("method", method);
  added.set("with_activation", "NONE");
  if (method == "MUL") {
    set_multiplier(added, scale);
  } else {
    set_factors(added, scale, factors[0], factors[1]);
  }
  return added.top();
}

/// A Constant layer of `like` that holds `row` on its last axis, and broadcasts against it.
REQUANT_LAZY port add_row(const node_export& out, const shape& row, const port& like) {
  return out.add_constant(tensor(with_rank(shape{std::ssize(row)}, like.rank()), row), like);
}

/// Plain words that hold the steps of `x` times `factor`.
REQUANT_LAZY port add_fixed_point(const node_export& out, const port& x, double factor) {
  port result = out.temporary(words(1).with_extents(x.extents));
  add_scaling(out, x, result, rescaling(factor));
  return result;
}

}  // namespace requant::detail::compass
