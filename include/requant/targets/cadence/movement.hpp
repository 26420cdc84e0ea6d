// The rewrites of data movement for Cadence's DSPs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/views.hpp>

namespace requant::detail::cadence {

REQUANT_LAZY attribute_map swapping(std::size_t first, std::size_t second) {
  return {{"axis1", static_cast<std::int64_t>(first)}, {"axis2", static_cast<std::int64_t>(second)}};
}

/// A Transpose that exchanges two axes becomes SwapAxes.
REQUANT_LAZY bool transpose_to_swap(node& root, graph_editor& edit) {
  const std::optional<shape> order = root.is<ops::transpose>() ? permutation_of(root, edit.model()) : std::nullopt;
  if (!order) return false;
  std::vector<std::size_t> moved;
  for (std::size_t axis = 0; axis < order->size(); ++axis) {
    if (std::cmp_not_equal((*order)[axis], axis)) moved.push_back(axis);
  }
  if (moved.size() != 2) return false;
  edit.replace(root, ops::swap_axes::name, {root.inputs[0]}, swapping(moved[0], moved[1]));
  return true;
}

REQUANT_LAZY bool transposes_matrix(const node& subject, const graph& model) {
  const std::optional<shape> order = subject.is<ops::transpose>() ? permutation_of(subject, model) : std::nullopt;
  return order && order->size() <= 2;
}

/// The transpose of a matrix is a SwapAxes, and that of a vector is the vector.
REQUANT_LAZY bool matrix_transpose_to_swap(node& root, graph_editor& edit) {
  return transposes_matrix(root, edit.model()) && (transpose_to_swap(root, edit) || edit.bypass(root, root.inputs[0]));
}

/// A Gather of every index in order goes. One that drops an axis of extent 1 is a view.
REQUANT_LAZY bool simplify_select(node& root, graph_editor& edit) {
  const std::optional<shape> indices = root.is<ops::gather>() ? edit.integers(root, 1) : std::nullopt;
  const shape x = extents_of(edit[root.inputs[0]]);
  if (!indices || x.empty()) return false;
  const std::int64_t extent = x[resolve_axis(root.as<ops::gather>().axis, x.size())];
  if (std::ssize(*indices) != extent) return false;
  for (std::int64_t i = 0; i < extent; ++i) {
    if ((*indices)[i] != i && (*indices)[i] != i - extent) return false;
  }
  return edit.rank(root.inputs[1]) == 1 ? edit.bypass(root, root.inputs[0]) : become_view(root, edit, root.inputs[0]);
}

inline constexpr std::int64_t most_repeats = 65536;

/// Tile becomes a Concat for each axis that it repeats.
REQUANT_LAZY bool tile_to_concats(node& root, graph_editor& edit) {
  const std::optional<shape> repeats = root.is<ops::tile>() ? edit.integers(root, 1) : std::nullopt;
  const auto fits_concat = [](std::int64_t count) { return count >= 1 && count <= most_repeats; };
  if (!repeats || !std::ranges::all_of(*repeats, fits_concat)) return false;
  value_id grown = root.inputs[0];
  for (std::int64_t axis = 0; axis < std::ssize(*repeats); ++axis) {
    const std::vector copies(static_cast<std::size_t>((*repeats)[axis]), grown);
    if (copies.size() > 1) grown = add_mover(edit, ops::concat::name, copies, {{"axis", axis}}, ":repeated");
  }
  return edit.bypass(root, grown);
}

/// A Pad of constants along exactly one axis.
struct padded_axis {
  std::size_t axis = 0;
  std::int64_t before = 0;
  std::int64_t after = 0;

