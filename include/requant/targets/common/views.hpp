// Nodes that keep the order of their bytes become Reshape, and those that do nothing go.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/passes/simplify.hpp>
#include <requant/targets/common/editing.hpp>

namespace requant::detail {

/// The permutation of a Transpose or a SwapAxes, if the rank of its input is known.
inline std::optional<shape> permutation_of(const node& subject, const graph& model) {
  if (!subject.is<ops::swap_axes, ops::transpose>() || !model.values[subject.inputs[0]].extents) return std::nullopt;
  shape order = first_axes(model.values[subject.inputs[0]].extents->size());
  if (subject.is<ops::transpose>())
    return attribute_or(subject.attributes, "perm", shape(order.rbegin(), order.rend()));
  std::swap(order[resolve_axis(attribute_or(subject.attributes, "axis1", std::int64_t{0}), order.size())],
            order[resolve_axis(attribute_or(subject.attributes, "axis2", std::int64_t{1}), order.size())]);
  return order;
}

inline bool squeeze_to_view(node& root, pattern_rewriter& edit) {
  return root.is<ops::flatten, ops::squeeze, ops::unsqueeze>() && become_view(root, edit, root.inputs[0]);
}

/// A transposition keeps the order of the bytes if it moves only axes of extent 1.
inline bool transpose_to_view(node& root, pattern_rewriter& edit) {
  std::optional<shape> order = permutation_of(root, edit.model());
  if (!order) return false;
  const shape& extents = *edit[root.inputs[0]].extents;
  std::erase_if(*order, [&](std::int64_t axis) { return extents[resolve_axis(axis, extents.size())] == 1; });
  return std::ranges::is_sorted(*order) && become_view(root, edit, root.inputs[0]);
}

/// Reshape(Reshape(x)) is one Reshape.
inline bool merge_views(node& root, pattern_rewriter& edit) {
  const node* inner = root.is<ops::reshape>() ? edit.producer<ops::reshape>(root.inputs[0]) : nullptr;
  return inner != nullptr && become_view(root, edit, inner->inputs[0]);
}

/// Identity, and a Reshape, Slice or Requantize that gives what it is given.
inline bool remove_idle_node(node& root, pattern_rewriter& edit) {
  const value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  bool is_idle = root.is<ops::requantize>() || (root.is<ops::reshape>() && can_be_view(y) && x.extents == y.extents);
  if (const auto axes = sliced_axes(root, edit.model()); axes && x.extents == y.extents) {
    is_idle = std::ranges::all_of(*axes, [&](const sliced_axis& sliced) {
      return sliced.step > 0 && (*x.extents)[sliced.axis] != dynamic_extent;
    });
  }
  return is_idle && x.quantized == y.quantized ? edit.bypass(root, root.inputs[0]) : remove_identity(root, edit);
}

}  // namespace requant::detail
