// The rewrites for Circle, whose operators are TensorFlow Lite's.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include <requant/ops/builtin.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/recode.hpp>
#include <requant/targets/common/windows.hpp>

namespace requant::detail::circle {

inline constexpr float unbounded = std::numeric_limits<float>::infinity();
inline constexpr real_range relu6_bounds{0, 6};

/// The functions of one number that are builtin operators.
REQUANT_LAZY std::vector<std::string> builtin_functions() {
  return operator_names<ops::abs, ops::ceil, ops::clip, ops::cos, ops::elu, ops::exp, ops::floor, ops::gelu,
                        ops::hard_swish, ops::leaky_relu, ops::log, ops::neg, ops::relu, ops::relu6, ops::round,
                        ops::sigmoid, ops::sign, ops::sin, ops::sqrt, ops::tanh>();
}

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

/// Whether a node's fused clamp is none, RELU, RELU6 or RELU_N1_TO_1, or keeps the same codes as one of those.
REQUANT_LAZY bool has_builtin_activation(const node& subject, const graph& model) {
  const std::optional<quantization>& y = model.values[subject.outputs[0]].quantized;
  const real_range given = bounds_of(subject);
  const auto is_given = [&](real_range bounds) {
    if (!y) return bounds == given;
    const auto code = [&](float real) { return y->per_tensor().quantize(real, y->codes); };
    return code(bounds.min) == code(given.min) && code(bounds.max) == code(given.max);
  };
  return std::ranges::any_of(std::array<real_range, 4>{{{-unbounded, unbounded}, {0, unbounded}, {0, 6}, {-1, 1}}},
                             is_given);
}

/// Any other fused clamp of floats becomes a Clip.
REQUANT_LAZY bool split_fused_clamp(node& root, graph_editor& edit) {
  if (root.is<ops::clip>() || !is_clamped(root) || !edit.is_float(root.outputs[0])) return false;
  if (has_builtin_activation(root, edit.model())) return false;
  follow_with(edit, root, ops::clip::name, {}, attributes_named(root, {"min", "max"}));
  root.attributes.erase("min");
  root.attributes.erase("max");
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

// ---- Padding and tables ----

/// Whether a window's padding is VALID or SAME, which puts the odd row last.
REQUANT_LAZY bool has_builtin_padding(const node& subject, const graph& model) {
  const std::optional<sliding_axes> axes = sliding_axes_of(subject, model);
  if (!axes) return subject.as<window_attributes>().auto_pad == "SAME_UPPER";
  const auto is_valid = [&](const sliding_axis& axis) {
    return !axis.is_padded() && (!rounds_outputs_up(subject) || (axis.is_known() && axis.slack() >= 0));
  };
  const auto is_same = [](const sliding_axis& axis) {
    if (!axis.is_known())
      return axis.stride == 1 && axis.before == (axis.reach() - 1) / 2 && axis.after == axis.reach() / 2;
    const std::int64_t total = std::max<std::int64_t>((axis.output - 1) * axis.stride + axis.reach() - axis.input, 0);
    return axis.output == ceil_div(axis.input, axis.stride) && axis.before == total / 2;
  };
  return std::ranges::all_of(*axes, is_valid) || (std::ranges::all_of(*axes, is_same) && !counts_padding(subject));
}

REQUANT_LAZY bool split_odd_padding(node& root, graph_editor& edit) {
  return root.is<ops::average_pool, ops::conv, ops::max_pool>() && !has_builtin_padding(root, edit.model()) &&
         split_padding(root, edit);
}

REQUANT_LAZY bool is_builtin_function(const node& subject) {
  return std::ranges::count(builtin_functions(), subject.op) > 0 &&
         (!subject.is<ops::elu>() || subject.as<ops::elu>().alpha == 1);
}

REQUANT_LAZY bool stands_for_builtin(const node& table) {
  return table.bodies.size() == 1 && table.bodies[0].nodes.size() == 1 && is_builtin_function(table.bodies[0].nodes[0]);
}

/// Any other Table of codes becomes a Gather from its entries.
REQUANT_LAZY bool table_to_gather(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  if (!root.is<ops::table>() || !x.quantized || !y.quantized || stands_for_builtin(root)) return false;
  const tensor entries = results_for(root, x, y, all_codes(x.quantized->codes), edit.operators());
  const auto plain = [&](const char* suffix, dtype type) { return value{root.name + suffix, type, x.extents}; };
  const value_id codes = edit.add_node(ops::identity::name, {root.inputs[0]}, {}, plain(":codes", x.type));
  const value_id wide = edit.add_node(ops::cast::name, {codes}, {{"to", static_cast<std::int64_t>(dtype::int32)}},
                                      plain(":wide", dtype::int32));
  const value_id lowest =
      edit.add_constant(root.name + ":lowest", scalar_tensor(static_cast<std::int32_t>(x.quantized->codes.min)));
  const value_id index = edit.add_node(ops::sub::name, {wide, lowest}, {}, plain(":index", dtype::int32));
  edit.replace(root, ops::gather::name, {edit.add_constant(root.name + ":entries", entries, y.quantized), index});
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

/// uint8 is a scheme of its own, weights and all. Beside any signed codes it becomes int8.
REQUANT_LAZY pass mixed_signs_pass() {
  pass signing = signing_pass();
  signing.apply = [sign = signing.apply](graph& model, const registry& operators) {
    const auto is_signed = [](const value& held) { return held.quantized && held.type == dtype::int8; };
    return std::ranges::any_of(model.values, is_signed) && sign(model, operators);
  };
  return signing;
}

}  // namespace requant::detail::circle
