// Following plain integer codes back to where they were made, so that floats can be sent along the same path.
#pragma once

#include <ranges>
#include <utility>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// Adds a copy of a node, whose one output is a float.
REQUANT_LAZY value_id add_in_float(graph_editor& edit, node copy) {
  const value& original = edit[copy.outputs[0]];
  copy.outputs = {edit.add_value({.name = original.name, .extents = original.extents})};
  return edit.add_node(std::move(copy)).outputs[0];
}

/// A value that holds the elements of `source`, rearranged and less `offset`.
struct code_path {
  value_id source = no_value;
  std::vector<node> steps{};  ///< the last comes first
  float offset = 0;

  /// Extends the path backwards as far as it goes. Casts that widen codes are no steps of it.
  REQUANT_LAZY code_path traced(const graph_editor& edit) && {
    while (const node* step = edit.producer(source)) {
      if (step->outputs.size() != 1 || !step->has_input(0) || edit[source].quantized) break;
      const tensor* zero_point = step->is<ops::sub>() && has_form(*step, 2) ? edit.constant(step->inputs[1]) : nullptr;
      if (step->is<ops::cast>()) {
        const auto type = static_cast<dtype>(step->as<ops::cast>().to);
        if (type != dtype::int32 && type != dtype::float32) break;
      } else if (zero_point != nullptr && zero_point->size() == 1 && zero_point->rank() <= 1 && !is_clamped(*step)) {
        offset += to_vector<float>(*zero_point).front();
      } else if (edit.has(*step, trait::rearranges)) {
        steps.push_back(*step);
      } else {
        break;
      }
      source = step->inputs[0];
    }
    return std::move(*this);
  }

  REQUANT_LAZY static code_path to(value_id id, const graph_editor& edit) { return code_path{id}.traced(edit); }

  /// Whether the source is a constant of plain integers.
  REQUANT_LAZY bool is_stored(const graph_editor& edit) const {
    return edit.constant(source) != nullptr && !is_floating(edit[source].type) && !edit[source].quantized;
  }

  /// Rearranges `reals` as the source is.
  REQUANT_LAZY value_id follow(value_id reals, graph_editor& edit) const {
    for (node step : std::views::reverse(steps)) {
      step.inputs[0] = reals;
      reals = add_in_float(edit, std::move(step));
    }
    return reals;
  }

  /// The numbers that stored codes stand for, at the end of the path.
  REQUANT_LAZY value_id dequantized(affine map, graph_editor& edit) const {
    tensor reals = converted(*edit.constant(source), dtype::float32);
    for (float& number : reals.values<float>()) {
      number = (number - offset - static_cast<float>(map.zero_point)) * map.scale;
    }
    return follow(edit.add_constant(edit[source].name, std::move(reals)), edit);
  }
};

}  // namespace requant::detail
