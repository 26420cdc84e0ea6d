// The scales that a model which another tool quantized states for its constants.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/lift_qdq.hpp>
#include <requant/quantize/convert/weights.hpp>
#include <requant/quantize/recipe.hpp>

namespace requant::detail {

/// The same numbers in signed codes, which is how weights are kept.
REQUANT_LAZY quantization as_signed(quantization stated) {
  if (stated.codes.is_signed()) return stated;
  const std::int64_t half = (stated.codes.max + 1) / 2;
  stated.codes = {-half, half - 1};
  for (affine& map : stated.maps) {
    map.zero_point -= static_cast<std::int32_t>(half);
  }
  return stated;
}

/// Offers the scales of each dequantized constant to the nodes that read it, however it is rearranged on the way.
/// The constant itself can then be folded and fused as floats are, and be put back on its grid afterwards.
REQUANT_LAZY void note_constant_scales(graph& model, const registry& operators, recipe& choices) {
  const rewriter edit(model);
  const std::vector<bool> is_constant = known_when_planned(model, operators);
  std::vector<std::optional<quantization>> stated(model.values.size());
  for (const node& current : model.nodes) {
    if (!current.has_input(0) || !current.has_output(0)) continue;
    const value_id x = current.inputs[0];
    if (current.is<ops::dequantize_linear>() && is_constant[x]) {
      const node* writer = edit.producer<ops::quantize_linear>(x);
      stated[current.outputs[0]] =
          stated_quantization(current, writer ? written_type(*writer, edit) : edit[x].type, edit);
    } else if (only_moves_data(current, operators) && is_constant[current.outputs[0]]) {
      stated[current.outputs[0]] = stated[x];
    } else {
      for (const value_id id : current.inputs) {
        if (id != no_value && stated[id]) choices.constant_scales.emplace(current.name, *stated[id]);
      }
    }
  }
}

/// The quantization, among those offered to a node, that holds `reals` exactly. Weights name their `channel_axis`;
/// any other constant has one scale.
REQUANT_LAZY std::optional<quantization> stated_grid(const recipe& choices, const std::string& node_name,
                                                     const tensor& reals,
                                                     std::optional<std::size_t> channel_axis = {}) {
  for (auto [offer, end] = choices.constant_scales.equal_range(node_name); offer != end; ++offer) {
    quantization grid = channel_axis ? as_signed(offer->second) : offer->second;
    grid.axis = static_cast<std::int64_t>(channel_axis.value_or(0));
    const bool fits = grid.is_per_tensor() || (channel_axis && *channel_axis < reals.rank() &&
                                               reals.extents()[*channel_axis] == std::ssize(grid.maps));
    if (fits && dequantize_tensor(quantize_tensor(reals, grid), grid) == reals) return grid;
  }
  return std::nullopt;
}

/// A layer whose weights keep their scales, with its bias on the scale of its sums.
REQUANT_LAZY layer_parameters stated_layer(const quantization& weights, std::span<const float> bias,
                                           const quantization& input) {
  layer_parameters layer{weights, {{}, qint<32>::codes}};
  const double input_scale = input.per_tensor().scale;
  for (const affine& map : weights.maps) {
    layer.bias.maps.push_back(
        {std::max(static_cast<float>(input_scale * map.scale), std::numeric_limits<float>::min())});
  }
  std::vector<std::int64_t> codes;
  for (const float offset : bias) {
    codes.push_back(layer.bias.of_channel(codes.size()).quantize(offset, qint<48>::codes));
    if (!layer.bias.codes.contains(codes.back())) layer.bias.codes = qint<48>::codes;
  }
  layer.bias_codes = converted(vector_tensor(codes), layer.bias.storage());
  return layer;
}

}  // namespace requant::detail
