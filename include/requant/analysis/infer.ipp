// Inference by the planner of one node.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include <requant/analysis/infer.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/node_planner.hpp>
#include <requant/runtime/planner.hpp>

namespace requant::detail {

REQUANT_API operand operand_of(const value& subject) {
  return subject.constant ? operand_of_constant(subject) : operand{subject.type, *subject.extents, subject.quantized};
}

REQUANT_API std::optional<std::vector<operand>> infer_node(const graph& model, const node& subject,
                                                           std::vector<std::optional<operand>> inputs,
                                                           const registry& operators, folding folds) {
  const planning_settings settings{.operators = &operators, .plan = plan_region};
  node_planner<> single({std::shared_ptr<void>(), &model}, subject, std::move(inputs), settings);
  const auto infer = [&] {
    single.infer();
    if (folds == folding::on && single.has_constant_inputs()) {
      single.prepare();
      if (single.requests().state_bytes == 0) single.fold();
    }
    return true;
  };
  if (!catching<value_needed>(infer, [](const value_needed&) { return false; })) return std::nullopt;
  return std::move(single.planned().results);
}

REQUANT_API bool settle(graph& model, const node& subject, const registry& operators) {
  std::vector<std::optional<operand>> inputs;
  for (const value_id id : subject.inputs) {
    if (id != no_value && !has_static_shape(model.values[id])) return false;
    inputs.push_back(id == no_value ? std::nullopt : std::optional(operand_of(model.values[id])));
  }
  const std::optional<std::vector<operand>> results = infer_node(model, subject, std::move(inputs), operators);
  if (!results) return false;
  bool are_known = true;
  for (std::size_t i = 0; i < results->size(); ++i) {
    are_known = are_known && (!subject.has_output(i) || (*results)[i].constant);
  }
  const auto is_constant = [&](value_id id) { return id == no_value || model.values[id].constant; };
  const bool keeps_elements = are_known || std::ranges::all_of(subject.inputs, is_constant);
  for (std::size_t i = 0; i < results->size(); ++i) {
    if (!subject.has_output(i)) continue;
    value& noted = model.values[subject.outputs[i]];
    noted.type = (*results)[i].type;
    noted.extents = (*results)[i].extents;
    if (keeps_elements) noted.constant = (*results)[i].constant;
  }
  return true;
}

REQUANT_API void drop_idle_nodes(graph& model) {
  const auto is_constant = [&](value_id id) { return id == no_value || model.values[id].constant; };
  std::erase_if(model.nodes, [&](const node& current) { return std::ranges::all_of(current.outputs, is_constant); });
  sort_nodes(model);
}

REQUANT_API std::optional<std::size_t> result_rank(const node& subject,
                                                   function_ref<std::optional<std::size_t>(value_id)> rank_of,
                                                   const registry& operators) {
  if (subject.is<ops::flatten>()) return 2;
  if (subject.is<ops::transpose>()) {
    if (const std::optional<shape> order = subject.as<ops::transpose>().perm) return order->size();
  }
  if (!subject.has_input(0)) return std::nullopt;
  if (operators.has(subject, trait::keeps_rank)) return rank_of(subject.inputs[0]);
  const operator_entry* entry = operators.find(subject.op);
  if (entry == nullptr || entry->pointwise == nullptr) return std::nullopt;

  std::size_t highest = 0;
  for (const value_id id : subject.inputs) {
    const std::optional<std::size_t> rank = id == no_value ? std::nullopt : rank_of(id);
    if (!rank) return std::nullopt;
    highest = std::max(highest, *rank);
  }
  return highest;
}

}  // namespace requant::detail
