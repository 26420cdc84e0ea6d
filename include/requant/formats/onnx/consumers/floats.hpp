// Leaving in float what OpenVINO or TensorRT has no codes for.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/onnx/consumers/questions.hpp>
#include <requant/formats/onnx/options.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::onnx {

/// Whether a consumer has a value's codes. OpenVINO's results with 16-bit codes are wrong. TensorRT has int8 without a
/// zero point, and int4 only for blocks of weights. Both quantize a float bias themselves.
REQUANT_LAZY bool takes_codes(onnx_consumer consumer, const value& held) {
  const quantization& quantized = *held.quantized;
  if (size_of(held.type) > 1) return false;
  if (consumer == onnx_consumer::openvino) return true;
  return held.type == dtype::int8 && !has_zero_points(quantized) &&
         (quantized.block_size == 0 || quantized.codes.bits() <= 4);
}

/// An Identity between codes gives them another meaning. Between floats that is a product and a sum.
REQUANT_LAZY void spell_out_relabelling(node& identity, rewriter& edit) {
  const value_id x = identity.inputs[0];
  const affine from = edit[x].quantized ? edit[x].quantized->per_tensor() : affine{};
  const affine to = edit[identity.outputs[0]].quantized.value().per_tensor();
  value_id reals = x;
  const auto apply = [&](std::string_view op, std::vector<value_id> operands) {
    reals = edit.add_node(op, std::move(operands), {}, {text(identity.name, ":", op), dtype::float32, edit[x].extents});
  };
  const auto number = [&](float real) { return edit.add_constant(identity.name + ":operand", scalar_tensor(real)); };
  if (!edit[x].quantized) apply(ops::dequantize::name, {x});
  if (from.scale != to.scale) apply(ops::mul::name, {reals, number(to.scale / from.scale)});
  if (from.zero_point != to.zero_point)
    apply(ops::add::name, {reals, number(static_cast<float>(from.zero_point - to.zero_point) * to.scale)});
  edit.replace(identity, ops::requantize::name, {reals});
}

REQUANT_LAZY void make_float(value& held) {
  if (held.constant) held.constant = share(dequantize_tensor(*held.constant, *held.quantized));
  held.quantized.reset();
  held.type = dtype::float32;
}

/// What has codes that the consumer lacks stays in float, which is its form of mixed precision.
REQUANT_LAZY void restate_with_floats(graph& model, onnx_consumer consumer, const registry& operators) {
  rewriter edit(model);
  const auto loses_codes = [&](value_id id) { return edit[id].quantized && !takes_codes(consumer, edit[id]); };
  for (node& current : edit.present_nodes()) {
    if (current.is<ops::identity>() && current.has_input(0) &&
        (loses_codes(current.inputs[0]) || loses_codes(current.outputs[0]))) {
      require(edit[current.outputs[0]].quantized.has_value(), describe(current), ": gives codes as plain integers");
      spell_out_relabelling(current, edit);
    }
    if (consumer == onnx_consumer::openvino && multiplies_codes(current, operators)) {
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

}  // namespace requant::detail::onnx
