// An output of indices or booleans has no SQNR. So while such a model is quantized, the scores from which it decides
// are outputs too, and it is judged by them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail {

/// The real values that feed the decisions (ArgMax, TopK, comparisons, ...) behind a float model's outputs.
REQUANT_LAZY std::vector<value_id> scores_behind_outputs(const graph& model, const registry& operators) {
  const std::vector<std::size_t> producers = find_producers(model);
  const std::vector<bool> is_planned = known_when_planned(model, operators);
  const auto is_computed = [&](value_id id) { return id != no_value && producers[id] != no_node && !is_planned[id]; };
  const auto is_real = [&](value_id id) { return is_floating(model.values[id].type); };

  std::vector<value_id> pending;
  for (value_id id : model.outputs) {
    while (is_computed(id) && is_real(id) && operators.has(model.nodes[producers[id]], trait::rearranges)) {
      id = model.nodes[producers[id]].inputs.at(0);
    }
    if (is_computed(id) && !is_real(id)) pending.push_back(id);
  }
  std::vector<value_id> scores;
  std::vector<bool> is_seen(model.values.size());
  while (!pending.empty()) {
    const node& source = model.nodes[producers[pending.back()]];
    pending.pop_back();
    for (const value_id id : source.inputs) {
      if (!is_computed(id) || is_seen[id]) continue;
      is_seen[id] = true;
      (is_real(id) ? scores : pending).push_back(id);
    }
  }
  std::erase_if(scores, [&](value_id id) { return std::ranges::count(model.outputs, id) > 0; });
  return scores;
}

/// Appends those values to the outputs.
REQUANT_LAZY graph with_scores(graph model, const registry& operators) {
  const std::vector<value_id> scores = scores_behind_outputs(model, operators);
  model.outputs.insert(model.outputs.end(), scores.begin(), scores.end());
  return model;
}

/// A float or quantized model with only its first `count` outputs. Codes get back the names that they gave up.
REQUANT_LAZY graph without_scores(graph model, std::size_t count) {
  if (model.outputs.size() == count) return model;
  const std::vector<std::size_t> producers = find_producers(model);
  for (std::size_t i = count; i < model.outputs.size(); ++i) {
    const std::size_t position = producers[model.outputs[i]];
    if (position == no_node || !model.nodes[position].is<ops::dequantize>()) continue;
    std::swap(model.values[model.nodes[position].inputs[0]].name, model.values[model.outputs[i]].name);
  }
  model.outputs.resize(count);
  sort_nodes(model);
  compact_values(model);
  return model;
}

}  // namespace requant::detail
