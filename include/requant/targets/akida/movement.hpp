// The rewrites that leave Akida only such moves of data as a convolution can do.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <requant/targets/common/host.hpp>

namespace requant::detail::akida {

/// Each part of a Split becomes a Slice.
REQUANT_LAZY bool slice_parts(node& root, graph_editor& edit) {
  if (!root.is<ops::split>()) return false;
  const auto is_sized = [&](value_id id) { return id != no_value && has_static_shape(edit[id]); };
  if (!std::ranges::all_of(root.outputs, is_sized)) return false;
  sliced_axis part{resolve_axis(root.as<ops::split>().axis, extents_of(edit[root.inputs[0]]).size())};
  for (const value_id id : root.outputs) {
    part.start = part.end;
    part.end += extents_of(edit[id])[part.axis];
    edit.add_node(
        {edit[id].name, std::string(ops::slice::name), slice_operands(edit, root, root.inputs[0], {part}), {id}});
  }
  edit.erase(root);
  return true;
}

/// Slices of different axes become one, since a layer has the same stride along both.
REQUANT_LAZY bool merge_slices(node& root, graph_editor& edit) {
  const node* inner = edit.producer<ops::slice>(root.inputs[0]);
  auto axes = sliced_axes(root, edit.model());
  const auto earlier = inner != nullptr ? sliced_axes(*inner, edit.model()) : std::nullopt;
  if (!axes || !earlier) return false;
  for (const sliced_axis& each : *earlier) {
    if (std::ranges::count(*axes, each.axis, &sliced_axis::axis) > 0) return false;
    axes->push_back(each);
  }
  edit.set_inputs(root, slice_operands(edit, root, inner->inputs[0], *axes));
  return true;
}

/// A sum of a picture and what layers made of it moves in front of the Transpose that gives their result the picture's
/// layout. It reads the picture as those layers do.
REQUANT_LAZY bool sum_channels_last(node& root, graph_editor& edit) {
  if (!root.is<ops::add, ops::sub>()) return false;
  for (const std::size_t computed : {0U, 1U}) {
    const std::optional<shape> order = transposed_by(edit, root.inputs[computed]);
    const auto readers = edit.users(root.inputs[1 - computed]);
    const auto moved = std::ranges::find_if(readers, [&](const node* reader) {
      return order && transposed_by(edit, reader->outputs[0]) == inverse_permutation(*order);
    });
    if (!order || moved == readers.end()) continue;
    std::vector operands(2, (*moved)->outputs[0]);
    operands[computed] = before_transpose(edit, root.inputs[computed]);
    edit.set_inputs(root, operands);
    follow_with(edit, root, ops::transpose::name, {}, {{"perm", *order}});
    return true;
  }
  return false;
}

}  // namespace requant::detail::akida
