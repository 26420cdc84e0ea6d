// Removing nodes that do nothing, and fusing clamps into the nodes before them.
#pragma once

#include <algorithm>
#include <limits>

#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// Identity, and a Cast to the type that its input has.
inline bool remove_identity(node& root, pattern_rewriter& edit) {
  if (!has_form(root, 1) || edit[root.inputs[0]].quantized != edit[root.outputs[0]].quantized) return false;
  const value& x = edit[root.inputs[0]];
  const bool keeps_type = root.is<ops::cast>() && x.extents &&
                          attribute_or(root.attributes, "to", std::int64_t{0}) == static_cast<std::int64_t>(x.type);
  return (root.is<ops::identity>() || keeps_type) && edit.bypass(root, root.inputs[0]);
}

/// Relu and Clip become the `min` and `max` of a producer that has them.
inline bool fuse_clamp(node& root, pattern_rewriter& edit) {
  if ((!root.is<ops::relu, ops::clip>()) || !has_form(root, 1) || !edit.is_float(root.inputs[0])) return false;
  node* source = edit.producer(root.inputs[0]);
  if (source == nullptr || edit.sole_user(root.inputs[0]) == nullptr) return false;
  const operator_entry* entry = edit.operators().find(source->op);
  if (entry == nullptr || !entry->has_attribute("min") || !entry->has_attribute("max")) return false;

  constexpr float infinity = std::numeric_limits<float>::infinity();
  const float low = attribute_or(root.attributes, "min", root.is<ops::relu>() ? 0 : -infinity);
  const float high = attribute_or(root.attributes, "max", infinity);
  const float earlier_low = attribute_or(source->attributes, "min", -infinity);
  const float earlier_high = attribute_or(source->attributes, "max", infinity);
  if (!(low <= high && earlier_low <= earlier_high)) return false;
  source->attributes["min"] = std::clamp(earlier_low, low, high);
  source->attributes["max"] = std::clamp(earlier_high, low, high);
  edit.absorb(*source, root);
  return true;
}

/// Gather(Shape(input), axis) is a constant if the input declares that extent, even though its others are symbolic.
inline bool fold_declared_extent(node& root, pattern_rewriter& edit) {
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
