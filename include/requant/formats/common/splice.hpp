// Putting the nodes of one graph into another.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant::detail {

/// Appends the nodes of `part`, reading `operands` for its inputs, and returns what stands for its outputs.
REQUANT_LAZY std::vector<value_id> splice(graph& model, graph part, const std::vector<value_id>& operands) {
  require(part.inputs.size() == operands.size(), "its body takes ", part.inputs.size(), " inputs, not ",
          operands.size());
  std::vector<value_id> outer(part.values.size(), no_value);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    outer[part.inputs[i]] = operands[i];
  }
  const auto move_out = [&](value_id& id) {
    if (id == no_value) return;
    if (outer[id] == no_value) outer[id] = model.add_value(std::move(part.values[id]));
    id = outer[id];
  };
  for (node& current : part.nodes) {
    std::ranges::for_each(current.inputs, move_out);
    std::ranges::for_each(current.outputs, move_out);
    model.nodes.push_back(std::move(current));
  }
  std::ranges::for_each(part.outputs, move_out);
  return part.outputs;
}

}  // namespace requant::detail
