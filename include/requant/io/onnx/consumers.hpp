// Restating a quantized graph in the form that a runtime computes rightly. The result is only fit to be written.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/io/onnx/options.hpp>

namespace requant::detail::onnx {

/// Whether a node sums the products of its first two inputs.
inline bool multiplies_codes(const node& subject) {
  const std::string& op = subject.op;
  const bool multiplies =
      op == "Conv" || op == "ConvTranspose" || op == "FullyConnected" || op == "Linear" || op == "MatMul";
  return multiplies && subject.has_input(0) && subject.has_input(1);
}

/// Without VNNI, x86 adds two products of a uint8 and an int8 in 16 bits, with saturation. 2 * 255 * 64 just fits.
inline bool may_saturate(const value& factor) {
  constexpr std::int64_t largest_safe = 64;
  if (!factor.quantized || factor.type != dtype::int8) return false;
  return std::max(-factor.quantized->codes.min, factor.quantized->codes.max) > largest_safe;
}

inline bool has_zero_points(const quantization& quantized) {
  return std::ranges::any_of(quantized.maps, [](const affine& map) { return map.zero_point != 0; });
}

// ---- ONNX Runtime ----

/// The same numbers in uint8.
inline value as_unsigned_bytes(value held) {
  constexpr std::int32_t half = 128;
  held.type = dtype::uint8;
  held.quantized->codes = {held.quantized->codes.min + half, held.quantized->codes.max + half};
  std::ranges::for_each(held.quantized->maps, [](affine& map) { map.zero_point += half; });
  if (!held.constant) return held;
  tensor codes(dtype::uint8, held.constant->extents());
  std::ranges::transform(held.constant->values<std::int8_t>(), codes.values<std::uint8_t>().begin(),
                         [](std::int8_t code) { return static_cast<std::uint8_t>(code + half); });
  held.constant = share(std::move(codes));
  return held;
}

/// For each value, whether it is int8 and can be uint8. Narrow weights need not. Codes that enter or leave a graph as
/// they are cannot, and the two sides of a node that is written without conversions must move together.
inline std::vector<bool> can_be_unsigned(const graph& model) {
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
      const bool keeps_codes = current.op == "Identity" || current.op == "MoveAxis" || current.op == "Transpose";
      const bool is_torn = keeps_codes && current.has_input(0) && current.has_output(0) &&
                           can[current.inputs[0]] != can[current.outputs[0]];
      if (!is_torn && current.op != "If" && current.op != "Loop") continue;
      has_changed |= keep_signed(current.inputs);
      has_changed |= keep_signed(current.outputs);
    }
  }
  return can;
}

