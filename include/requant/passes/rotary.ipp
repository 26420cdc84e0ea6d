// Matching the halves of a rotary embedding.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/rotary.hpp>

namespace requant::detail {

/// Whether `id` is a Slice or a Split of `whole`.
REQUANT_LAZY bool is_part_of(const rewriter& edit, value_id id, value_id whole) {
  const node* cut = edit.producer(id);
  return cut != nullptr && (cut->is<ops::slice, ops::split>()) && cut->inputs[0] == whole;
}

/// The operand of the Transpose that gives `id`, if that leaves the last axis alone; otherwise `id`.
REQUANT_LAZY value_id before_moving_heads(const rewriter& edit, value_id id) {
  const node* move = edit.producer<ops::transpose>(id);
  const shape order = move == nullptr ? shape{} : move->as<ops::transpose>().perm.value_or(shape{});
  return !order.empty() && order.back() + 1 == std::ssize(order) ? move->inputs[0] : id;
}

REQUANT_API bool move_rotary_sign(node& root, graph_editor& edit) {
  if (!root.is<ops::mul>() || !has_form(root, 2)) return false;
  if (edit.sole_user(root.inputs[0]) == nullptr) return false;
  const value_id turned = before_moving_heads(edit, root.inputs[0]);
  node* join = edit.producer<ops::concat>(turned);
  if (join == nullptr || !has_form(*join, 2) || edit.sole_user(turned) == nullptr) return false;
  const node* negation = edit.producer<ops::neg>(join->inputs[0]);
  const node* cut = edit.producer(join->inputs[1]);
  if (negation == nullptr || cut == nullptr || !cut->has_input(0) || !edit.is_float(root.inputs[0])) return false;
  const value_id second_half = negation->inputs[0];
  if (!is_part_of(edit, second_half, cut->inputs[0]) || !is_part_of(edit, join->inputs[1], cut->inputs[0]))
    return false;
  const std::optional<shape>& half = edit[second_half].extents;
  if (!half || half->empty() || half != edit[join->inputs[1]].extents || half->back() == dynamic_extent) return false;
  if (resolve_axis(join->as<ops::concat>().axis, half->size()) + 1 != half->size()) return false;

  std::vector<float> signs(2 * static_cast<std::size_t>(half->back()), 1);
  std::fill_n(signs.begin(), half->back(), -1.0F);
  const value_id constant = edit.add_constant(root.name + ":signs", vector_tensor(signs));
  edit.set_input(root, 1,
                 edit.add_node(ops::mul::name, {root.inputs[1], constant}, {}, {.name = root.name + ":sines"}));
  edit.set_input(*join, 0, second_half);
  return true;
}

}  // namespace requant::detail
