// One node by itself, for a target that asks its writer what it accepts.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include <requant/analysis/infer.hpp>
#include <requant/graph/graph.hpp>

namespace requant::detail {

/// A graph of one node and its operands, in which a symbolic first axis has the extent 1.
REQUANT_LAZY graph with_batch_of_one(const node& subject, const graph& model) {
  graph alone{.arithmetic = model.arithmetic};
  node& copy = alone.nodes.emplace_back(subject);
  for (auto* ids : {&copy.inputs, &copy.outputs}) {
    for (value_id& id : *ids) {
      if (id == no_value) continue;
      value operand = model.values[id];
      std::optional<shape>& extents = operand.extents;
      if (extents && !extents->empty() && extents->front() == dynamic_extent) extents->front() = 1;
      id = alone.add_value(std::move(operand));
    }
  }
  return alone;
}

/// Why a writer that needs fixed shapes cannot take such a graph; empty if it can.
REQUANT_LAZY std::string object_to_symbolic_shapes(const graph& alone) {
  for (const value& operand : alone.values) {
    if (!has_static_shape(operand)) return text("the shape of '", operand.name, "' is not fixed");
  }
  return "";
}

}  // namespace requant::detail
