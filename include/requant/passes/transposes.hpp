// Cancelling transposes: each moves down the graph until it meets its inverse, or a node that it cannot pass.
#pragma once

#include <optional>

#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// The permutation of a Transpose, if that is what computes `id` and it is well formed.
REQUANT_API std::optional<shape> transposed_by(const graph_editor& edit, value_id id);

REQUANT_LAZY value_id before_transpose(const graph_editor& edit, value_id id) { return edit.producer(id)->inputs[0]; }

/// Transpose(Transpose(x)) becomes one Transpose, and one that moves no axis disappears.
REQUANT_API bool merge_transposes(node& root, graph_editor& edit);

/// Shape(Transpose(x)) reads the shape of x, so that it does not keep the Transpose alive.
REQUANT_API bool shape_of_transpose(node& root, graph_editor& edit);

REQUANT_LAZY bool has_one_scale(const value& subject) {
  return !subject.quantized || subject.quantized->is_per_tensor();
}

/// Whether an operand can be had in the layout from before a Transpose by `order`, at no cost.
REQUANT_API bool can_untranspose(const graph_editor& edit, value_id id, const shape& order);

REQUANT_API value_id untransposed(graph_editor& edit, value_id id, const shape& order);

/// op(Transpose(x)) becomes Transpose(op(x)), for an operator that knows how to follow its axes.
REQUANT_API bool sink_transpose(node& root, graph_editor& edit);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/transposes.ipp>
#endif
