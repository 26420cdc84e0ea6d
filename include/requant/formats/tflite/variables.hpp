// Variables, which keep their values from one run to the next. They become the states of one WithState.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::tflite::reading {

struct variable {
  value_id first = no_value;   ///< a constant; none if every run assigns the variable before it reads it
  value_id before = no_value;  ///< what it holds when a run starts. No node computes that until the state is enclosed
  value_id current = no_value;

  REQUANT_LAZY static variable starting_as(graph& model, value_id constant) {
    value held = model.values[constant];
    held.constant = nullptr;
    const value_id start = model.add_value(std::move(held));
    return {constant, start, start};
  }
};

using variable_map = std::map<std::string, variable>;

/// Which nodes lie on a path from a state's old value to a new one.
REQUANT_LAZY std::vector<bool> nodes_between(const graph& model, const std::vector<variable>& states) {
  std::vector<bool> follows(model.values.size());
  std::vector<bool> leads(model.values.size());
  const auto has_any = [](const std::vector<value_id>& ids, const std::vector<bool>& marks) {
    return std::ranges::any_of(ids, [&](value_id id) { return id != no_value && marks[id]; });
  };
  const auto mark = [&](const std::vector<value_id>& ids, std::vector<bool>& marks) {
    for (const value_id id : ids) {
      if (id != no_value && !model.values[id].constant) marks[id] = true;
    }
  };
  for (const variable& state : states) {
    mark({state.before}, follows);
    mark({state.current}, leads);
  }
  for (const node& current : model.nodes) {
    if (has_any(current.inputs, follows)) mark(current.outputs, follows);
  }
  std::vector<bool> is_between(model.nodes.size());
  for (std::size_t i = model.nodes.size(); i-- > 0;) {
    if (!has_any(model.nodes[i].outputs, leads)) continue;
    mark(model.nodes[i].inputs, leads);
    is_between[i] = has_any(model.nodes[i].inputs, follows);
  }
  return is_between;
}

/// The values that the nodes or the outputs of `part` read.
REQUANT_LAZY std::set<value_id> values_read_by(const graph& part) {
  std::set<value_id> read(part.outputs.begin(), part.outputs.end());
  for (const node& current : part.nodes) {
    read.insert(current.inputs.begin(), current.inputs.end());
  }
  read.erase(no_value);
  return read;
}

/// Moves the nodes that update the variables into a body. The model's nodes are then in need of sorting.
REQUANT_LAZY void enclose_variables(graph& model, const variable_map& variables) {
  std::vector<variable> states;
  for (const auto& entry : variables) {
    if (entry.second.first != no_value) states.push_back(entry.second);
  }
  if (states.empty()) return;

  node keeper{.name = "variables", .op = std::string(ops::with_state::name)};
  keeper.attributes["states"] = static_cast<std::int64_t>(states.size());
  graph body{.values = model.values};
  for (const variable& state : states) {
    keeper.inputs.push_back(state.first);
    body.inputs.push_back(state.before);
    body.outputs.push_back(state.current);
  }
  std::set<value_id> inner(body.inputs.begin(), body.inputs.end());
  const std::vector<bool> is_inside = nodes_between(model, states);
  std::deque<node> all = std::exchange(model.nodes, {});
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (is_inside[i]) inner.insert(all[i].outputs.begin(), all[i].outputs.end());
    (is_inside[i] ? body : model).nodes.push_back(std::move(all[i]));
  }

  for (const value_id id : values_read_by(body)) {
    if (inner.contains(id) || model.values[id].constant) continue;
    keeper.inputs.push_back(id);
    body.inputs.push_back(id);
  }
  for (const value_id id : values_read_by(model)) {
    if (!inner.contains(id)) continue;
    keeper.outputs.push_back(id);
    body.outputs.push_back(id);
  }
  compact_values(body);
  keeper.bodies.push_back(std::move(body));
  model.nodes.push_back(std::move(keeper));
}

}  // namespace requant::detail::tflite::reading