/// ONNX has no codes wider than int32, and ONNX Runtime turns a float bias into int32 on the scale of the sums, where
/// it overflows. So each channel's scale is doubled until its code fits; 30 bits are more than a float has.
inline value_id as_int32_bias(value_id id, rewriter& edit) {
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

inline bool is_wide_bias(const value& bias) {
  if (!bias.constant || !bias.quantized || bias.constant->rank() != 1 || bias.constant->size() == 0) return false;
  return bias.type == dtype::int64 || (bias.type == dtype::int32 && has_zero_points(*bias.quantized));
}

/// ONNX Runtime sums products of uint8 exactly, whatever the CPU. It would turn int8 activations into uint8 itself, but
/// fails to where it has moved a QuantizeLinear.
inline void restate_for_onnxruntime(graph& model) {
  const std::vector<bool> is_moved = can_be_unsigned(model);
  for (std::size_t id = 0; id < is_moved.size(); ++id) {
    if (is_moved[id]) model.values[id] = as_unsigned_bytes(model.values[id]);
  }
  rewriter edit(model);
  for (std::size_t position = 0, count = model.nodes.size(); position < count; ++position) {
    node& layer = model.nodes[position];
    if (!multiplies_codes(layer)) continue;
    if (const value& factor = edit[layer.inputs[1]]; may_saturate(factor) && !factor.constant) {
      edit.set_input(layer, 1, edit.add_node("Requantize", {layer.inputs[1]}, {}, as_unsigned_bytes(factor)));
    }
    if (layer.has_input(2) && is_wide_bias(edit[layer.inputs[2]])) {
      edit.set_input(layer, 2, as_int32_bias(layer.inputs[2], edit));
    }
  }
  edit.finish();
}

// ---- OpenVINO and TensorRT ----

/// Whether a consumer has a value's codes. OpenVINO's results with 16-bit codes are wrong. TensorRT has int8 without a
/// zero point, and int4 only for blocks of weights. Both quantize a float bias themselves.
inline bool takes_codes(onnx_consumer consumer, const value& held) {
  const quantization& quantized = *held.quantized;
  if (size_of(held.type) > 1) return false;
  if (consumer == onnx_consumer::openvino) return true;
  return held.type == dtype::int8 && !has_zero_points(quantized) &&
         (quantized.block_size == 0 || quantized.codes.bits() <= 4);
}

/// An Identity between codes gives them another meaning. Between floats that is a product and a sum.
inline void spell_out_relabelling(node& identity, rewriter& edit) {
  const value_id x = identity.inputs[0];
  const affine from = edit[x].quantized ? edit[x].quantized->per_tensor() : affine{};
  const affine to = edit[identity.outputs[0]].quantized.value().per_tensor();
  value_id reals = x;
  const auto apply = [&](const char* op, std::vector<value_id> operands) {
    reals = edit.add_node(op, std::move(operands), {}, {text(identity.name, ":", op), dtype::float32, edit[x].extents});
  };
  const auto number = [&](float real) { return edit.add_constant(identity.name + ":operand", scalar_tensor(real)); };
  if (!edit[x].quantized) apply("Dequantize", {x});
  if (from.scale != to.scale) apply("Mul", {reals, number(to.scale / from.scale)});
  if (from.zero_point != to.zero_point)
    apply("Add", {reals, number(static_cast<float>(from.zero_point - to.zero_point) * to.scale)});
  edit.replace(identity, "Requantize", {reals});
}

inline void make_float(value& held) {
  if (held.constant) held.constant = share(dequantize_tensor(*held.constant, *held.quantized));
  held.quantized.reset();
  held.type = dtype::float32;
}

/// What has codes that the consumer lacks stays in float, which is its form of mixed precision.
inline void restate_with_floats(graph& model, onnx_consumer consumer) {
  rewriter edit(model);
  const auto loses_codes = [&](value_id id) { return edit[id].quantized && !takes_codes(consumer, edit[id]); };
  for (std::size_t position = 0, count = model.nodes.size(); position < count; ++position) {
    node& current = model.nodes[position];
    if (current.op == "Identity" && current.has_input(0) &&
        (loses_codes(current.inputs[0]) || loses_codes(current.outputs[0]))) {
      require(edit[current.outputs[0]].quantized.has_value(), describe(current), ": gives codes as plain integers");
      spell_out_relabelling(current, edit);
    }
    if (consumer == onnx_consumer::openvino && multiplies_codes(current)) {
      value& weights = edit[current.inputs[1]];
      if (weights.constant && may_saturate(weights)) make_float(weights);
    }
  }
  edit.finish();
  for (value& held : model.values) {
    if (held.quantized && !takes_codes(consumer, held)) make_float(held);
    const bool has_narrow_channels = held.constant && held.quantized && held.quantized->block_size == 0;
    if (consumer == onnx_consumer::tensorrt && has_narrow_channels) held.quantized->codes = qint<8>::codes;
  }
}

inline graph restated_for(onnx_consumer consumer, graph model) {
  for_each_graph(model, [&](graph& part) {
    if (std::ranges::none_of(part.values, [](const value& held) { return held.quantized.has_value(); })) return;
    if (consumer == onnx_consumer::onnxruntime) {
      restate_for_onnxruntime(part);
    } else {
      restate_with_floats(part, consumer);
    }
  });
  return model;
}

}  // namespace requant::detail::onnx
