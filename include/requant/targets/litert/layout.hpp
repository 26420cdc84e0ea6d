// The rewrites that spare a .tflite file its transposes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <set>
#include <vector>

#include <requant/formats/tflite/export/movement.hpp>
#include <requant/targets/common/editing.hpp>

namespace requant::detail::litert {

/// DepthToSpace and SpaceToDepth are channel-first. As a Transpose between Reshapes they merge with their neighbours.
REQUANT_LAZY bool shuffle_to_transpose(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  if (!root.is<ops::depth_to_space, ops::space_to_depth>() || !has_static_shape(x) || !can_be_view(x)) return false;
  const auto axes = tflite::writing::shuffled_axes::of(root, extents_of(x));
  const value_id split =
      add_mover(edit, ops::reshape::name, {root.inputs[0], add_integers(edit, root, axes.extents)}, {}, ":blocks");
  return become_view(root, edit, add_mover(edit, ops::transpose::name, {split}, {{"perm", axes.order}}, ":moved"));
}

/// A Dequantize moves behind a change of layout, so that an output is moved as codes and can be given as such.
REQUANT_LAZY bool sink_dequantize(node& root, graph_editor& edit) {
  const node* conversion =
      root.is<ops::reshape, ops::transpose>() ? edit.producer<ops::dequantize>(root.inputs[0]) : nullptr;
  if (conversion == nullptr || !has_one_scale(edit[conversion->inputs[0]])) return false;
  std::vector<value_id> operands = root.inputs;
  operands[0] = conversion->inputs[0];
  edit.replace(root, ops::dequantize::name, {add_mover(edit, root.op, operands, root.attributes, ":moved")},
               conversion->attributes);
  return true;
}

/// Linear(Flatten(Transpose(x))), with which a channel-first classifier ends, reads x as it lies: its weights are
/// reordered instead.
REQUANT_LAZY bool fold_transpose_into_linear(node& root, graph_editor& edit) {
  const node* view = root.is<ops::linear>() ? edit.producer(root.inputs[0]) : nullptr;
  if (view == nullptr || !view->is<ops::flatten, ops::reshape>() || !has_plain_weights(root, edit)) return false;
  const std::optional<shape> order = transposed_by(edit, view->inputs[0]);
  shape rows = extents_of(edit[view->inputs[0]]);
  if (!order || order->front() != 0 || rows.size() != order->size() || edit.rank(root.inputs[0]) != 2) return false;
  const tensor& weights = *edit.constant(root.inputs[1]);
  rows.front() = weights.extents().front();
  if (!is_static(rows) || element_count(rows) != weights.size()) return false;

  const tensor reordered = transposed(reshaped(weights, rows), inverse_permutation(*order));
  const value_id flat = add_integers(edit, root, {dynamic_extent, weights.extents().back()});
  set_weights(root, edit, reshaped(reordered, weights.extents()));
  edit.set_input(root, 0,
                 add_mover(edit, ops::reshape::name, {before_transpose(edit, view->inputs[0]), flat}, {}, ":flat"));
  return true;
}

/// The coarsest axes of which those of two shapes are both made.
class shared_axes {
 public:
  REQUANT_LAZY static std::optional<shared_axes> of(const shape& a, const shape& b) {
    std::set<std::int64_t> products{1};
    for (const shape* extents : {&a, &b}) {
      std::int64_t product = 1;
      std::ranges::for_each(*extents, [&](std::int64_t extent) { products.insert(product *= extent); });
    }
    shared_axes shared;
    for (auto next = std::next(products.begin()); next != products.end(); ++next) {
      if (*next % *std::prev(next) != 0) return std::nullopt;
      shared.extents.push_back(*next / *std::prev(next));
    }
    return shared;
  }

  shape extents;

  /// The permutation of these axes that moves those of `coarse`, one of the two shapes, by `order`.
  REQUANT_LAZY shape spread(const shape& coarse, const shape& order) const {
    std::vector<shape> parts;
    std::size_t axis = 0;
    for (std::int64_t left : coarse) {
      for (parts.emplace_back(); left > 1; left /= extents[axis++]) {
        parts.back().push_back(static_cast<std::int64_t>(axis));
      }
    }
    shape fine;
    for (const std::int64_t moved : order) {
      std::ranges::copy(parts[static_cast<std::size_t>(moved)], std::back_inserter(fine));
    }
    return fine;
  }
};

/// Transpose(Reshape(Transpose(x))), such as a pixel shuffle, becomes one Transpose between Reshapes.
REQUANT_LAZY bool merge_transposes_across_view(node& root, graph_editor& edit) {
  const std::optional<shape> outer = transposed_by(edit, root.outputs[0]);
  const node* view = outer ? edit.producer<ops::reshape>(root.inputs[0]) : nullptr;
  const std::optional<shape> inner = view != nullptr ? transposed_by(edit, view->inputs[0]) : std::nullopt;
  if (!outer || !inner || edit.sole_user(view->inputs[0]) == nullptr || edit.sole_user(root.inputs[0]) == nullptr)
    return false;
  const value& before = edit[view->inputs[0]];
  const value& after = edit[root.inputs[0]];
  if (!has_static_shape(before) || !has_static_shape(after) || !can_be_view(after)) return false;
  const std::optional<shared_axes> shared = shared_axes::of(extents_of(before), extents_of(after));
  if (!shared || shared->extents.empty()) return false;

  const shape undone = shared->spread(extents_of(before), inverse_permutation(*inner));
  const shape order = permuted(inverse_permutation(undone), shared->spread(extents_of(after), *outer));
  const value_id source = before_transpose(edit, view->inputs[0]);
  const value_id extents = add_integers(edit, root, permuted(shared->extents, undone));
  const value_id split = add_mover(edit, ops::reshape::name, {source, extents}, {}, ":split");
  return become_view(root, edit, add_mover(edit, ops::transpose::name, {split}, {{"perm", order}}, ":moved"));
}

}  // namespace requant::detail::litert
