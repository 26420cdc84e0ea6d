// Restating a graph without the operators that ONNX lacks, where others can stand for them.
#pragma once

#include <deque>
#include <map>
#include <utility>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/infer.hpp>
#include <requant/formats/onnx/spell/clipped_cell.hpp>
#include <requant/formats/onnx/spell/integers.hpp>
#include <requant/formats/onnx/spell/lowered.hpp>
#include <requant/formats/onnx/spell/state.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY bool spell_node(const node_spelling& out) {
  if (out.source.is<ops::lstm>()) return spell_clipped_lstm(out);
  const auto* rule = find_rule({lowered_spellers(), integer_spellers(), state_spellers()}, out.source.op);
  return rule != nullptr && rule->action(out);
}

/// One sweep over a graph and its bodies. Tells whether it changed any.
REQUANT_LAZY bool spell_nodes(graph& part, bool is_whole_model) {
  bool changed = false;
  std::deque<node> nodes = std::exchange(part.nodes, {});
  std::map<value_id, node> patches;
  for (node& current : nodes) {
    if (current.is<ops::im2row, ops::transposed_im2row>() && current.has_output(0))
      patches[current.outputs[0]] = current;
    const bool reads_patches =
        current.is<ops::fully_connected, ops::linear>() && current.has_input(0) && patches.contains(current.inputs[0]);
    const node_spelling out(part, current, is_whole_model);
    const bool is_spelt = within(describe(current), [&] {
      return (reads_patches && spell_linear_of_patches(out, patches.at(current.inputs[0]))) || spell_node(out);
    });
    changed |= is_spelt;
    if (is_spelt) continue;
    for (graph& body : current.bodies) {
      changed |= spell_nodes(body, false);
    }
    part.nodes.push_back(std::move(current));
  }
  if (changed) drop_idle_nodes(part);
  return changed;
}

/// What a rule adds may need a rule itself, and the types and shapes of its operands.
REQUANT_LAZY graph spelt_out(graph model, const registry& operators) {
  while (spell_nodes(model, true)) {
    sort_nodes(model);
    compact_values(model);
    make_names_unique(model);
    annotate(model, operators);
  }
  return model;
}

}  // namespace requant::detail::onnx
