// The rewrites that change biases: Akida stores 8 bits of each, and takes the offsets of its input off the first.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/targets/akida/layers.hpp>

namespace requant::detail::akida {

/// Whether `integer_layer` can read a node.
REQUANT_LAZY bool has_byte_weights(const node& layer, const graph_editor& edit) {
  if (!edit.has(layer, trait::weighted) || !has_plain_weights(layer, edit)) return false;
  const value& weights = edit[layer.inputs[1]];
  return edit[layer.inputs[0]].quantized && edit[layer.outputs[0]].quantized && weights.quantized &&
         weights.type == dtype::int8 && has_no_zero_point(*weights.quantized);
}

/// Subtracting a mean from a picture, in front of the first convolution, becomes the exact difference from whole
/// codes. What those miss of the mean goes into the bias, and any factor into the scales of the weights.
REQUANT_LAZY bool fold_input_offsets(node& root, graph_editor& edit) {
  if (!root.is<ops::conv>() || !has_byte_weights(root, edit) || root.as<ops::conv>().attributes.group != 1)
    return false;
  const node* source = edit.sole_user(root.inputs[0]) != nullptr ? edit.producer(root.inputs[0]) : nullptr;
  if (source == nullptr || takes_offsets(*source, edit.model()) || is_clamped(*source)) return false;
  const std::optional<channel_line> line = channel_line::of(*source, edit);
  if (!line || (line->slopes.size() != 1 && line->slopes.size() != 3)) return false;
  const node_chain head = head_of(edit);
  if (head.empty() || head.back()->outputs[0] != line->x || edit.sole_user(line->x) == nullptr) return false;
  const quantization codes = quantization_of(edit[line->x]);
  const double slope = line->slopes.front();
  if (!(slope > 0) || std::ranges::count(line->slopes, slope) != std::ssize(line->slopes)) return false;

  shape zeros;
  std::vector<double> misses;
  for (const double offset : line->offsets) {
    const double exact = -offset / slope / codes.per_tensor().scale;
    zeros.push_back(round_half_even(exact));
    misses.push_back(static_cast<double>(zeros.back()) - exact);
    if (!codes.codes.contains(zeros.back())) return false;
  }
  const integer_layer old = integer_layer::of({edit.model(), root});
  const double gain = scale_of(edit[root.inputs[0]]) / (slope * codes.per_tensor().scale);
  const std::vector<double> missed = filter_sums(old.weights, misses);
  shape bias;
  for (std::size_t filter = 0; filter < missed.size(); ++filter) {
    bias.push_back(round_half_even(static_cast<double>(old.bias[filter]) * gain + missed[filter]));
  }
  quantization scales = quantization_of(edit[root.inputs[1]]);
  for (affine& map : scales.maps) {
    map.scale *= static_cast<float>(slope);
  }
  const value_id offsets =
      edit.add_constant(source->name + ":offsets", converted(vector_tensor(zeros), codes.storage()), codes);
  const value differences{.name = source->name + ":exact", .quantized = {{codes.maps, {-UINT8_MAX, UINT8_MAX}}}};
  edit.set_inputs(root, {edit.add_node(ops::sub::name, {line->x, offsets}, {}, differences),
                         edit.add_constant(edit[root.inputs[1]].name, old.weights, scales)});
  set_bias(root, edit, bias);
  return true;
}

/// Rounds each bias to what the device stores of it.
REQUANT_LAZY bool shorten_bias(node& root, graph_editor& edit) {
  if (!has_byte_weights(root, edit)) return false;
  const integer_layer old = integer_layer::of({edit.model(), root});
  const node* source = edit.producer(root.inputs[0]);
  const bool has_offsets = source != nullptr && takes_offsets(*source, edit.model());
  const shape excess =
      has_offsets ? filter_sums(old.weights, padding_values_of(*source, edit.model())) : shape(old.bias.size());
  shape bias;
  for (std::size_t filter = 0; filter < excess.size(); ++filter) {
    bias.push_back(nearest_bias(old.bias[filter] - excess[filter]) + excess[filter]);
  }
  if (bias == old.bias) return false;
  set_bias(root, edit, bias);
  return true;
}

}  // namespace requant::detail::akida
