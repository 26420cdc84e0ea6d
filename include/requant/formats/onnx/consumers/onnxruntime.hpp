// The codes and biases that ONNX Runtime computes rightly with its default options.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <requant/formats/common/unsigned_bytes.hpp>
#include <requant/formats/onnx/consumers/questions.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/rewriter.hpp>

namespace requant::detail::onnx {

/// For each value, whether it is int8 and can be uint8. Narrow weights need not. Codes that enter or leave a graph as
/// they are cannot, and the two sides of a node that is written without conversions must move together.
REQUANT_LAZY std::vector<bool> can_be_unsigned(const graph& model) {
  std::vector<bool> can(model.values.size());
  for (std::size_t id = 0; id < can.size(); ++id) {
    const value& held = model.values[id];
    can[id] = held.constant ? may_saturate(held) : held.quantized && held.type == dtype::int8;
  }
  const auto keep_signed = [&](const std::vector<value_id>& ids) {
    bool has_changed = false;
    for (const value_id id : ids) {
      if (id == no_value || !can[id]) continue;
      can[id] = false;
      has_changed = true;
    }
    return has_changed;
  };
  keep_signed(model.inputs);
  keep_signed(model.outputs);
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    for (const node& current : model.nodes) {
      const bool agrees = current.bodies.empty() && current.has_input(0) && current.has_output(0) &&
                          can[current.inputs[0]] == can[current.outputs[0]];
      if (agrees || !passes_codes_on(current)) continue;
      has_changed |= keep_signed(current.inputs);
      has_changed |= keep_signed(current.outputs);
    }
  }
  return can;
}

/// ONNX has no codes wider than int32, and ONNX Runtime turns a float bias into int32 on the scale of the sums, where
/// it overflows. So each channel's scale is doubled until its code fits; 30 bits are more than a float has.
REQUANT_LAZY value_id as_int32_bias(value_id id, rewriter& edit) {
  const value& given = edit[id];
  std::vector<std::int64_t> codes = to_vector<std::int64_t>(*given.constant);
  quantization fitted{.codes = qint<32>::codes};
  for (std::size_t channel = 0; channel < codes.size(); ++channel) {
    const affine map = given.quantized->of_channel(channel);
    const auto centred = static_cast<double>(codes[channel] - map.zero_point);
    const int shift = std::abs(centred) < 0x1p31 ? 0 : std::ilogb(centred) - 29;
    codes[channel] = round_half_even(std::ldexp(centred, -shift));
    fitted.maps.push_back({std::ldexp(map.scale, shift)});
  }
  return edit.add_constant(given.name, converted(vector_tensor(codes), dtype::int32), std::move(fitted));
}

REQUANT_LAZY bool is_wide_bias(const value& bias) {
  if (!bias.constant || !bias.quantized || bias.constant->rank() != 1 || bias.constant->size() == 0) return false;
  return bias.type == dtype::int64 || (bias.type == dtype::int32 && has_zero_points(*bias.quantized));
}

/// Whether a node turns codes that had to stay int8 into floats that are then only moved. There ONNX Runtime would put
/// a QuantizeLinear of its own behind the move.
REQUANT_LAZY bool hands_on_signed_bytes(const node& subject, const rewriter& edit, const registry& operators) {
  if (!subject.has_input(0) || edit.producer(subject.inputs[0]) == nullptr) return false;
  const value& x = edit[subject.inputs[0]];
  const bool moves = operators.at(subject).rule == quantize_rule::pass_through && !passes_codes_on(subject);
  return x.quantized && x.type == dtype::int8 && (moves || subject.is<ops::dequantize>());
}

/// ONNX Runtime sums products of uint8 exactly, whatever the CPU. It would turn int8 activations into uint8 itself, but
/// fails to where it has moved a QuantizeLinear.
REQUANT_LAZY void restate_for_onnxruntime(graph& model, const registry& operators) {
  const std::vector<bool> is_moved = can_be_unsigned(model);
  for (std::size_t id = 0; id < is_moved.size(); ++id) {
    if (is_moved[id]) model.values[id] = as_unsigned_bytes(model.values[id]);
  }
  rewriter edit(model);
  for (node& layer : edit.present_nodes()) {
    if (hands_on_signed_bytes(layer, edit, operators)) {
      const value_id x = layer.inputs[0];
      edit.set_input(layer, 0, edit.add_node(ops::requantize::name, {x}, {}, as_unsigned_bytes(edit[x])));
    }
    if (!multiplies_codes(layer, operators)) continue;
    if (const value& factor = edit[layer.inputs[1]]; may_saturate(factor) && !factor.constant) {
      edit.set_input(layer, 1, edit.add_node(ops::requantize::name, {layer.inputs[1]}, {}, as_unsigned_bytes(factor)));
    }
    if (layer.has_input(2) && is_wide_bias(edit[layer.inputs[2]])) {
      edit.set_input(layer, 2, as_int32_bias(layer.inputs[2], edit));
    }
  }
  edit.finish();
}

}  // namespace requant::detail::onnx
