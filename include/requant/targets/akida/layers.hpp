// The rewrites that turn sums, means and scalings into layers with weights, which are nearly all that Akida has.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <requant/formats/akida/ends.hpp>
#include <requant/formats/akida/rules.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/passes/tables.hpp>
#include <requant/targets/common/host.hpp>
#include <requant/targets/common/recode.hpp>
#include <requant/targets/common/windows.hpp>

namespace requant::detail::akida {

REQUANT_LAZY float scale_of(const value& subject) { return quantization_of(subject).per_tensor().scale; }

/// y = slope * x + offset, with an entry for each channel.
struct channel_line {
  value_id x = no_value;
  std::vector<double> slopes{};
  std::vector<double> offsets{};

  /// Of an Add, Sub or Mul with a constant that is the same for all pixels, or of a Table of a straight line.
  REQUANT_LAZY static std::optional<channel_line> of(const node& subject, const graph_editor& edit) {
    const shape extents = extents_of(edit[subject.outputs[0]]);
    if (!edit[subject.outputs[0]].quantized || extents.empty() || !is_static(extents)) return std::nullopt;
    if (subject.is<ops::table>()) return of_table(subject, edit, static_cast<std::size_t>(extents.back()));
    if (!subject.is<ops::add, ops::mul, ops::sub>()) return std::nullopt;
    const std::size_t live = edit.constant(subject.inputs[0]) != nullptr ? 1 : 0;
    const value& fixed = edit[subject.inputs[1 - live]];
    if (!fixed.constant || !fixed.quantized || edit[subject.inputs[live]].extents != extents) return std::nullopt;
    const auto count = static_cast<std::int64_t>(fixed.constant->size());
    if (count != with_rank(fixed.constant->extents(), 1).back()) return std::nullopt;

    const tensor reals = reshaped(dequantize_tensor(*fixed.constant, *fixed.quantized), {count});
    channel_line line{subject.inputs[live]};
    const double own_sign = subject.is<ops::sub>() && live == 1 ? -1 : 1;
    const double constant_sign = subject.is<ops::sub>() && live == 0 ? -1 : 1;
    for (const double number : to_vector<double>(broadcast_to(reals, {extents.back()}))) {
      line.slopes.push_back(subject.is<ops::mul>() ? number : own_sign);
      line.offsets.push_back(subject.is<ops::mul>() ? 0 : constant_sign * number);
    }
    return line;
  }

