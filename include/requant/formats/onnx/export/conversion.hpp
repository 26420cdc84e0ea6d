// Export rules for changes of type and of scale.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <requant/formats/onnx/node_export.hpp>
#include <requant/ops/operand_checks.hpp>

namespace requant::detail::onnx {

/// Codes that change their meaning are simply dequantized with other scales.
REQUANT_LAZY void export_identity(node_export& out) {
  const shape order = out.writer.order_of(out.input_id(0));
  std::string codes = out.writer.stored(out.input_id(0), order);
  if (out.output().quantized && out.input(0).type != out.output().type)
    codes = out.writer.cast(codes, out.output().type);
  out.writer.set_stored(out.source.outputs[0], {codes, order});
}

/// Quantize, Requantize and Dequantize: the writer's own conversions do all but the changes of plain type.
REQUANT_LAZY void export_conversion(node_export& out) {
  std::string x = out.operands().at(0);
  if (!out.input(0).quantized && out.input(0).type != dtype::float32) x = out.writer.cast(x, dtype::float32);
  const auto type = static_cast<dtype>(out.as<ops::dequantize>().to);
  out.finish({type == dtype::float32 ? x : out.writer.cast(x, type)});
}

/// ONNX's number for the type that an attribute names.
REQUANT_LAZY std::int64_t onnx_type_number(std::int64_t type) { return data_type_of(dtype_numbered(type)).number; }

REQUANT_LAZY void export_cast(node_export& out) {
  const std::vector<std::string> inputs = out.operands();
  out.attributes["to"] = onnx_type_number(out.as<ops::cast>().to);
  out.finish(out.add_main(out.source.op, inputs));
}

REQUANT_LAZY void export_eye_like(node_export& out) {
  if (const auto type = out.as<ops::eye_like>().type) out.attributes["dtype"] = onnx_type_number(*type);
  export_unchanged(out);
}

REQUANT_LAZY void export_dequantize_linear(node_export& out) {
  out.drop({"bits", "to"});
  export_unchanged(out);
}

REQUANT_LAZY void export_quantize_linear(node_export& out) {
  const auto op = out.as<ops::quantize_linear>();
  require(!op.bits || *op.bits >= 8, "codes of fewer than 8 bits need one constant scale");
  if (!out.source.has_input(2)) out.attributes["output_dtype"] = onnx_type_number(op.to);
  export_dequantize_linear(out);
}

REQUANT_LAZY rule_table<node_writer> conversion_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::bit_cast::name, since<26, export_cast<>>},
      {ops::cast::name, export_cast},
      {ops::dequantize_linear::name, export_dequantize_linear},
      {ops::eye_like::name, export_eye_like},
      {ops::identity::name, export_identity},
      {each_of<ops::quantize, ops::requantize, ops::dequantize>, export_conversion},
      {ops::quantize_linear::name, export_quantize_linear},
  };
  return rules;
}

}  // namespace requant::detail::onnx
