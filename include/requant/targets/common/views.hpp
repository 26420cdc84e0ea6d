// Nodes that keep the order of their bytes become Reshape, and those that do nothing go.
#pragma once

#include <optional>

#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// The permutation of a Transpose or a SwapAxes, if the rank of its input is known.
REQUANT_API std::optional<shape> permutation_of(const node& subject, const graph& model);

REQUANT_API bool squeeze_to_view(node& root, graph_editor& edit);

/// A transposition keeps the order of the bytes if it moves only axes of extent 1.
REQUANT_API bool transpose_to_view(node& root, graph_editor& edit);

/// Reshape(Reshape(x)) is one Reshape.
REQUANT_API bool merge_views(node& root, graph_editor& edit);

/// Identity, and a Reshape, Slice or Requantize that gives what it is given.
REQUANT_API bool remove_idle_node(node& root, graph_editor& edit);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/common/views.ipp>
#endif