 private:
  REQUANT_LAZY static std::optional<channel_line> of_table(const node& table, const graph_editor& edit,
                                                           std::size_t channels) {
    if (table.bodies.empty()) return std::nullopt;
    const quantization& x = quantization_of(edit[table.inputs[0]]);
    const auto function = function_of_body(table.bodies[0], edit.operators());
    const double top = x.per_tensor().dequantize(x.codes.max);
    const double offset = function(0);
    const double slope = (function(top) - offset) / top;
    const double tolerance = scale_of(edit[table.outputs[0]]) / 16;
    for (std::int64_t code = x.codes.min; code <= x.codes.max; ++code) {
      const double real = x.per_tensor().dequantize(code);
      if (!(std::abs(function(real) - slope * real - offset) <= tolerance)) return std::nullopt;
    }
    return channel_line{table.inputs[0], std::vector(channels, slope), std::vector(channels, offset)};
  }
};

/// All the codes of int8, with no zero point. An input of unsigned bytes stays as it is on its way to a
/// convolution, or to what becomes one.
REQUANT_LAZY quantization symmetric_bytes(const node& subject, value_id id, const graph_editor& edit) {
  const quantization& given = quantization_of(edit[id]);
  if (edit.has(subject, trait::weighted) && id == subject.inputs[1]) return narrowed_to_bytes(given);
  const node* source = edit.producer(id);
  const bool has_offsets =
      takes_offsets(subject, edit.model()) || (source != nullptr && takes_offsets(*source, edit.model()));
  if (!given.is_per_tensor() || has_offsets) return given;
  const affine& map = given.per_tensor();
  const bool is_bytes = edit[id].type == dtype::uint8 && edit[edit.model().inputs.front()].type == dtype::uint8;
  const auto is_constant = [&](value_id operand) { return edit.constant(operand) != nullptr; };
  const bool is_line = subject.is<ops::add, ops::mul, ops::sub>() && std::ranges::any_of(subject.inputs, is_constant);
  const bool takes_bytes = only_rearranges(subject) || is_line || subject.is<ops::conv, ops::linear, ops::table>();
  if (is_bytes && takes_bytes && map.zero_point == 0 && is_converted_input(edit, id)) return given;
  if (map.zero_point == 0 && given.codes.max == INT8_MAX) return {{map}, qint<8>::codes};
  const double reach = std::max(-map.dequantize(given.codes.min), map.dequantize(given.codes.max));
  return {{affine{static_cast<float>(reach / INT8_MAX)}}, qint<8>::codes};
}

/// Gives a layer its bias, in steps of its sums.
REQUANT_LAZY void set_bias(node& layer, graph_editor& edit, const shape& steps) {
  quantization sums = sum_quantization(quantization_of(edit[layer.inputs[0]]), quantization_of(edit[layer.inputs[1]]));
  sums.codes = qint<32>::codes;
  require(std::ranges::all_of(steps, [&](std::int64_t step) { return sums.codes.contains(step); }),
          "its bias needs more than 32 bits");
  const value_id bias = edit.add_constant(layer.name + ":bias", converted(vector_tensor(steps), dtype::int32), sums);
  edit.set_inputs(layer, {layer.inputs[0], layer.inputs[1], bias});
}

/// Scaling or shifting each channel becomes a Linear with a diagonal. A Table needs no weights of its own.
REQUANT_LAZY bool affine_to_linear(node& root, graph_editor& edit) {
  if (root.is<ops::table>() || takes_offsets(root, edit.model())) return false;
  const std::optional<channel_line> line = channel_line::of(root, edit);
  if (!line) return false;
  const auto channels = std::ssize(line->slopes);
  const double x_scale = scale_of(edit[line->x]);
  const double finest_step = scale_of(edit[root.outputs[0]]) * 0x1p-12;
  quantization scales{.codes = qint<8>::codes};
  std::vector<std::int8_t> diagonal;
  shape bias;
  for (std::size_t c = 0; c < line->slopes.size(); ++c) {
    const double step = std::max(std::abs(line->slopes[c]) / INT8_MAX, finest_step / x_scale);
    const affine& map = scales.maps.emplace_back(affine{static_cast<float>(step)});
    diagonal.push_back(static_cast<std::int8_t>(map.quantize(line->slopes[c], scales.codes)));
    bias.push_back(round_half_even(line->offsets[c] / (x_scale * map.scale)));
  }
  const value_id weights =
      edit.add_constant(root.name + ":weights", without_groups(tensor({channels, 1}, diagonal), channels), scales);
  edit.replace(root, ops::linear::name, {line->x, weights}, attributes_named(root, {"min", "max"}));
  set_bias(root, edit, bias);
  return true;
}

/// The step of which both scales are most nearly multiples, of at most 127.
REQUANT_LAZY double common_step_of(double a, double b) {
  const double larger = std::max(a, b);
  const auto error = [&](double step) { return std::abs(std::remainder(std::min(a, b), step)); };
  double best = larger / INT8_MAX;
  for (int count = INT8_MAX - 1; count > INT8_MAX / 2; --count) {
    if (error(larger / count) < error(best)) best = larger / count;
  }
  return best;
}

/// A sum that Akida's Add cannot do becomes a Linear over the channels of both operands. That takes any scales and a
/// ReLU, and rounds once.
REQUANT_LAZY bool sum_to_linear(node& root, graph_editor& edit) {
  if (!root.is<ops::add, ops::sub>() || !edit[root.outputs[0]].quantized) return false;
  const value& a = edit[root.inputs[0]];
  const value& b = edit[root.inputs[1]];
  if (a.constant || b.constant || a.type != b.type || a.extents != b.extents || !has_static_shape(a)) return false;
  if (extents_of(a).empty() || is_shifted_sum({edit.model(), root})) return false;

  const std::int64_t channels = extents_of(a).back();
  const double step = common_step_of(scale_of(a), scale_of(b));
  tensor weights(dtype::int8, {channels, 2 * channels});
  for (std::int64_t c = 0; c < channels; ++c) {
    const auto row = weights.values<std::int8_t>().subspan(2 * channels * c);
    row[c] = static_cast<std::int8_t>(round_half_even(scale_of(a) / step));
    row[channels + c] = static_cast<std::int8_t>(round_half_even(scale_of(b) / step) * (root.is<ops::sub>() ? -1 : 1));
  }
  const quantization scales{{affine{static_cast<float>(step / scale_of(a))}}, qint<8>::codes};
  const value_id relabelled =
      edit.add_node(ops::identity::name, {root.inputs[1]}, {}, edit.like(root.inputs[0], ":other"));
  const value_id both =
      add_mover(edit, ops::concat::name, {root.inputs[0], relabelled}, {{"axis", std::int64_t{-1}}}, ":joined");
  edit.replace(root, ops::linear::name, {both, edit.add_constant(root.name + ":weights", weights, scales)},
               attributes_named(root, {"min", "max"}));
  return true;
}

/// A mean over the pixels becomes their sum, whose multiplier has Akida's 8 bits, under a scale that divides it.
REQUANT_LAZY bool mean_to_sum(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  if (!root.is<ops::average_pool, ops::global_average_pool, ops::reduce_mean>() || !y.quantized) return false;
  if (!has_static_shape(x) || !has_static_shape(y)) return false;
  if (const auto axes = sliding_axes_of(root, edit.model());
      axes && !std::ranges::all_of(*axes, &sliding_axis::covers_input))
    return false;
  if (!root.is<ops::reduce_mean>()) {
    const shape all = first_axes(extents_of(x).size());
    edit.replace(root, root.op, {root.inputs[0], add_integers(edit, root, {all.begin() + 1, all.end() - 1})});
  }
  const std::size_t count = element_count(extents_of(x)) / element_count(extents_of(y));
  root.op = ops::reduce_sum::name;
  edit[follow_with(edit, root, ops::identity::name)].quantized.value().maps.front().scale *= static_cast<float>(count);
  return true;
}

/// A depthwise convolution with weights of 1, if every window has the same count.
REQUANT_LAZY bool average_pool_to_conv(node& root, graph_editor& edit) {
  if (!root.is<ops::average_pool>() || !edit[root.outputs[0]].quantized) return false;
  const std::optional<sliding_axes> axes = sliding_axes_of(root, edit.model());
  const auto is_uneven = [&](const sliding_axis& axis) {
    return !axis.is_known() || axis.slack() < 0 || (axis.is_padded() && !counts_padding(root));
  };
  if (!axes || std::ranges::any_of(*axes, is_uneven)) return false;
  shape extents = root.as<ops::average_pool>().kernel_shape;
  const quantization scales{{affine{1 / static_cast<float>(element_count(extents))}}, qint<8>::codes};
  const std::int64_t channels = extents_of(edit[root.inputs[0]]).back();
  extents.insert(extents.begin(), channels);
  extents.push_back(1);
  const value_id ones =
      edit.add_constant(root.name + ":weights", broadcast_to(scalar_tensor(std::int8_t{1}), extents), scales);
  attribute_map attributes = attributes_named(root, {"auto_pad", "dilations", "pads", "strides"});
  attributes["group"] = channels;
  edit.replace(root, ops::conv::name, {root.inputs[0], ones}, std::move(attributes));
  return true;
}

}  // namespace requant::detail::akida
