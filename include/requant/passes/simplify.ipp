// The patterns that remove or absorb one node.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/simplify.hpp>

namespace requant::detail {

REQUANT_API bool remove_identity(node& root, graph_editor& edit) {
  if (!has_form(root, 1) || edit[root.inputs[0]].quantized != edit[root.outputs[0]].quantized) return false;
  const value& x = edit[root.inputs[0]];
  const bool keeps_type =
      root.is<ops::cast>() && x.extents && root.as<ops::cast>().to == static_cast<std::int64_t>(x.type);
  return (root.is<ops::identity, ops::concat>() || keeps_type) && edit.bypass(root, root.inputs[0]);
}

REQUANT_API bool remove_zero_addend(node& root, graph_editor& edit) {
  if (!root.is<ops::add>() || !has_form(root, 2) || is_clamped(root) || !edit.is_float(root.outputs[0])) return false;
  for (std::size_t side = 0; side < 2; ++side) {
    const value_id kept = root.inputs[1 - side];
    const tensor* addend = edit.constant(root.inputs[side]);
    const std::optional<shape>& extents = edit[kept].extents;
    if (addend == nullptr || !extents || addend->rank() > extents->size()) continue;
    if (!edit.is_float(kept) || !edit.is_float(root.inputs[side])) continue;
    const auto fits = [](std::int64_t added, std::int64_t extent) { return added == 1 || added == extent; };
    if (!std::ranges::equal(with_rank(addend->extents(), extents->size()), *extents, fits)) continue;
    const auto is_zero = [](float number) { return number == 0; };
    if (std::ranges::all_of(to_vector<float>(*addend), is_zero)) return edit.bypass(root, kept);
  }
  return false;
}

REQUANT_API bool fuse_clamp(node& root, graph_editor& edit) {
  if ((!root.is<ops::relu, ops::clip>()) || !has_form(root, 1) || !edit.is_float(root.inputs[0])) return false;
  node* source = edit.producer(root.inputs[0]);
  if (source == nullptr || edit.sole_user(root.inputs[0]) == nullptr) return false;
  if (!takes_clamp(*source, edit.operators())) return false;

  const auto later = root.as<layer_clamp>();
  const auto earlier = source->as<layer_clamp>();
  const float low = root.is<ops::relu>() ? 0 : later.min;
  if (!(low <= later.max && earlier.min <= earlier.max)) return false;
  source->attributes["min"] = std::clamp(earlier.min, low, later.max);
  source->attributes["max"] = std::clamp(earlier.max, low, later.max);
  edit.absorb(*source, root);
  return true;
}

REQUANT_API bool fold_declared_extent(node& root, graph_editor& edit) {
  if (!root.is<ops::gather>() || !has_form(root, 2)) return false;
  const node* measure = edit.producer<ops::shape_of>(root.inputs[0]);
  const std::optional<shape> axes = edit.integers(root, 1);
  if (measure == nullptr || !has_form(*measure, 1) || !measure->attributes.empty()) return false;
  if (!edit.is_input(measure->inputs[0]) || !axes || axes->size() != 1) return false;
  const shape declared = edit[measure->inputs[0]].extents.value_or(shape{});
  const std::int64_t axis = axes->front() < 0 ? axes->front() + std::ssize(declared) : axes->front();
  if (axis < 0 || axis >= std::ssize(declared) || declared[axis] == dynamic_extent) return false;
  tensor extent(edit.constant(root.inputs[1])->extents(), shape{declared[axis]});
  return edit.bypass(root, edit.add_constant(edit[root.outputs[0]].name + ":declared", std::move(extent)));
}

}  // namespace requant::detail
