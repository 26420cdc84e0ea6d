// Replacing an If whose condition is constant with the branch that it takes.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include <requant/graph/rewriter.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail {

REQUANT_LAZY void inline_branch(rewriter& edit, node& subject, graph body) {
  require(body.inputs.size() + 1 == subject.inputs.size() && body.outputs.size() == subject.outputs.size(),
          describe(subject), ": a branch does not fit the operands");
  std::vector<value_id> outer_ids(body.values.size(), no_value);
  for (std::size_t i = 0; i < body.inputs.size(); ++i) {
    outer_ids[body.inputs[i]] = subject.inputs[1 + i];
  }
  const auto move_out = [&](std::vector<value_id>& ids) {
    for (value_id& id : ids) {
      if (id == no_value) continue;
      if (outer_ids[id] == no_value) outer_ids[id] = edit.add_value(std::move(body.values[id]));
      id = outer_ids[id];
    }
  };
  for (node& inner : body.nodes) {
    move_out(inner.inputs);
    move_out(inner.outputs);
    edit.add_node(std::move(inner));
  }
  move_out(body.outputs);
  for (std::size_t i = 0; i < subject.outputs.size(); ++i) {
    if (!subject.has_output(i)) continue;
    const value_id result = subject.outputs[i];
    edit.add_node({.name = edit[result].name,
                   .op = std::string(ops::identity::name),
                   .inputs = {body.outputs[i]},
                   .outputs = {result}});
  }
  edit.erase(subject);
}

/// Tells whether it changed anything; if so, folding constants may settle more conditions. Bodies that stay are left
/// as they are.
REQUANT_LAZY bool inline_branches(graph& model) {
  rewriter edit(model);
  bool has_changed = false;
  for (std::size_t position = 0; position < model.nodes.size(); ++position) {  // NOLINT: nodes are added on the way
    node& current = model.nodes[position];
    if (!current.is<ops::branch>() || current.bodies.size() != 2 || !current.has_input(0)) continue;
    const tensor* condition = edit.constant(current.inputs[0]);
    if (condition == nullptr || condition->type() != dtype::boolean || condition->size() != 1) continue;
    inline_branch(edit, current, std::move(current.bodies[condition->values<bool>().front() ? 0 : 1]));
    has_changed = true;
  }
  if (has_changed) edit.finish();
  return has_changed;
}

}  // namespace requant::detail
