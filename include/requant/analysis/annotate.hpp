// Working out the type and shape of every value, and folding whatever is the same for every input.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/analysis/symbolic/analysis.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/node_planner.hpp>
#include <requant/runtime/planner.hpp>

namespace requant::detail {

/// Shape rules know only concrete shapes, so a graph with symbolic axes is probed with example extents, and notes
/// what those give. Nothing that follows from a probed extent is folded; the planner does that.
class annotator {
 public:
  annotator(graph& model, const registry& operators)
      : model_(model), settings_{.operators = &operators, .plan = &planner::plan} {}

  /// Tells whether every node took these shapes. One that did not is left for the planner to report.
  bool probe(std::span<const std::optional<shape>> input_shapes) {
    const work_meter meter;
    facts_.assign(model_.values.size(), {});
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) {
      const value& input = model_.values[model_.inputs[i]];
      if (!input_shapes[i]) continue;
      facts_[model_.inputs[i]] = {operand{input.type, *input_shapes[i], input.quantized},
                                  input.extents != input_shapes[i], !input.extents};
    }
    misfit_.reset();
    for (const node& current : model_.nodes) {
      try {
        visit(current);
      } catch (const value_needed&) {
        continue;
      } catch (const error& cause) {
        if (!misfit_) misfit_ = cause.what();
      }
    }
    return !misfit_;
  }

  /// Why the first node that did not take the last probe's shapes refused them.
  const std::optional<std::string>& misfit() const noexcept { return misfit_; }

  /// Drops the nodes whose outputs have all become constants.
  void finish() {
    const auto is_constant = [&](value_id id) { return id == no_value || model_.values[id].constant; };
    std::erase_if(model_.nodes, [&](const node& current) { return std::ranges::all_of(current.outputs, is_constant); });
    sort_nodes(model_);
    compact_values(model_);
  }

 private:
  struct fact {
    std::optional<operand> known;
    bool is_probed = false;  ///< its extents, or its elements, follow from a probed extent
    bool rank_varies = false;
  };

  void visit(const node& current) {
    fact joined;
    std::vector<std::optional<operand>> inputs;
    for (const value_id id : current.inputs) {
      inputs.emplace_back();
      if (id == no_value) continue;
      if (model_.values[id].constant) facts_[id] = {operand_of_constant(model_.values[id])};
      if (!facts_[id].known) return;
      inputs.back() = facts_[id].known;
      joined.is_probed |= facts_[id].is_probed;
      joined.rank_varies |= facts_[id].rank_varies;
    }
    const bool has_open_rank = current.is<ops::branch>() || (current.is<ops::squeeze>() && !current.has_input(1));
    joined.rank_varies |= joined.is_probed && has_open_rank;

    node_planner single(std::shared_ptr<const graph>(std::shared_ptr<void>(), &model_), current, std::move(inputs),
                        settings_);
    single.infer();
    // Stored codes stay codes: unfolding them would lose the quantization of an imported model.
    if (single.has_constant_inputs() && !current.is<ops::dequantize>()) {
      single.prepare();
      if (single.requests().state_bytes == 0) single.fold();
    }
    const std::vector<operand>& results = single.planned().results;
    const auto is_folded = [](const operand& result) { return result.constant || result.size() == 0; };
    const bool folds = !joined.is_probed && std::ranges::all_of(results, is_folded);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (current.has_output(i)) record(current.outputs[i], {results[i], joined.is_probed, joined.rank_varies}, folds);
    }
  }

  void record(value_id id, fact found, bool folds) {
    const operand& result = *found.known;
    value& noted = model_.values[id];
    noted.type = result.type;
    if (folds) noted.constant = result.constant ? result.constant : share(tensor(result.type, result.extents));
    if (!found.is_probed || !found.rank_varies) noted.extents = result.extents;
    facts_[id] = std::move(found);
  }

  graph& model_;
  planning_settings settings_;
  std::vector<fact> facts_;
  std::optional<std::string> misfit_;
};

using probe_shapes = std::vector<std::optional<shape>>;

/// The declared shapes, with 1 for a symbolic first axis and `guess` for any other.
inline probe_shapes guessed_shapes(const graph& model, std::int64_t guess) {
  probe_shapes shapes;
  for (const value_id id : model.inputs) {
    std::optional<shape>& extents = shapes.emplace_back(model.values[id].extents);
    if (!extents || extents->empty()) continue;
    if (extents->front() == dynamic_extent) extents->front() = 1;
    std::ranges::replace(*extents, dynamic_extent, guess);
  }
  return shapes;
}

/// Keeps, of the noted extents, those that hold for inputs of every size.
inline void keep_proved_extents(graph& model, const registry& operators) {
  symbolic::forget_unproved_extents(model, [&](const node& subject) {
    const operator_entry* entry = operators.find(subject.op);
    return entry != nullptr && entry->pointwise != nullptr;
  });
}

/// Notes types and shapes on the values, and folds constants and static shapes. `example`, if given, holds shapes that
/// the inputs are known to take. Gives the complaint of the first node that refused its operands, if one did.
inline std::optional<std::string> annotate(graph& model, const registry& operators,
                                           std::span<const shape> example = {}) {
  annotator notes(model, operators);
  if (example.empty()) {
    for (const std::int64_t guess : {224, 512, 64}) {
      if (notes.probe(guessed_shapes(model, guess)) || !symbolic::has_symbolic_inputs(model)) break;
    }
  } else {
    notes.probe(probe_shapes(example.begin(), example.end()));
  }
  notes.finish();
  keep_proved_extents(model, operators);
  return notes.misfit();
}

}  // namespace requant::detail
