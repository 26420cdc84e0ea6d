// Reading scales from operands, and putting them on values.
#pragma once

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/passes/lift_qdq.hpp>

namespace requant::detail {

REQUANT_API std::optional<quantization> stated_quantization(const node& subject, dtype type, const rewriter& edit) {
  const tensor* scales = subject.has_input(1) ? edit.constant(subject.inputs[1]) : nullptr;
  if (scales == nullptr || scales->size() == 0 || scales->rank() > 1 || !holds_codes(type)) return std::nullopt;
  const tensor zeros(type, scales->extents());
  const tensor* zero_points = subject.has_input(2) ? edit.constant(subject.inputs[2]) : &zeros;
  if (zero_points == nullptr || zero_points->type() != type || zero_points->size() != scales->size())
    return std::nullopt;

  quantization stated{.codes = codes_in(type, subject.as<ops::dequantize_linear>().bits)};
  const std::vector<std::int32_t> offsets = to_vector<std::int32_t>(*zero_points);
  for (const float scale : to_vector<float>(*scales)) {
    const std::int32_t zero_point = offsets[stated.maps.size()];
    if (!std::isnormal(scale) || scale < 0 || !stated.codes.contains(zero_point)) return std::nullopt;
    stated.maps.push_back({scale, zero_point});
  }
  return stated;
}

REQUANT_API dtype written_type(const node& subject, const rewriter& edit) {
  if (subject.has_input(2)) return edit[subject.inputs[2]].type;
  return static_cast<dtype>(subject.as<ops::quantize_linear>().to);
}

REQUANT_API bool lift_quantize(node& root, graph_editor& edit) {
  if (!root.is<ops::quantize_linear>() || !edit.is_float(root.inputs[0])) return false;
  const std::optional<quantization> stated = stated_quantization(root, written_type(root, edit), edit);
  if (!stated || !stated->is_per_tensor()) return false;
  value codes = edit.like(root.outputs[0], ":codes");
  codes.quantized = stated;
  edit[root.outputs[0]].type = stated->storage();
  edit.replace(root, ops::identity::name, {edit.add_node(ops::quantize::name, {root.inputs[0]}, {}, std::move(codes))});
  return true;
}

REQUANT_API bool lift_dequantize(node& root, graph_editor& edit) {
  if (!root.is<ops::dequantize_linear>()) return false;
  const value_id plain = root.inputs[0];
  const std::optional<quantization> stated = stated_quantization(root, edit[plain].type, edit);
  if (!stated || !stated->is_per_tensor()) return false;
  const node* source = edit.producer<ops::identity>(plain);
  value_id codes = source != nullptr ? source->inputs[0] : plain;
  if (!edit[codes].quantized || edit[codes].quantized->maps != stated->maps) {
    value labelled = edit.like(plain, ":codes");
    labelled.quantized = stated;
    codes = edit.add_node(ops::identity::name, {plain}, {}, std::move(labelled));
  }
  edit.replace(root, ops::dequantize::name, {codes});
  return true;
}

REQUANT_API bool drop_divisor_guard(node& root, graph_editor& edit) {
  const node* sum = root.is<ops::div>() && has_form(root, 2) ? edit.producer<ops::add>(root.inputs[1]) : nullptr;
  const node* source = sum != nullptr && has_form(*sum, 2) ? edit.producer<ops::dequantize>(sum->inputs[0]) : nullptr;
  const std::optional<quantization> codes = source != nullptr ? edit[source->inputs[0]].quantized : std::nullopt;
  if (!codes || !codes->is_per_tensor() || edit.scalar(sum->inputs[1]) != divisor_guard(codes->per_tensor().scale))
    return false;
  edit.set_input(root, 1, sum->inputs[0]);
  return true;
}

}  // namespace requant::detail
