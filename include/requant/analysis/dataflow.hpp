// Questions about where values come from and where they go.
#pragma once

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// For each value, whether it follows from constants and shapes alone. The planner folds those, so none is computed
/// while a plan runs.
REQUANT_LAZY std::vector<bool> known_when_planned(const graph& model, const registry& operators) {
  std::vector<bool> is_known(model.values.size());
  for (std::size_t id = 0; id < is_known.size(); ++id) {
    is_known[id] = model.values[id].constant != nullptr;
  }
  for (const node& current : model.nodes) {
    const bool folds = operators.has(current, trait::reads_shape) ||
                       std::ranges::all_of(current.inputs, [&](value_id id) { return id == no_value || is_known[id]; });
    for (const value_id id : current.outputs) {
      if (id != no_value) is_known[id] = folds;
    }
  }
  return is_known;
}

/// Whether a model remembers earlier samples, which must then come in order.
REQUANT_LAZY bool is_streaming(const graph& model, const registry& operators) {
  return std::ranges::any_of(model.nodes, [&](const node& layer) { return operators.has(layer, trait::stateful); });
}

/// Whether a node combines the elements along the axes that its input 1 lists.
REQUANT_LAZY bool is_reduction(const node& subject) {
  return subject.is<ops::reduce_l1, ops::reduce_l2, ops::reduce_max, ops::reduce_mean, ops::reduce_min,
                    ops::reduce_prod, ops::reduce_sum, ops::reduce_sum_square>();
}

/// Whether a node only rearranges the elements of its inputs.
REQUANT_LAZY bool only_moves_data(const node& subject, const registry& operators) {
  if (!subject.is<ops::branch>()) return operators.has(subject, trait::moves_data);
  return std::ranges::all_of(subject.bodies, [&](const graph& body) {
    const std::vector<bool> is_planned = known_when_planned(body, operators);
    return std::ranges::all_of(body.nodes, [&](const node& inner) {
      return only_moves_data(inner, operators) || (inner.has_output(0) && is_planned[inner.outputs[0]]);
    });
  });
}

/// For each value, whether it is only rearranged, or measured, on its way to the graph's outputs.
REQUANT_LAZY std::vector<bool> only_handed_over(const graph& model, const registry& operators) {
  std::vector<bool> is_final(model.values.size(), true);
  for (const node& current : std::views::reverse(model.nodes)) {
    const auto ends_well = [&](value_id id) { return id == no_value || is_final[id]; };
    if (operators.has(current, trait::reads_shape)) continue;
    if (only_moves_data(current, operators) && std::ranges::all_of(current.outputs, ends_well)) continue;
    for (const value_id id : current.inputs) {
      if (id != no_value) is_final[id] = false;
    }
  }
  return is_final;
}

/// For each value, the first operator that does more than rearrange it.
REQUANT_LAZY std::vector<std::string> reading_operators(const graph& model, const registry& operators) {
  std::vector<std::string> readers(model.values.size());
  for (const node& current : std::views::reverse(model.nodes)) {
    if (operators.has(current, trait::reads_shape) || !current.has_output(0)) continue;
    for (const value_id id : current.inputs) {
      if (id != no_value) readers[id] = only_moves_data(current, operators) ? readers[current.outputs[0]] : current.op;
    }
  }
  return readers;
}

}  // namespace requant::detail
