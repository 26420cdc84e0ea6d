// Import rules for quantized operators. Each QLinear one is written as its definition: dequantize, compute, quantize.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <requant/formats/onnx/import/linear.hpp>
#include <requant/formats/onnx/import/normalisation.hpp>
#include <requant/formats/onnx/import/pooling.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// The type in the file of an input that is a constant of a narrow type; otherwise null.
REQUANT_LAZY const data_type* narrow_type_of(const node_import& in, std::size_t index) {
  const auto found = in.builder().narrow_types.find(in.optional_input(index));
  return found == in.builder().narrow_types.end() ? nullptr : found->second;
}

REQUANT_LAZY void import_quantize_linear(node_import& in) {
  in.attributes.erase("saturate");   // concerns 8-bit floats alone
  in.attributes.erase("precision");  // the division is always in float32
  const auto declared = in.take("output_dtype", std::int64_t{0});
  if (const data_type* type = declared != 0 ? &data_type_numbered(declared) : narrow_type_of(in, 2)) {
    require(!is_floating(type->held_as), "quantizing to ", type->name, " is not supported");
    in.attributes["to"] = static_cast<std::int64_t>(type->held_as);
    in.attributes["bits"] = std::int64_t{type->bits};
  }
  in.op = ops::quantize_linear::name;
  in.keep();
}

REQUANT_LAZY void import_dequantize_linear(node_import& in) {
  in.attributes.erase("output_dtype");
  const data_type* type = narrow_type_of(in, in.constant(0) != nullptr ? 0 : 2);
  if (type != nullptr && !is_floating(type->held_as)) in.attributes["bits"] = std::int64_t{type->bits};
  in.op = ops::dequantize_linear::name;
  in.keep();
}

/// The reals of the codes, scale and zero point that start at input `first`.
REQUANT_LAZY value_id dequantized(node_import& in, std::size_t first, std::int64_t axis = 1) {
  return in.add(ops::dequantize_linear::name, {in.input(first), in.input(first + 1), in.optional_input(first + 2)},
                {{"axis", axis}});
}

/// The reals of an int32 bias, whose scale is the product of those in inputs 1 and 4.
REQUANT_LAZY value_id dequantized_bias(node_import& in, std::size_t index) {
  if (!in.has_input(index)) return no_value;
  const value_id scale = in.add(ops::mul::name, {in.input(1), in.input(4)});
  return in.add(ops::dequantize_linear::name, {in.input(index), scale}, {{"axis", std::int64_t{-1}}});
}

/// Imports the float operator `op` on `reals` by `rule`, and quantizes its result with inputs `scale` and `scale` + 1.
REQUANT_LAZY void import_between(node_import& in, std::string_view op, std::vector<value_id> reals, std::size_t scale,
                                 node_reader rule) {
  require(in.has_output(0), "it has no output");
  const value_id y_scale = in.optional_input(scale);
  const value_id y_zero_point = in.optional_input(scale + 1);
  in.op = op;
  in.inputs = std::move(reals);
  rule(in);
  if (y_scale != no_value) in.set_output(0, in.add(ops::quantize_linear::name, {in.outputs[0], y_scale, y_zero_point}));
}

REQUANT_LAZY void import_qlinear_conv(node_import& in) {
  import_between(in, ops::conv::name, {dequantized(in, 0), dequantized(in, 3, 0), dequantized_bias(in, 8)}, 6,
                 import_conv);
}

/// A matrix product's scales are by row on the left and by column on the right.
template <class Operator>
void import_qlinear_binary(node_import& in) {
  import_between(in, Operator::name, {dequantized(in, 0, -2), dequantized(in, 3, -1)}, 6, import_unchanged<>);
}

template <class Operator>
void import_qlinear_unary(node_import& in) {
  import_between(in, Operator::name, {dequantized(in, 0)}, 3, import_unchanged<>);
}

template <class Operator>
void import_qlinear_pool(node_import& in) {
  node_reader rule = import_pool<>;
  if (in.take("channels_last", false)) rule = import_unchanged<>;
  import_between(in, Operator::name, {dequantized(in, 0)}, 3, rule);
}

