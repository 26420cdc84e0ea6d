// The patterns that make and remove views.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/passes/simplify.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/views.hpp>

namespace requant::detail {

REQUANT_API std::optional<shape> permutation_of(const node& subject, const graph& model) {
  if (!subject.is<ops::swap_axes, ops::transpose>() || !model.values[subject.inputs[0]].extents) return std::nullopt;
  shape order = first_axes(model.values[subject.inputs[0]].extents->size());
  if (subject.is<ops::transpose>())
    return subject.as<ops::transpose>().perm.value_or(shape(order.rbegin(), order.rend()));
  const auto op = subject.as<ops::swap_axes>();
  std::swap(order[resolve_axis(op.axis1, order.size())], order[resolve_axis(op.axis2, order.size())]);
  return order;
}

REQUANT_API bool squeeze_to_view(node& root, graph_editor& edit) {
  return root.is<ops::flatten, ops::squeeze, ops::unsqueeze>() && become_view(root, edit, root.inputs[0]);
}

REQUANT_API bool transpose_to_view(node& root, graph_editor& edit) {
  std::optional<shape> order = permutation_of(root, edit.model());
  if (!order) return false;
  const shape& extents = *edit[root.inputs[0]].extents;
  std::erase_if(*order, [&](std::int64_t axis) { return extents[resolve_axis(axis, extents.size())] == 1; });
  return std::ranges::is_sorted(*order) && become_view(root, edit, root.inputs[0]);
}

REQUANT_API bool merge_views(node& root, graph_editor& edit) {
  const node* inner = root.is<ops::reshape>() ? edit.producer<ops::reshape>(root.inputs[0]) : nullptr;
  return inner != nullptr && become_view(root, edit, inner->inputs[0]);
}

REQUANT_API bool remove_idle_node(node& root, graph_editor& edit) {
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
