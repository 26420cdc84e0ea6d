// The rewrites for Circle, whose operators are TensorFlow Lite's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/recode.hpp>

namespace requant::detail::circle {

inline constexpr real_range relu6_bounds{0, 6};

// ---- Clamps ----

/// The attributes `min` and `max`, of a Clip or of a fused clamp.
REQUANT_LAZY real_range bounds_of(const node& subject) {
  const auto given = subject.as<layer_clamp>();
  return {subject.is<ops::relu>() ? 0 : given.min, given.max};
}

/// Clip(0, 6), or two clamps in a row whose larger minimum is 0 and whose smaller maximum is 6.
REQUANT_LAZY bool clamp_to_relu6(node& root, graph_editor& edit) {
  if (!root.is<ops::clip, ops::relu>() || !edit.is_float(root.inputs[0])) return false;
  value_id x = root.inputs[0];
  real_range bounds = bounds_of(root);
  if (const node* first = edit.producer(x); first != nullptr && first->is<ops::clip, ops::relu>()) {
    const real_range both{std::max(bounds.min, bounds_of(*first).min), std::min(bounds.max, bounds_of(*first).max)};
    if (both == relu6_bounds) {
      bounds = both;
      x = first->inputs[0];
    }
  }
  if (bounds != relu6_bounds) return false;
  edit.replace(root, ops::relu6::name, {x});
  return true;
}

// ---- Matrix products ----

/// beta c + alpha (a b) becomes MatMul, Mul and Add; so does a MatMul with a factor. A factor of 1 adds no node, and a
/// term whose factor is 0 is a constant of zeros.
REQUANT_LAZY bool split_addmm(node& root, graph_editor& edit) {
  if (!root.is<ops::add_mm, ops::matmul>()) return false;
  const float alpha = root.as<ops::add_mm>().alpha;
  const value& y = edit[root.outputs[0]];
  if ((root.is<ops::matmul>() && alpha == 1) || !edit.is_float(root.outputs[0])) return false;
  const auto scaled = [&](value_id term, float factor) {
    if (factor == 1) return term;
    if (factor == 0 && has_static_shape(edit[term])) {
      return edit.add_constant(root.name + ":zeros", tensor(y.type, *edit[term].extents));
    }
    const value_id number = edit.add_constant(root.name + ":factor", converted(scalar_tensor(factor), y.type));
    return edit.add_node(ops::mul::name, {term, number}, {}, edit.like(term, ":scaled"));
  };
  const value_id product =
      edit.add_node(ops::matmul::name, {root.inputs[0], root.inputs[1]}, attributes_named(root, {"transpose_b"}),
                    edit.like(root.outputs[0], ":product"));
  const value_id first = scaled(product, alpha);
  if (root.is<ops::matmul>()) return edit.bypass(root, first);
  edit.replace(root, ops::add::name, {first, scaled(root.inputs[2], root.as<ops::add_mm>().beta)});
  return true;
}

// ---- Fake-quantize ----

/// For a QuantizeLinear.
REQUANT_LAZY bool has_builtin_codes(const node& subject, const graph& model) {
  const dtype type = model.values[subject.outputs[0]].type;
  const bool fills_type = subject.as<ops::quantize_linear>().bits.value_or(8) >= 8;
  return fills_type && (type == dtype::int8 || type == dtype::uint8 || type == dtype::int16);
}

/// The kernel of QUANTIZE takes one scale. So a QuantizeLinear and a DequantizeLinear with one for each channel become
/// clamp(round(x / scale), lowest - zero, highest - zero) * scale.
REQUANT_LAZY bool spell_out_fake_quantize(node& root, graph_editor& edit) {
  const node* first = root.is<ops::dequantize_linear>() ? edit.producer<ops::quantize_linear>(root.inputs[0]) : nullptr;
  if (first == nullptr || !has_form(*first, 3) || !has_form(root, 3) || !has_builtin_codes(*first, edit.model()))
    return false;
  const auto op = first->as<linear_quantization>();
  const value_id x = first->inputs[0];
  const tensor* scales = edit.constant(first->inputs[1]);
  const tensor* zeros = edit.constant(first->inputs[2]);
  const auto is_shared = [&](const tensor* given, std::size_t index) {
    return given != nullptr && edit.constant(root.inputs[index]) != nullptr &&
           *given == *edit.constant(root.inputs[index]);
  };
  if (!is_shared(scales, 1) || !is_shared(zeros, 2) || op.axis != root.as<linear_quantization>().axis) return false;
  const std::size_t rank = edit.rank(x).value_or(0);
  if (op.block_size > 0 || rank == 0 || edit[x].type != dtype::float32) return false;

  shape channels(scales->size() == 1 ? 1 : rank - resolve_axis(op.axis, rank), 1);
  channels.front() = static_cast<std::int64_t>(scales->size());
  const auto bound = [&](std::int64_t code) {
    std::vector<float> steps = to_vector<float>(*zeros);
    std::ranges::for_each(steps, [&](float& zero) { zero = static_cast<float>(code) - zero; });
    return edit.add_constant(root.name + ":bound", tensor(channels, steps));
  };
  const auto step = [&](std::string_view name, std::vector<value_id> operands) {
    return edit.add_node(name, std::move(operands), {}, edit.like(x, ":steps"));
  };
  const code_range codes = codes_in(zeros->type());
  const value_id scale = edit.add_constant(root.name + ":scale", reshaped(*scales, channels));
  const value_id rounded = step(ops::round::name, {step(ops::div::name, {x, scale})});
  const value_id raised = step(ops::max::name, {rounded, bound(codes.min)});
  edit.replace(root, ops::mul::name, {step(ops::min::name, {raised, bound(codes.max)}), scale});
  return true;
}

// ---- Types ----

/// A builtin operator has activations of one width. So one that touches 16 bits computes in them, with a zero point of
/// 0, and its weights have 8.
REQUANT_LAZY quantization one_width(const node& subject, value_id id, const graph_editor& edit) {
  const auto is_wide = [&](value_id other) {
    return other != no_value && edit[other].quantized && !edit[other].constant &&
           edit[other].quantized->codes.bits() > 8;
  };
  const bool is_weights = edit.has(subject, trait::weighted) && id == subject.inputs[1];
  const bool computes_wide =
      subject.is<ops::dequantize, ops::quantize, ops::requantize>()
          ? is_wide(id)
          : std::ranges::any_of(subject.inputs, is_wide) || std::ranges::any_of(subject.outputs, is_wide);
  return computes_wide && !is_weights ? as_centred_words(*edit[id].quantized) : narrowed_to_bytes(*edit[id].quantized);
}

}  // namespace requant::detail::circle
