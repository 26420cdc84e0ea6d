// Questions about where values come from and where they go.
#pragma once

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include <requant/analysis/data_movement.hpp>
#include <requant/graph/graph.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// For each value, whether it follows from constants and shapes alone. The planner folds those, so none is computed
/// while a plan runs.
inline std::vector<bool> known_when_planned(const graph& model) {
  std::vector<bool> is_known(model.values.size());
  for (std::size_t id = 0; id < is_known.size(); ++id) {
    is_known[id] = model.values[id].constant != nullptr;
  }
  for (const node& current : model.nodes) {
    const bool folds = current.is<ops::shape_of, ops::size>() ||
                       std::ranges::all_of(current.inputs, [&](value_id id) { return id == no_value || is_known[id]; });
    for (const value_id id : current.outputs) {
      if (id != no_value) is_known[id] = folds;
    }
  }
  return is_known;
}

/// Whether a model remembers earlier samples, which must then come in order.
inline bool is_streaming(const graph& model) {
  return std::ranges::any_of(model.nodes,
                             [](const node& layer) { return layer.is<ops::fifo, ops::buffer_temp_conv>(); });
}

inline bool is_normalisation(const node& subject) {
  return subject.is<ops::layer_normalization, ops::rms_normalization>();
}

inline bool is_recurrent(const node& subject) { return subject.is<ops::lstm, ops::gru, ops::rnn>(); }

/// Whether a node only rearranges the elements of its inputs.
inline bool only_moves_data(const node& subject) {
  if (subject.is<ops::concat, ops::pad, ops::unpool>()) return true;
  if (!subject.is<ops::branch>()) return rearranges_first_input(subject);
  return std::ranges::all_of(subject.bodies, [](const graph& body) {
    const std::vector<bool> is_planned = known_when_planned(body);
    return std::ranges::all_of(body.nodes, [&](const node& inner) {
      return only_moves_data(inner) || (inner.has_output(0) && is_planned[inner.outputs[0]]);
    });
  });
}

/// For each value, whether it is only rearranged, or measured, on its way to the graph's outputs.
inline std::vector<bool> only_handed_over(const graph& model) {
  std::vector<bool> is_final(model.values.size(), true);
  for (const node& current : std::views::reverse(model.nodes)) {
    const auto ends_well = [&](value_id id) { return id == no_value || is_final[id]; };
    if (current.is<ops::shape_of>() || (only_moves_data(current) && std::ranges::all_of(current.outputs, ends_well)))
      continue;
    for (const value_id id : current.inputs) {
      if (id != no_value) is_final[id] = false;
    }
  }
  return is_final;
}

/// For each value, the first operator that does more than rearrange it.
inline std::vector<std::string> reading_operators(const graph& model) {
  std::vector<std::string> readers(model.values.size());
  for (const node& current : std::views::reverse(model.nodes)) {
    if (current.is<ops::shape_of>() || !current.has_output(0)) continue;
    for (const value_id id : current.inputs) {
      if (id != no_value) readers[id] = only_moves_data(current) ? readers[current.outputs[0]] : current.op;
    }
  }
  return readers;
}

}  // namespace requant::detail