  REQUANT_LAZY static std::optional<padded_axis> of(const node& subject, const graph_editor& edit) {
    if (!subject.is<ops::pad>()) return std::nullopt;
    node with_zeros = subject;
    if (subject.has_input(2)) with_zeros.inputs[2] = no_value;
    const std::size_t rank = edit.rank(subject.inputs[0]).value_or(0);
    const std::optional<shape> amounts = zero_padding(with_zeros, edit, rank);
    std::vector<padded_axis> all;
    for (std::size_t i = 0; amounts && i < rank; ++i) {
      if ((*amounts)[i] != 0 || (*amounts)[rank + i] != 0) all.push_back({i, (*amounts)[i], (*amounts)[rank + i]});
    }
    return all.size() == 1 ? std::optional(all[0]) : std::nullopt;
  }
};

REQUANT_LAZY bool pad_to_concat(node& root, graph_editor& edit) {
  const std::optional<padded_axis> padded = padded_axis::of(root, edit);
  if (!padded || padded->before < 0 || padded->after < 0) return false;
  const value& x = edit[root.inputs[0]];
  shape border = *x.extents;
  border[padded->axis] = 1;
  const tensor zero = scalar_tensor(x.quantized ? x.quantized->maps.front().zero_point : 0);
  const tensor* fill = root.has_input(2) ? edit.constant(root.inputs[2]) : &zero;
  if (!is_static(border) || !has_one_scale(x) || fill == nullptr || fill->size() != 1) return false;

  std::vector parts{root.inputs[0]};
  const auto add_border = [&](auto place, std::int64_t width) {
    border[padded->axis] = width;
    tensor contents = broadcast_to(reshaped(converted(*fill, x.type), {}), border);
    if (width > 0) parts.insert(place, edit.add_constant(root.name + ":border", std::move(contents), x.quantized));
  };
  add_border(parts.begin(), padded->before);
  add_border(parts.end(), padded->after);
  edit.replace(root, ops::concat::name, parts, {{"axis", static_cast<std::int64_t>(padded->axis)}});
  return true;
}

REQUANT_LAZY bool pad_to_slice(node& root, graph_editor& edit) {
  const std::optional<padded_axis> padded = padded_axis::of(root, edit);
  if (!padded || padded->before > 0 || padded->after > 0) return false;
  const std::int64_t end = padded->after < 0 ? padded->after : std::numeric_limits<std::int64_t>::max();
  edit.replace(root, ops::slice::name,
               slice_operands(edit, root, root.inputs[0], {{padded->axis, -padded->before, end}}));
  return true;
}

/// A Concat, or a Slice of one axis, works on axis 0 between two SwapAxes, where its parts are contiguous. They already
/// are if all earlier axes have extent 1.
REQUANT_LAZY bool move_to_outermost_axis(node& root, graph_editor& edit) {
  std::vector<sliced_axis> sliced = sliced_axes(root, edit.model()).value_or(std::vector<sliced_axis>{});
  const shape x = extents_of(edit[root.inputs[0]]);
  if ((!root.is<ops::concat>() && sliced.size() != 1) || x.empty() || !has_one_scale(edit[root.inputs[0]]))
    return false;
  const std::size_t axis =
      root.is<ops::concat>() ? resolve_axis(root.as<ops::concat>().axis, x.size()) : std::exchange(sliced[0].axis, 0);
  if (std::ranges::all_of(std::span(x).first(axis), [](std::int64_t extent) { return extent == 1; })) return false;

  const auto swapped = [&](value_id id) {
    return add_mover(edit, ops::swap_axes::name, {id}, swapping(0, axis), ":swapped");
  };
  if (root.is<ops::concat>()) {
    std::vector<value_id> parts = root.inputs;
    std::ranges::transform(parts, parts.begin(), swapped);
    edit.replace(root, ops::concat::name, parts, {{"axis", std::int64_t{0}}});
  } else {
    edit.set_inputs(root, slice_operands(edit, root, swapped(root.inputs[0]), sliced));
  }
  follow_with(edit, root, ops::swap_axes::name, {}, swapping(0, axis));
  return true;
}

}  // namespace requant::detail::cadence