REQUANT_LAZY void import_qlinear_softmax(node_import& in) {
  in.opset = in.take("opset", std::int64_t{13});
  in.attributes.try_emplace("axis", std::int64_t{-1});
  import_between(in, ops::softmax::name, {dequantized(in, 0)}, 3, import_softmax);
}

/// The output's scale and zero point come first.
REQUANT_LAZY void import_qlinear_concat(node_import& in) {
  std::vector<value_id> parts;
  for (std::size_t first = 2; first < in.inputs.size(); first += 3) {
    parts.push_back(dequantized(in, first));
  }
  import_between(in, ops::concat::name, std::move(parts), 0, import_unchanged);
}

REQUANT_LAZY void import_qlinear_where(node_import& in) {
  import_between(in, ops::where::name, {in.input(0), dequantized(in, 1), dequantized(in, 4)}, 7, import_unchanged);
}

/// alpha * (A' B' + C)
REQUANT_LAZY void import_qgemm(node_import& in) {
  const std::int64_t columns_axis = attribute_or(in.attributes, "transB", false) ? 0 : 1;
  in.attributes["beta"] = attribute_or(in.attributes, "alpha", 1.0F);
  import_between(in, ops::matmul::name, {dequantized(in, 0), dequantized(in, 3, columns_axis), dequantized_bias(in, 6)},
                 7, import_gemm);
}

/// `codes` less their zero point, as int32.
REQUANT_LAZY value_id centred(node_import& in, value_id codes, value_id zero_point) {
  const attribute_map to_int32{{"to", static_cast<std::int64_t>(dtype::int32)}};
  const value_id wide = in.add(ops::cast::name, {codes}, to_int32);
  return zero_point == no_value ? wide
                                : in.add(ops::sub::name, {wide, in.add(ops::cast::name, {zero_point}, to_int32)});
}

REQUANT_LAZY void import_matmul_integer(node_import& in) {
  value_id row_zeros = in.optional_input(2);
  if (row_zeros != no_value && in.builder().rank(row_zeros) == 1) {
    row_zeros = in.add(ops::unsqueeze::name, {row_zeros, in.add_integers("axes", {1})});
  }
  const value_id a = centred(in, in.input(0), row_zeros);
  in.set_output(0, in.add_main(ops::matmul::name, {a, centred(in, in.input(1), in.optional_input(3))}));
}

/// The weights' zero points are by output channel, which is put last so that they broadcast.
REQUANT_LAZY void import_conv_integer(node_import& in) {
  const value_id x = centred(in, in.input(0), in.optional_input(2));
  const value_id w = centred(in, in.move_axis(in.input(1), 0, -1), in.optional_input(3));
  in.inputs = {x, in.move_axis(w, -1, 0)};
  import_conv(in);
}

REQUANT_LAZY rule_table<node_reader> quantized_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"ConvInteger", import_conv_integer},
      {"DequantizeLinear", import_dequantize_linear},
      {"MatMulInteger", import_matmul_integer},
      {"QLinearConv", import_qlinear_conv},
      {"QLinearMatMul", import_qlinear_binary<ops::matmul>},
      {"QuantizeLinear", import_quantize_linear},
      {"com.microsoft.DequantizeLinear", import_dequantize_linear},
      {"com.microsoft.QGemm", import_qgemm},
      {"com.microsoft.QLinearAdd", import_qlinear_binary<ops::add>},
      {"com.microsoft.QLinearAveragePool", import_qlinear_pool<ops::average_pool>},
      {"com.microsoft.QLinearConcat", import_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", import_qlinear_pool<ops::global_average_pool>},
      {"com.microsoft.QLinearLeakyRelu", import_qlinear_unary<ops::leaky_relu>},
      {"com.microsoft.QLinearMul", import_qlinear_binary<ops::mul>},
      {"com.microsoft.QLinearSigmoid", import_qlinear_unary<ops::sigmoid>},
      {"com.microsoft.QLinearSoftmax", import_qlinear_softmax},
      {"com.microsoft.QLinearWhere", import_qlinear_where},
      {"com.microsoft.QuantizeLinear", import_quantize_linear},
  };
  return rules;
}

}  // namespace requant::detail::onnx
