// The rewrites of convolutions, matrix products and other arithmetic for Cadence's DSPs.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/ops/transposed_window.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/views.hpp>
#include <requant/targets/common/windows.hpp>

namespace requant::detail::cadence {

// ---- Matrix products ----

REQUANT_LAZY bool multiplies_float_matrices(const node& subject, const graph& model) {
  const auto is_matrix = [&](value_id id) {
    return extents_of(model.values[id]).size() == 2 && is_floating(model.values[id].type);
  };
  return subject.is<ops::matmul>() && has_form(subject, 2) && std::ranges::all_of(subject.inputs, is_matrix);
}

REQUANT_LAZY bool matmul_to_addmm(node& root, graph_editor& edit) {
  if (!multiplies_float_matrices(root, edit.model())) return false;
  value_id b = root.inputs[1];
  if (root.as<ops::matmul>().transpose_b) b = add_mover(edit, ops::swap_axes::name, {b}, {}, ":transposed");
  const value_id zero = edit.add_constant(root.name + ":bias", tensor(edit[b].type, {1}));
  edit.replace(root, ops::add_mm::name, {root.inputs[0], b, zero}, attributes_named(root, {"alpha"}));
  return true;
}

REQUANT_LAZY tensor scaled_by(const tensor& reals, float factor) {
  tensor scaled = converted(reals, dtype::float32);
  for (float& number : scaled.values<float>()) {
    number *= factor;
  }
  return converted(scaled, reals.type());
}

/// beta goes into a constant bias, and alpha into constant weights. A bias that is computed needs a beta of 1. Weights
/// that are computed need an alpha of 1, and must be the transpose of what Linear takes.
REQUANT_LAZY bool addmm_to_linear(node& root, graph_editor& edit) {
  if (!root.is<ops::add_mm>() || !has_form(root, 3) || edit.rank(root.inputs[1]) != 2) return false;
  const value& b = edit[root.inputs[1]];
  const value& c = edit[root.inputs[2]];
  const float alpha = root.as<ops::add_mm>().alpha;
  const float beta = root.as<ops::add_mm>().beta;
  const shape row{b.extents->back()};
  const node* source = edit.producer(root.inputs[1]);
  const bool is_transpose = source != nullptr && permutation_of(*source, edit.model()) == shape{1, 0};
  if (!is_static(row) || !(b.constant || (is_transpose && alpha == 1))) return false;
  if (c.constant ? with_rank(c.constant->extents(), 2)[0] != 1 : beta != 1 || c.extents != row) return false;

  const value_id weights =
      b.constant ? edit.add_constant(b.name, scaled_by(transposed(*b.constant, {1, 0}), alpha)) : source->inputs[0];
  value_id bias = root.inputs[2];
  if (c.constant) {
    bias = edit.add_constant(c.name, reshaped(broadcast_to(scaled_by(*c.constant, beta), {1, row[0]}), row));
  }
  edit.replace(root, ops::linear::name, {root.inputs[0], weights, bias});
  return true;
}

REQUANT_LAZY bool linear_to_fully_connected(node& root, graph_editor& edit) {
  const shape x = extents_of(edit[root.inputs[0]]);
  if (!root.is<ops::linear>() || x.empty() || !root.has_input(1) || !has_one_scale(edit[root.inputs[1]])) return false;
  if (!std::all_of(x.begin(), x.end() - 1, [](std::int64_t extent) { return extent == 1; })) return false;
  root.op = ops::fully_connected::name;
  return true;
}

// ---- Convolutions ----

REQUANT_LAZY bool lacks_bias(const node& subject) {
  return subject.is<ops::conv, ops::conv_transpose, ops::flipped_conv_transpose>() && !subject.has_input(2);
}

REQUANT_LAZY bool add_zero_bias(node& root, graph_editor& edit) {
  if (!lacks_bias(root) || !root.has_input(1)) return false;
  const value& x = edit[root.inputs[0]];
  const value& weights = edit[root.inputs[1]];
  if (extents_of(weights).empty() || weights.extents->front() == dynamic_extent) return false;
  std::optional<quantization> sums;
  if (x.quantized && weights.quantized) {
    sums = sum_quantization(*x.quantized, *weights.quantized);
    if (weights.quantized->block_size > 0) sums->maps.resize(1);  // zero is zero at any scale
  }
  const tensor zeros(sums ? sums->storage() : x.type, {weights.extents->front()});
  edit.set_input(root, 2, edit.add_constant(root.name + ":bias", zeros, sums));
  return true;
}

/// A transposed convolution gets its kernel flipped, and a plain one drops its idle strides.
REQUANT_LAZY bool conv_to_target_form(node& root, graph_editor& edit) {
  if (root.is<ops::conv>()) return drop_idle_strides(root, edit);
  if (!root.is<ops::conv_transpose>() || !has_plain_weights(root, edit)) return false;
  set_weights(root, edit, flipped_kernel(*edit.constant(root.inputs[1])));
  root.op = ops::flipped_conv_transpose::name;
  return true;
}

/// Turns a convolution of one group into Linear, whose input `rows` holds a patch for each output pixel.
REQUANT_LAZY void become_linear(node& layer, graph_editor& edit, value_id rows) {
  const tensor& weights = *edit.constant(layer.inputs[1]);
  const std::int64_t outputs = weights.extents().front();
  set_weights(layer, edit, reshaped(weights, {outputs, static_cast<std::int64_t>(weights.size()) / outputs}));
  edit.set_input(layer, 0, rows);
  layer.op = ops::linear::name;
  layer.attributes = attributes_named(layer, {"min", "max", "mantissas", "shifts", "keep_sums"});
}

template <class Operator>
bool is_ungrouped(const node& layer, const graph_editor& edit) {
  return layer.is<Operator>() && groups_of(layer) == 1 && has_plain_weights(layer, edit);
}

REQUANT_LAZY bool whole_conv_to_linear(node& root, graph_editor& edit) {
  const auto axes = is_ungrouped<ops::conv>(root, edit) ? sliding_axes_of(root, edit.model()) : std::nullopt;
  const auto is_whole = [](const sliding_axis& axis) {
    return axis.covers_input() && axis.stride == 1 && axis.dilation == 1;
  };
  if (!axes || !std::ranges::all_of(*axes, is_whole)) return false;
  const tensor& weights = *edit.constant(root.inputs[1]);
  shape patches(weights.rank(), 1);
  patches.front() = dynamic_extent;
  patches.back() = static_cast<std::int64_t>(weights.size()) / weights.extents().front();
  become_linear(root, edit,
                add_mover(edit, ops::reshape::name, {root.inputs[0], add_integers(edit, root, patches)}, {}, ":rows"));
  return true;
}

REQUANT_LAZY void become_patches_and_linear(node& layer, graph_editor& edit, std::string_view patch_op) {
  const shape& w = edit.constant(layer.inputs[1])->extents();
  attribute_map geometry =
      attributes_named(layer, {"strides", "dilations", "pads", "auto_pad", "output_padding", "output_shape"});
  geometry["kernel_shape"] = shape(w.begin() + 1, w.end() - 1);
  become_linear(layer, edit, add_mover(edit, patch_op, {layer.inputs[0]}, std::move(geometry), ":rows"));
}

/// Codes of 16 bits have a kernel for the convolution, and none for its patches.
REQUANT_LAZY bool conv_to_im2row(node& root, graph_editor& edit) {
  if (!is_ungrouped<ops::conv>(root, edit) || edit[root.inputs[0]].type == dtype::int16) return false;
  const shape& w = edit.constant(root.inputs[1])->extents();
  if (std::all_of(w.begin() + 1, w.end() - 1, [](std::int64_t taps) { return taps == 1; })) return false;
  become_patches_and_linear(root, edit, ops::im2row::name);
  return true;
}

REQUANT_LAZY bool transposed_conv_to_im2row(node& root, graph_editor& edit) {
  if (!is_ungrouped<ops::flipped_conv_transpose>(root, edit)) return false;
  become_patches_and_linear(root, edit, ops::transposed_im2row::name);
  return true;
}

REQUANT_LAZY bool im2row_to_view(node& root, graph_editor& edit) {
  const auto axes = root.is<ops::im2row>() ? sliding_axes_of(root, edit.model()) : std::nullopt;
  return axes && std::ranges::all_of(*axes, &sliding_axis::covers_input) && become_view(root, edit, root.inputs[0]);
}

// ---- The rest ----

REQUANT_LAZY bool average_pool_to_image(node& root, graph_editor& edit) {
  return root.is<ops::average_pool>() && window_to_image(root, edit);
}

/// Whether a node is the Euclidean norm of all its input, as a scalar.
REQUANT_LAZY bool is_default_norm(const node& subject, const graph& model) {
  return subject.is<ops::reduce_l2>() && model.values[subject.outputs[0]].extents == shape{} &&
         !subject.as<ops::reduce_l2>().noop_with_empty_axes;
}

REQUANT_LAZY bool norm_to_vector_norm(node& root, graph_editor& edit) {
  if (!is_default_norm(root, edit.model())) return false;
  edit.replace(root, ops::vector_norm::name, {root.inputs[0]});
  return true;
}

/// Where(IsNaN(s), 0, s), which is how a safe softmax s is exported, becomes s. A row that is all hidden then gives
/// NaN.
REQUANT_LAZY bool safe_softmax_to_softmax(node& root, graph_editor& edit) {
  if (!root.is<ops::where>() || !has_form(root, 3) || edit.scalar(root.inputs[1]) != 0.0F) return false;
  const value_id softmax = root.inputs[2];
  const node* test = edit.producer<ops::is_nan>(root.inputs[0]);
  if (test == nullptr || test->inputs[0] != softmax || edit.producer<ops::softmax>(softmax) == nullptr) return false;
  return edit.rank(softmax) == edit.rank(root.outputs[0]) && edit.bypass(root, softmax);
}

/// Where(Not(c), a, b) is Where(c, b, a).
REQUANT_LAZY bool swap_negated_where(node& root, graph_editor& edit) {
  const node* negation =
      root.is<ops::where>() && has_form(root, 3) ? edit.producer<ops::logical_not>(root.inputs[0]) : nullptr;
  if (negation == nullptr || edit[negation->inputs[0]].type != dtype::boolean) return false;
  edit.set_inputs(root, {negation->inputs[0], root.inputs[2], root.inputs[1]});
  return true;
}

/// One number, expanded to a shape that is computed, is a ConstantOfShape.
REQUANT_LAZY bool expand_to_full(node& root, graph_editor& edit) {
  const value& number = edit[root.inputs[0]];
  if (!root.is<ops::expand>() || !has_form(root, 2) || !number.constant || number.constant->size() != 1) return false;
  const shape length = extents_of(edit[root.inputs[1]]);
  if (number.quantized || length.size() != 1 || std::cmp_less(length[0], number.constant->rank())) return false;
  edit.replace(root, ops::constant_of_shape::name, {root.inputs[1]},
               {{"value", share(reshaped(*number.constant, {1}))}});
  return true;
}

/// `contents` with its type's finite extreme for each element, if all are the same infinity.
REQUANT_LAZY std::optional<tensor> finite_fill(const tensor& contents) {
  if (!is_floating(contents.type()) || contents.size() == 0) return std::nullopt;
  const std::vector<double> numbers = to_vector<double>(contents);
  if (!std::isinf(numbers[0]) || std::ranges::count(numbers, numbers[0]) != std::ssize(numbers)) return std::nullopt;
  // In the order of `dtype`: float32, float64, float16 and bfloat16.
  constexpr std::array<double, 4> largest{std::numeric_limits<float>::max(), std::numeric_limits<double>::max(), 65504,
                                          0x1.FEp127};
  const double extreme = std::copysign(largest.at(static_cast<std::size_t>(contents.type())), numbers[0]);
  return broadcast_to(converted(scalar_tensor(extreme), contents.type()), contents.extents());
}

/// A fill of known shape has been folded into a constant, so those are looked at too.
REQUANT_LAZY bool make_fill_finite(node& root, graph_editor& edit) {
  bool changed = false;
  if (const auto fill = root.is<ops::constant_of_shape>() ? root.as<ops::constant_of_shape>().value : nullptr) {
    if (std::optional<tensor> finite = finite_fill(*fill)) {
      root.attributes["value"] = share(std::move(*finite));
      changed = true;
    }
  }
  for (const value_id id : root.inputs) {
    if (std::optional<tensor> finite = edit.constant(id) != nullptr ? finite_fill(*edit.constant(id)) : std::nullopt) {
      edit[id].constant = share(std::move(*finite));
      changed = true;
    }
  }
  return changed;
}

}  // namespace requant::detail::cadence
