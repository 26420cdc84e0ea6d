// What an importer could not spell plainly, because it did not yet know a rank or a type.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// MoveAxis, and a Transpose that reverses the axes by default, become a Transpose with its order written out.
REQUANT_LAZY bool settle_transpose(node& root, graph_editor& edit) {
  const bool reverses = root.is<ops::transpose>() && !root.attributes.contains("perm");
  const std::optional<std::size_t> rank = edit.rank(root.inputs[0]);
  if ((!reverses && !root.is<ops::move_axis>()) || !rank || *rank == 0) return false;
  shape order = first_axes(*rank);
  if (reverses) {
    std::ranges::reverse(order);
  } else {
    order = within(describe(root), [&] {
      const auto op = root.as<ops::move_axis>();
      return order_moving(op.from, op.to, *rank);
    });
  }
  edit.replace(root, ops::transpose::name, {root.inputs[0]}, {{"perm", order}});
  return true;
}

/// CastLike becomes Cast. A value's type is known if its rank is.
REQUANT_LAZY bool settle_cast(node& root, graph_editor& edit) {
  if (!root.is<ops::cast_like>() || !has_form(root, 2) || !edit.rank(root.inputs[1])) return false;
  edit.replace(root, ops::cast::name, {root.inputs[0]}, {{"to", static_cast<std::int64_t>(edit[root.inputs[1]].type)}});
  return true;
}

/// Reshape(op(Flatten(x)), Shape(x)), the Softmax of old opsets, is op(x) when only the last axis was flattened.
REQUANT_LAZY bool settle_softmax(node& root, graph_editor& edit) {
  if (!root.is<ops::reshape>() || !has_form(root, 2) || edit.sole_user(root.inputs[0]) == nullptr) return false;
  node* softmax = edit.producer(root.inputs[0]);
  if (softmax == nullptr || (!softmax->is<ops::softmax, ops::log_softmax>()) || !has_form(*softmax, 1)) return false;
  const node* flatten = edit.producer<ops::flatten>(softmax->inputs[0]);
  if (flatten == nullptr || softmax->as<ops::softmax>().axis != -1) return false;

  const value_id x = flatten->inputs[0];
  const std::optional<shape>& extents = edit[x].extents;
  if (!extents || flatten->as<ops::flatten>().axis + 1 != std::ssize(*extents)) return false;
  const node* measure = edit.producer<ops::shape_of>(root.inputs[1]);
  const bool restores_shape = measure != nullptr ? measure->inputs[0] == x && measure->attributes.empty()
                                                 : is_static(*extents) && edit.integers(root, 1) == extents;
  if (!restores_shape || edit[x].quantized != edit[softmax->inputs[0]].quantized) return false;
  edit.set_input(*softmax, 0, x);
  edit.absorb(*softmax, root);
  return true;
}

}  // namespace requant::detail
