// Inference over a whole graph, on example shapes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/infer.hpp>
#include <requant/analysis/symbolic.hpp>
#include <requant/core/work_meter.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>

namespace requant {
namespace detail {

using probe_shapes = std::vector<std::optional<shape>>;

/// The declared shapes, with 1 for a symbolic first axis and `guess` for any other.
REQUANT_LAZY probe_shapes guessed_shapes(const graph& model, std::int64_t guess) {
  probe_shapes shapes;
  for (const value_id id : model.inputs) {
    std::optional<shape>& extents = shapes.emplace_back(model.values[id].extents);
    if (!extents || extents->empty()) continue;
    if (extents->front() == dynamic_extent) extents->front() = 1;
    std::ranges::replace(*extents, dynamic_extent, guess);
  }
  return shapes;
}

/// Shape rules know only concrete shapes, so a graph with symbolic axes is probed with example extents, and notes
/// what those give. Nothing that follows from a probed extent is folded; the planner does that.
class annotator {
 public:
  /// `of_codes` tells whether a Dequantize of a constant is folded.
  REQUANT_LAZY annotator(graph& model, const registry& operators, folding of_codes)
      : model_(model), operators_(operators), of_codes_(of_codes) {}

  /// Tells whether every node took these shapes. One that did not is left for the planner to report.
  REQUANT_LAZY bool probe(const probe_shapes& input_shapes) {
    const work_meter meter;
    facts_.assign(model_.values.size(), {});
    for (std::size_t i = 0; i < model_.inputs.size(); ++i) {
      const value& input = model_.values[model_.inputs[i]];
      if (!input_shapes[i]) continue;
      facts_[model_.inputs[i]] = {operand{input.type, *input_shapes[i], input.quantized},
                                  input.extents != input_shapes[i], !input.extents};
    }
    misfit_.reset();
    waiting_.clear();
    for (std::size_t position = 0; position < model_.nodes.size(); ++position) {
      try {
        visit(position);
      } catch (const error& cause) {
        if (!misfit_) misfit_ = cause.what();
      }
    }
    return !misfit_;
  }

  /// Probes with the declared shapes, and with guesses for symbolic axes until some fit.
  REQUANT_LAZY void probe_declared() {
    for (const std::int64_t guess : {224, 512, 64}) {
      if (probe(guessed_shapes(model_, guess)) || !has_symbolic_inputs(model_)) break;
    }
  }

  /// Why the first node that did not take the last probe's shapes refused them.
  const std::optional<std::string>& misfit() const noexcept { return misfit_; }

  /// The positions of the nodes that asked, in the last probe, for elements that only a run can tell.
  const std::vector<std::size_t>& waiting() const noexcept { return waiting_; }

 private:
  struct fact {
    std::optional<operand> known;
    bool is_probed = false;  ///< its extents, or its elements, follow from a probed extent
    bool rank_varies = false;
    bool lists_extents = false;  ///< it is a shape, or a fixed part of one: only its elements follow from the probe
  };

  REQUANT_LAZY bool lists_extents(const node& source) const {
    if (operators_.has(source, trait::reads_shape)) return !facts_[source.inputs[0]].rank_varies;
    const auto is_probed = [&](value_id id) { return id != no_value && facts_[id].is_probed; };
    return source.is<ops::slice, ops::gather, ops::cast>() && facts_[source.inputs[0]].lists_extents &&
           std::ranges::none_of(std::span(source.inputs).subspan(1), is_probed);
  }

  REQUANT_LAZY void visit(std::size_t position) {
    const node& current = model_.nodes[position];
    fact joined;
    std::vector<std::optional<operand>> inputs;
    for (const value_id id : current.inputs) {
      inputs.emplace_back();
      if (id == no_value) continue;
      if (model_.values[id].constant) facts_[id] = {operand_of(model_.values[id])};
      if (!facts_[id].known) return;
      inputs.back() = facts_[id].known;
      joined.is_probed |= facts_[id].is_probed;
      joined.rank_varies |= facts_[id].rank_varies;
    }
    const bool squeezes_all = current.is<ops::squeeze>() && current.has_input(0) && !current.has_input(1);
    const bool has_open_rank = current.is<ops::branch>() || (squeezes_all && !facts_[current.inputs[0]].lists_extents);
    joined.rank_varies |= joined.is_probed && has_open_rank;

    const folding wanted = current.is<ops::dequantize>() ? of_codes_ : folding::on;
    const auto inferred = infer_node(model_, current, std::move(inputs), operators_, wanted);
    if (!inferred) return waiting_.push_back(position);
    const std::vector<operand>& results = *inferred;
    const auto is_folded = [](const operand& result) { return result.constant || result.size() == 0; };
    const bool folds = !joined.is_probed && std::ranges::all_of(results, is_folded);
    joined.lists_extents = current.has_input(0) && lists_extents(current);
    for (std::size_t i = 0; i < results.size(); ++i) {
      joined.known = results[i];
      if (current.has_output(i)) record(current.outputs[i], joined, folds);
    }
  }

  REQUANT_LAZY void record(value_id id, fact found, bool folds) {
    const operand& result = *found.known;
    value& noted = model_.values[id];
    noted.type = result.type;
    if (folds) noted.constant = result.constant ? result.constant : share(tensor(result.type, result.extents));
    if (!found.is_probed || !found.rank_varies) noted.extents = result.extents;
    facts_[id] = std::move(found);
  }

  graph& model_;
  const registry& operators_;
  folding of_codes_;
  std::vector<fact> facts_;
  std::vector<std::size_t> waiting_;
  std::optional<std::string> misfit_;
};

REQUANT_API std::vector<std::size_t> data_dependent_nodes(graph model, const registry& operators) {
  annotator notes(model, operators, folding::on);
  notes.probe_declared();
  return notes.waiting();
}

}  // namespace detail

REQUANT_API std::optional<std::string> annotate(graph& model, const registry& operators,
                                                std::span<const shape> example) {
  // Stored codes stay codes: unfolding them would lose the quantization of an imported model.
  detail::annotator notes(model, operators, detail::folding::off);
  if (example.empty()) {
    notes.probe_declared();
  } else {
    notes.probe(detail::probe_shapes(example.begin(), example.end()));
  }
  detail::drop_idle_nodes(model);
  detail::compact_values(model);
  detail::keep_proved_extents(model, operators);
  return notes.misfit();
}

}  // namespace requant
