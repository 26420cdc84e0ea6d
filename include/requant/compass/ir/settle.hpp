// Types and shapes in a graph whose inputs have fixed shapes, as those of Compass IR do.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <requant/runtime/node_planner.hpp>
#include <requant/runtime/planner.hpp>

namespace requant::detail::compass {

inline bool has_fixed_shape(const value& subject) { return subject.extents && is_static(*subject.extents); }

/// Notes the type and shape of a node's outputs, and their elements if those are constant. Outputs whose shapes depend
/// on data stay as they are, and then it returns false.
inline bool settle(graph& model, const node& subject, const registry& operators) {
  std::vector<std::optional<operand>> inputs;
  for (const value_id id : subject.inputs) {
    inputs.emplace_back();
    if (id == no_value) continue;
    const value& given = model.values[id];
    if (!has_fixed_shape(given)) return false;
    inputs.back() = given.constant ? operand_of_constant(given) : operand{given.type, *given.extents, given.quantized};
  }
  const planning_settings settings{.operators = &operators, .plan = plan_region};
  node_planner single({std::shared_ptr<void>(), &model}, subject, std::move(inputs), settings);
  try {
    single.infer();
    if (single.has_constant_inputs()) {
      single.prepare();
      if (single.requests().state_bytes == 0) single.fold();
    }
  } catch (const value_needed&) {
    return false;
  }
  const std::vector<operand>& results = single.planned().results;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!subject.has_output(i)) continue;
    value& noted = model.values[subject.outputs[i]];
    noted.type = results[i].type;
    noted.extents = results[i].extents;
    if (single.has_constant_outputs() || single.has_constant_inputs()) noted.constant = results[i].constant;
  }
  return true;
}

/// Drops the nodes whose outputs `settle` made constant, and those that no output needs.
inline void drop_idle_nodes(graph& model) {
  const auto is_constant = [&](value_id id) { return id == no_value || model.values[id].constant; };
  std::erase_if(model.nodes, [&](const node& current) { return std::ranges::all_of(current.outputs, is_constant); });
  sort_nodes(model);
}

}  // namespace requant::detail::compass
