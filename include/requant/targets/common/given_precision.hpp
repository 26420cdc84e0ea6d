// The precision that a model was given inside. Its scales were chosen for those widths, and only samples could tell
// what narrower ones would lose.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/targets/target.hpp>

namespace requant::detail {

/// For each value, whether it is a result on its way out: nothing follows but conversions and moves, or the activation
/// of the layer that computes it. The quantizer gives those 16 bits because it costs nothing.
REQUANT_LAZY std::vector<bool> leaving_values(const graph& model, const registry& operators) {
  std::vector<bool> is_leaving(model.values.size(), true);
  std::vector<bool> meets_activation(model.values.size());
  for (const node& current : std::views::reverse(model.nodes)) {
    const auto leaves = [&](value_id id) { return id == no_value || (is_leaving[id] && !meets_activation[id]); };
    const bool passes_on = std::ranges::all_of(current.outputs, leaves);
    const bool converts = only_moves_data(current, operators) || current.is<ops::dequantize, ops::requantize>();
    for (const value_id id : current.inputs) {
      if (id == no_value || operators.has(current, trait::reads_shape) || (passes_on && converts)) continue;
      meets_activation[id] = true;
      is_leaving[id] = is_leaving[id] && passes_on && current.is<ops::table>();
    }
    if (!current.has_output(0) || !meets_activation[current.outputs[0]]) continue;
    const bool is_layer =
        operators.has(current, trait::weighted) || current.is<ops::add, ops::identity, ops::mul, ops::sub>();
    if (!is_layer) is_leaving[current.outputs[0]] = false;
  }
  return is_leaving;
}

/// Whether a node subtracts bytes on one scale without rounding. Its ninth bit is no more than they hold.
REQUANT_LAZY bool is_exact_difference(const node& subject, const graph& model) {
  if (!subject.is<ops::sub>() || !subject.has_input(0) || !subject.has_output(0)) return false;
  const std::optional<quantization>& x = model.values[subject.inputs[0]].quantized;
  const std::optional<quantization>& y = model.values[subject.outputs[0]].quantized;
  return x && y && x->maps == y->maps && y->codes == code_range{-UINT8_MAX, UINT8_MAX};
}

/// The activations and weights inside `model` that have more bits than `target` keeps.
REQUANT_LAZY std::vector<std::string> too_wide_for(const lowering_target& target, const graph& model,
                                                   const registry& operators) {
  std::vector<std::string> names;
  for_each_graph(model, [&](const graph& part) {
    const std::vector<bool> is_leaving = leaving_values(part, operators);
    const auto exceeds = [&](value_id id, int bits) {
      const value& held = part.values[id];
      return held.quantized && size_of(held.type) <= 2 && held.quantized->codes.bits() > bits;
    };
    for (const node& current : part.nodes) {
      if (operators.has(current, trait::weighted) && current.has_input(1) &&
          exceeds(current.inputs[1], target.weight_bits)) {
        names.push_back(current.name + " (weights)");
      }
      const auto is_too_wide = [&](value_id id) {
        if (id != no_value && part.values[id].type == dtype::wide) return true;
        return id != no_value && (&part != &model || !is_leaving[id]) && exceeds(id, target.activation_bits);
      };
      if (is_exact_difference(current, part)) continue;
      if (std::ranges::any_of(current.outputs, is_too_wide)) names.push_back(current.name);
    }
  });
  return names;
}

}  // namespace requant::detail
