// The questions that are put to the symbolic analysis.
#pragma once

#include <algorithm>

#include <requant/analysis/infer.hpp>
#include <requant/analysis/symbolic.hpp>
#include <requant/analysis/symbolic/analysis.hpp>

namespace requant::detail {

REQUANT_API bool has_symbolic_inputs(const graph& model) {
  return !std::ranges::all_of(model.inputs, [&](value_id id) { return has_static_shape(model.values[id]); });
}

REQUANT_API void keep_proved_extents(graph& model, const registry& operators) {
  if (!has_symbolic_inputs(model)) return;
  const symbolic::analysis proof(model, operators);
  for (const node& current : model.nodes) {
    for (const value_id id : current.outputs) {
      if (id == no_value || !model.values[id].extents || model.values[id].constant) continue;
      shape& noted = *model.values[id].extents;
      for (std::size_t axis = 0; axis < noted.size(); ++axis) {
        if (!proof.is_fixed(id, axis)) noted[axis] = dynamic_extent;
      }
    }
  }
}

REQUANT_API std::vector<std::optional<std::size_t>> proved_ranks(const graph& model, const registry& operators) {
  const symbolic::analysis proof(model, operators);
  std::vector<std::optional<std::size_t>> ranks(model.values.size());
  for (value_id id = 0; id < ranks.size(); ++id) {
    ranks[id] = proof.rank(id);
  }
  return ranks;
}

REQUANT_API std::vector<std::vector<std::size_t>> joined_axes(const graph& model, const registry& operators) {
  const symbolic::analysis proof(model, operators);
  std::vector<std::vector<std::size_t>> joined;
  for (const value_id id : model.inputs) {
    std::vector<std::size_t>& axes = joined.emplace_back();
    for (std::size_t axis = 0; axis < proof.rank(id).value_or(0); ++axis) {
      if (proof.is_joined(id, axis)) axes.push_back(axis);
    }
  }
  return joined;
}

}  // namespace requant::detail
