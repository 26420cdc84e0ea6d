// The rewrites that give each node the codes and the scales that its builtin operator asks for.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/targets/circle/passes.hpp>
#include <requant/targets/common/editing.hpp>

namespace requant::detail::litert {

/// One width for each operator. A builtin saturates at the ends of its type, so symmetric codes gain the lowest.
/// A Table needs an entry for every code of the type.
REQUANT_LAZY quantization builtin_codes(const node& subject, value_id id, const graph_editor& edit) {
  quantization wanted = circle::one_width(subject, id, edit);
  const bool is_symmetric = wanted.codes.min == -wanted.codes.max;
  const bool fills_type = wanted.codes.max == INT8_MAX || wanted.codes.max == INT16_MAX;
  const bool is_handed_on = !edit[id].constant || subject.is<ops::concat, ops::pad, ops::where>();
  if (is_handed_on && is_symmetric && fills_type) --wanted.codes.min;
  if (subject.is<ops::table>() && wanted.storage() == dtype::int16) wanted.codes = qint<16>::codes;
  return wanted;
}

/// A new value with the shape of `model`, and other codes.
REQUANT_LAZY value with_codes(const graph_editor& edit, value_id model, std::string_view suffix, quantization codes) {
  value result = edit.like(model, suffix);
  result.type = codes.storage();
  result.quantized = std::move(codes);
  return result;
}

/// Has `subject` give `codes`, and a Requantize the former ones.
REQUANT_LAZY void give_codes(node& subject, graph_editor& edit, const quantization& codes) {
  value& own = edit[follow_with(edit, subject, ops::requantize::name)];
  own.quantized = codes;
  own.type = codes.storage();
}

/// An input of integers has the scale 1 in the file, so that its codes mean what the model's input does.
REQUANT_LAZY bool count_integers_as_codes(node& root, graph_editor& edit) {
  const value& y = edit[root.outputs[0]];
  if (!root.is<ops::identity>() || edit[root.inputs[0]].quantized || !y.quantized) return false;
  if (y.quantized->maps == std::vector{affine{}}) return false;
  const value codes = with_codes(edit, root.outputs[0], ":codes", {{affine{}}, y.quantized->codes});
  edit.set_input(root, 0, edit.add_node(ops::identity::name, {root.inputs[0]}, {}, codes));
  return true;
}

REQUANT_LAZY bool fix_softmax_scale(node& root, graph_editor& edit) {
  const value& y = edit[root.outputs[0]];
  if (!root.is<ops::softmax>() || !y.quantized || y.quantized == tflite::writing::probability_codes(y.type))
    return false;
  give_codes(root, edit, tflite::writing::probability_codes(y.type));
  return true;
}

/// MAXIMUM and MINIMUM compare codes, so their operands need the scale of the result.
REQUANT_LAZY bool align_operands(node& root, graph_editor& edit) {
  const std::optional<quantization> wanted = edit[root.outputs[0]].quantized;
  if (!root.is<ops::max, ops::min>() || !wanted) return false;
  bool changed = false;
  for (std::size_t index = 0; index < root.inputs.size(); ++index) {
    const value_id id = root.inputs[index];
    if (!edit[id].quantized || edit[id].quantized == wanted) continue;
    edit.set_input(root, index,
                   edit.add_node(ops::requantize::name, {id}, {}, with_codes(edit, id, ":aligned", *wanted)));
    changed = true;
  }
  return changed;
}

/// A mean or a sum of codes over neighbouring axes becomes a GlobalAveragePool, which rounds as MEAN does. A sum has
/// the codes of that mean, under a larger scale.
REQUANT_LAZY bool reduction_to_mean(node& root, graph_editor& edit) {
  const value x = edit[root.inputs[0]];
  const value y = edit[root.outputs[0]];
  if (!root.is<ops::reduce_mean, ops::reduce_sum>() || !x.quantized || !y.quantized) return false;
  if (!has_static_shape(x) || !can_be_view(y) || (root.has_input(1) && !edit.integers(root, 1))) return false;
  const shape axes = tflite::writing::reduced_axes({edit.model(), root});
  if (axes.empty() || axes.back() - axes.front() + 1 != std::ssize(axes)) return false;

  const shape extents = extents_of(x);
  const auto count_of = [&](std::int64_t first, std::int64_t end) {
    return static_cast<std::int64_t>(element_count(shape(extents.begin() + first, extents.begin() + end)));
  };
  const std::int64_t outer = count_of(0, axes.front());
  const std::int64_t count = count_of(axes.front(), axes.back() + 1);
  const std::int64_t inner = count_of(axes.back() + 1, std::ssize(extents));
  const bool is_image = extents.size() == 4 && axes == shape{1, 2};
  const value_id rows = add_integers(edit, root, is_image ? extents : shape{outer, 1, count, inner});
  const value_id image = add_mover(edit, ops::reshape::name, {root.inputs[0], rows}, {}, ":image");

  value mean = edit.like(root.outputs[0], ":mean");
  mean.extents.reset();
  value sum = mean;
  if (root.is<ops::reduce_sum>()) mean.quantized->maps.front().scale /= static_cast<float>(count);
  const value_id pooled = edit.add_node(ops::global_average_pool::name, {image}, {}, mean);
  return become_view(root, edit, edit.add_node(ops::identity::name, {pooled}, {}, sum));
}

/// BATCH_MATMUL has no factor, so the product gets a scale that has it.
REQUANT_LAZY bool split_product_factor(node& root, graph_editor& edit) {
  const float alpha = root.is<ops::matmul>() ? root.as<ops::matmul>().alpha : 1;
  if (alpha == 1 || !(alpha > 0) || !edit[root.outputs[0]].quantized) return false;
  edit[follow_with(edit, root, ops::identity::name)].quantized->maps.front().scale /= alpha;
  root.attributes.erase("alpha");
  return true;
}

/// An operator that takes codes of any scale reads those from before a Requantize that loses nothing but precision.
REQUANT_LAZY bool skip_requantize(node& root, graph_editor& edit) {
  if (!root.is<ops::add, ops::dequantize, ops::matmul, ops::mul, ops::sub>()) return false;
  for (std::size_t index = 0; index < root.inputs.size(); ++index) {
    const node* conversion = edit.producer<ops::requantize>(root.inputs[index]);
    const value_id source = conversion != nullptr ? conversion->inputs[0] : no_value;
    if (edit.producer<ops::softmax, ops::table>(source) == nullptr) continue;
    if (edit[source].type != edit[root.inputs[index]].type) continue;
    edit.set_input(root, index, source);
    drop_stated_multipliers(root);
    return true;
  }
  return false;
}

/// A Requantize that holds numbers within the range of its input makes it needless to hold them there. So it reads
/// through another Requantize, and int16 before it gets all its codes, which spares the file a clamp.
REQUANT_LAZY bool saturate_once(node& root, graph_editor& edit) {
  value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  const node* source = edit.producer(root.inputs[0]);
  if (!root.is<ops::requantize>() || source == nullptr || !has_one_scale(x) || !has_one_scale(y)) return false;
  const real_range held = range_of(quantization_of(x));
  const real_range kept = range_of(quantization_of(y));
  const float step = std::max(quantization_of(x).per_tensor().scale, quantization_of(y).per_tensor().scale);
  if (kept.min < held.min - step || kept.max > held.max + step) return false;
  if (source->is<ops::requantize>() && (edit[source->inputs[0]].type != dtype::int16 || y.type != dtype::uint8)) {
    edit.set_input(root, 0, source->inputs[0]);
    return true;
  }
  const bool computes = source->is<ops::add, ops::conv, ops::linear, ops::matmul, ops::mul, ops::sub>();
  if (!computes || x.type != dtype::int16 || edit.sole_user(root.inputs[0]) == nullptr) return false;
  return std::exchange(x.quantized.value().codes, qint<16>::codes) != qint<16>::codes;
}

}  // namespace requant::detail::litert
