// An output of indices or booleans has no SQNR, and that of a list which they select says only whether its order held.
// So while such a model is quantized, the scores from which it decides are outputs too, and it is judged by them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail {

/// Which values of a float model follow from decisions: ArgMax, TopK, comparisons, suppression, ...
class decisions {
 public:
  REQUANT_LAZY decisions(const graph& model, const registry& operators)
      : model_(model),
        producers_(find_producers(model)),
        is_planned_(known_when_planned(model, operators)),
        is_decided_(model.values.size()) {
    for (const node& current : model.nodes) {
      const auto is_score = [&](value_id id) { return is_computed(id) && is_real(id); };
      const auto is_choice = [&](value_id id) { return is_decided(id) && !is_real(id); };
      const bool reads_decided = std::ranges::any_of(current.inputs, [&](value_id id) { return is_decided(id); });
      const bool selects = operators.has(current, trait::rearranges) && std::ranges::any_of(current.inputs, is_choice);
      const bool reads_list =
          std::ranges::any_of(current.inputs, [&](value_id id) { return is_decided(id) && is_real(id); });
      // What a layer makes of a selection, or of a boolean that became a number, is a result in its own right.
      const bool stays_list = (selects || reads_list) && !operators.has(current, trait::weighted) &&
                              !is_reduction(current) && !current.is<ops::matmul>() &&
                              !(current.is<ops::cast>() && !reads_list);
      for (const value_id id : current.outputs) {
        if (id == no_value || is_planned_[id]) continue;
        is_decided_[id] = is_real(id) ? stays_list : reads_decided || std::ranges::any_of(current.inputs, is_score);
      }
    }
  }

  /// The real values behind `output` that no decision has touched. None if none has touched `output`.
  REQUANT_LAZY std::vector<value_id> scores_behind(value_id output) const {
    std::vector<value_id> scores;
    std::vector<bool> is_seen(model_.values.size());
    for (std::vector<value_id> pending(is_decided(output) ? 1 : 0, output); !pending.empty();) {
      const node& source = model_.nodes[producers_[pending.back()]];
      pending.pop_back();
      for (const value_id id : source.inputs) {
        if (!is_computed(id) || is_seen[id]) continue;
        is_seen[id] = true;
        if (is_decided(id) || is_real(id)) (is_decided(id) ? pending : scores).push_back(id);
      }
    }
    return scores;
  }

 private:
  bool is_computed(value_id id) const { return id != no_value && producers_[id] != no_node && !is_planned_[id]; }
  bool is_real(value_id id) const { return is_floating(model_.values[id].type); }
  bool is_decided(value_id id) const { return id != no_value && is_decided_[id]; }

  const graph& model_;
  std::vector<std::size_t> producers_;
  std::vector<bool> is_planned_;
  std::vector<bool> is_decided_;
};

/// Appends the scores behind the outputs to them.
REQUANT_LAZY graph with_scores(graph model, const registry& operators) {
  const decisions decided(model, operators);
  for (const value_id output : std::vector(model.outputs)) {
    for (const value_id score : decided.scores_behind(output)) {
      if (std::ranges::count(model.outputs, score) == 0) model.outputs.push_back(score);
    }
  }
  return model;
}

/// A float or quantized model with only its first `count` outputs. Values get back the names that they gave up.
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
