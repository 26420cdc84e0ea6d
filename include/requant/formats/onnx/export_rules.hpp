// How each operator is written in standard ONNX.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/onnx/export_resize.hpp>
#include <requant/formats/onnx/node_export.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/data_mover.hpp>

namespace requant::detail::onnx {

inline void export_unchanged(node_export& out) { out.finish(out.add_main(out.source.op, out.operands())); }

// ---- Layout and conversion ----

inline void export_transpose(node_export& out) {
  shape perm = out.take("perm", shape{});
  if (out.source.is<ops::move_axis>()) {
    perm = order_moving(out.take("from", std::int64_t{0}), out.take("to", std::int64_t{0}), out.rank(0));
  } else if (perm.empty()) {
    perm = first_axes(out.rank(0));
    std::ranges::reverse(perm);
  }
  const shape order = out.writer.order_of(out.input_id(0));
  out.writer.set_stored(out.source.outputs[0], {out.writer.stored(out.input_id(0), order), composed(order, perm)});
}

/// Codes that change their meaning are simply dequantized with other scales.
inline void export_identity(node_export& out) {
  const shape order = out.writer.order_of(out.input_id(0));
  std::string codes = out.writer.stored(out.input_id(0), order);
  if (out.output().quantized && out.input(0).type != out.output().type)
    codes = out.writer.cast(codes, out.output().type);
  out.writer.set_stored(out.source.outputs[0], {codes, order});
}

/// Quantize, Requantize and Dequantize: the writer's own conversions do all but the changes of plain type.
inline void export_conversion(node_export& out) {
  std::string x = out.operands().at(0);
  if (!out.input(0).quantized && out.input(0).type != dtype::float32) x = out.writer.cast(x, dtype::float32);
  const auto type = static_cast<dtype>(out.take("to", std::int64_t{0}));
  out.finish({type == dtype::float32 ? x : out.writer.cast(x, type)});
}

inline void export_with_type(node_export& out) {
  const std::vector<std::string> inputs = out.operands();
  const char* const name = out.source.is<ops::eye_like>() ? "dtype" : "to";
  if (out.attributes.contains(name))
    out.attributes[name] = data_type_of(dtype_numbered(out.take(name, std::int64_t{0}))).number;
  out.finish(out.add_main(out.source.op, inputs));
}

inline void export_linear_quantization(node_export& out) {
  const bool quantizes = out.source.is<ops::quantize_linear>();
  require(out.take("bits", std::int64_t{8}) >= 8 || !quantizes, "codes of fewer than 8 bits need one constant scale");
  const std::int64_t type = out.take("to", static_cast<std::int64_t>(dtype::uint8));
  if (quantizes && !out.source.has_input(2)) out.attributes["output_dtype"] = data_type_of(dtype_numbered(type)).number;
  export_unchanged(out);
}

// ---- Weighted layers and other channel-last operators ----

inline shape channel_last_order(std::size_t rank) { return composed({}, order_moving(1, -1, rank)); }

inline void drop_default_padding(node_export& out) {
  if (attribute_or<std::string>(out.attributes, "auto_pad", "NOTSET") != "NOTSET") {
    out.attributes.erase("pads");
  } else {
    out.attributes.erase("auto_pad");
  }
}

inline void export_channel_last(node_export& out) {
  if (attribute_or(out.attributes, "ceil_mode", false)) out.need_opset(22);  // which drops a window of mere padding
  out.order = channel_last_order(out.rank(0));
  drop_default_padding(out);
  std::string x = out.real(0, out.order);
  // ONNX Runtime's quantized AveragePool does not know the attribute, even as ones.
  const shape dilations = attribute_or(out.attributes, "dilations", shape{});
  if (std::ranges::count(dilations, 1) == std::ssize(dilations)) {
    out.attributes.erase("dilations");
  } else if (out.source.is<ops::average_pool>() && out.writer.has_codes()) {
    x = out.writer.kept_from_fusion(x);
  }
  out.finish(out.add_main(out.source.op, {x, out.real(1), out.real(2)}));
}

/// Input 0 of a product. Between quantized tensors, ONNX Runtime would round weights that were kept in float to int8.
inline std::string layer_input(node_export& out, const shape& order = {}) {
  const std::string x = out.real(0, order);
  const bool has_float_weights = out.input(1).constant && !out.input(1).quantized;
  return has_float_weights && out.writer.has_codes() ? out.writer.kept_from_fusion(x) : x;
}

inline void export_region_pool(node_export& out) {
  require(!out.source.is<ops::roi_align>() || out.source.has_input(2),
          "ONNX needs the images' numbers apart from the regions");
  for (const char* const extension : {"width_sampling_ratio", "round_half_up"}) {
    require(!out.attributes.contains(extension), "ONNX has no attribute '", extension, "'");
  }
  export_channel_last(out);
}

/// [O, k..., C / groups] to ONNX's [C, O / groups, k...].
inline std::string transposed_weights(node_export& out, std::int64_t groups) {
  const std::size_t rank = out.rank(1);
  if (groups == 1) return out.real(1, order_moving(0, -1, rank));
  const shape w = out.input(1).extents.value_or(shape{dynamic_extent});
  require(is_static(w) && groups > 0, "the shape of grouped weights must be known");
  const auto reshaped_to = [&](const std::string& x, shape leading) {
    leading.insert(leading.end(), w.begin() + 1, w.end() - 1);
    return out.add("Reshape", {x, out.add_constant("shape", vector_tensor(leading))});
  };
  const std::string grouped =
      reshaped_to(out.real(1, channel_last_order(rank)), {groups, w.front() / groups, w.back()});
  const std::string swapped = out.add("Transpose", {grouped}, {{"perm", order_moving(1, 2, rank + 1)}});
  return reshaped_to(swapped, {groups * w.back(), w.front() / groups});
}

inline void export_conv(node_export& out) {
  const real_range bounds = out.take_clamp();
  out.order = channel_last_order(out.rank(1));
  drop_default_padding(out);
  if (const auto& w = out.input(1).extents; w && is_static(*w))
    out.attributes["kernel_shape"] = shape(w->begin() + 1, w->end() - 1);
  const std::string weights = out.source.is<ops::conv>()
                                  ? out.real(1, out.order)
                                  : transposed_weights(out, attribute_or<std::int64_t>(out.attributes, "group", 1));
  out.finish_clamped(out.add_main(out.source.op, {layer_input(out, out.order), weights, out.real(2)}).at(0), bounds);
}

inline void export_linear(node_export& out) {
  const real_range bounds = out.take_clamp();
  if (out.writer.rank_of(out.input_id(0)) == 2) {
    out.attributes["transB"] = std::int64_t{1};
    out.finish_clamped(out.add_main("Gemm", {layer_input(out), out.real(1), out.real(2)}).at(0), bounds);
    return;
  }
  const std::string product = out.add_main("MatMul", {layer_input(out), out.real(1, {1, 0})}).at(0);
  out.finish_clamped(out.source.has_input(2) ? out.add("Add", {product, out.real(2)}) : product, bounds);
}

inline void export_matmul(node_export& out) {
  const shape layout = out.take("transpose_b", false) ? order_moving(-1, -2, out.rank(1)) : shape{};
  const float alpha = out.take("alpha", 1.0F);
  const std::string product = out.add_main("MatMul", {out.real(0), out.real(1, layout)}).at(0);
  out.finish({alpha == 1 ? product : out.add("Mul", {product, out.add_constant("alpha", scalar_tensor(alpha))})});
}

/// The integer form has one more operand and one more attribute than ONNX's.
inline void export_recurrent(node_export& out) {
  constexpr std::size_t standard_inputs = 8;
  out.attributes.erase("state_bound");
  require(!out.attributes.contains("cell_clip"), "ONNX has no attribute 'cell_clip'");
  for (const std::string& function : attribute_or(out.attributes, "activations", std::vector<std::string>{})) {
    require(function != "Clip" && function != "SignBit", "ONNX has no activation '", function, "'");
  }
  if (const auto& r = out.input(2).extents; r && !r->empty() && r->back() > 0)
    out.attributes["hidden_size"] = r->back();
  if (!out.take("layout", false)) return out.finish(out.add_main(out.source.op, out.operands(standard_inputs)));

  // ONNX Runtime takes only sequences whose first axis is time.
  const shape batch_first{1, 0, 2};
  const std::vector<std::string> results =
      out.add_main(out.source.op, {out.real(0, batch_first), out.real(1), out.real(2), out.real(3), out.real(4),
                                   out.real(5, batch_first), out.real(6, batch_first), out.real(7)});
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (!out.source.has_output(index)) continue;
    out.writer.set_real(out.source.outputs[index], {results[index], index == 0 ? shape{2, 0, 1, 3} : batch_first});
  }
}

// ---- Operators with an operand or an attribute that ONNX spells otherwise ----

inline void export_clamped(node_export& out) {
  const std::vector<std::string> inputs = out.operands();
  const real_range bounds = out.take_clamp();
  out.finish_clamped(out.source.is<ops::clip>() ? inputs.at(0) : out.add_main(out.source.op, inputs).at(0), bounds);
}

inline void export_relu6(node_export& out) { out.finish_clamped(out.operands().at(0), {0, 6}); }

inline void export_swish(node_export& out) {
  const std::string x = out.operands().at(0);
  const float alpha = out.take("alpha", 1.0F);
  const std::string scaled = alpha == 1 ? x : out.add("Mul", {x, out.add_constant("alpha", scalar_tensor(alpha))});
  out.finish(out.add_main("Mul", {x, out.add("Sigmoid", {scaled})}));
}

inline void export_hypot(node_export& out) {
  const std::vector<std::string> sides = out.operands();
  const auto square = [&](const std::string& x) { return out.add("Mul", {x, x}); };
  out.finish(out.add_main("Sqrt", {out.add("Add", {square(sides.at(0)), square(sides.at(1))})}));
}

inline void export_softmax(node_export& out) {
  std::vector<std::string> inputs = out.operands();
  if (out.source.has_input(1) && out.input(1).type == dtype::boolean) {
    const std::string hidden = out.add_constant("hidden", scalar_tensor(std::numeric_limits<float>::lowest()));
    inputs[0] = out.add("Where", {inputs[1], inputs[0], hidden});
  } else if (out.source.has_input(1)) {
    inputs[0] = out.add("Add", {inputs[0], inputs[1]});
  }
  out.finish(out.add_main(out.source.op, {inputs.at(0)}));
}

/// ONNX Runtime has no Where on booleans, nor on integers of 16 bits or on uint64.
inline void export_where(node_export& out) {
  const std::vector<std::string> inputs = out.operands();
  const dtype type = out.input(1).quantized ? dtype::float32 : out.input(1).type;
  if (type == dtype::boolean) {
    const std::string chosen = out.add("And", {inputs.at(0), inputs.at(1)});
    out.finish(out.add_main("Or", {chosen, out.add("And", {out.add("Not", {inputs[0]}), inputs.at(2)})}));
  } else if (type == dtype::int16 || type == dtype::uint16 || type == dtype::uint64) {
    const auto widened = [&](std::size_t index) { return out.writer.cast(inputs.at(index), dtype::int64); };
    out.finish({out.writer.cast(out.add_main("Where", {inputs.at(0), widened(1), widened(2)}).at(0), type)});
  } else {
    out.finish(out.add_main("Where", inputs));
  }
}

/// A small divisor rounds to the code of 0. In integers 0 / 0 is then 0, and in ONNX it would be NaN. So a number is
/// added that is too small to change any other code's.
inline void export_div(node_export& out) {
  std::vector<std::string> inputs = out.operands();
  if (const value& divisor = out.input(1);
      divisor.quantized && !divisor.constant && divisor.quantized->is_per_tensor()) {
    const float guard = divisor_guard(divisor.quantized->per_tensor().scale);
    inputs[1] = out.add("Add", {inputs[1], out.add_constant("guard", scalar_tensor(guard))});
  }
  out.finish(out.add_main("Div", inputs));
}

/// ONNX Runtime takes a group's variance from the mean of its squares, which loses digits; an instance's it does not.
inline void export_group_normalisation(node_export& out) {
  const std::optional<shape> channels(shape{attribute_or(out.attributes, "num_groups", std::int64_t{1})});
  const shape x = out.input(0).extents.value_or(shape{});
  const bool has_instances = x.size() > 2 && x.back() == channels->front() && out.source.has_input(2) &&
                             out.input(1).extents == channels && out.input(2).extents == channels;
  if (!has_instances) return export_channel_last(out);
  out.attributes.erase("num_groups");
  out.order = channel_last_order(x.size());
  out.finish(out.add_main("InstanceNormalization", {out.real(0, out.order), out.real(1), out.real(2)}));
}

inline void export_rms_normalisation(node_export& out) {
  const std::string scaled = out.add_main(out.source.op, out.operands(2)).at(0);
  out.finish({out.source.has_input(2) ? out.add("Add", {scaled, out.real(2)}) : scaled});
}

inline void export_split(node_export& out) {
  const std::vector<std::string> inputs = out.operands();
  if (!out.source.has_input(1)) out.attributes["num_outputs"] = std::ssize(out.source.outputs);
  out.finish(out.add_main("Split", inputs));
}

inline void export_log_cum_sum_exp(node_export& out) {
  const shared_tensor axis = out.input(1).constant;
  require(axis && axis->size() == 1, "the axis must be one constant");
  out.attributes["axis"] = to_vector<std::int64_t>(*axis).front();
  out.finish(out.add_main(out.source.op, {out.real(0)}));
}

// ---- Operators of which only some uses need a later opset ----

inline void export_space_to_depth(node_export& out) {
  if (out.take<std::string>("mode", "DCR") == "CRD") {
    out.attributes["mode"] = "CRD";
    out.need_opset(28);
  }
  export_unchanged(out);
}

inline void export_by_index(node_export& out) {
  out.attributes.erase("outside_is_last");  // in ONNX such an index is an error
  if (attribute_or<std::string>(out.attributes, "reduction", "") == "mean") out.need_opset(29);
  std::vector<std::string> inputs = out.operands();
  if (out.input(1).type != dtype::int64) inputs[1] = out.writer.cast(inputs[1], dtype::int64);
  out.finish(out.add_main(out.source.op, inputs));
}

/// An operator whose later inputs are extents, axes or bounds. Here those may be any integers; ONNX wants int64.
inline void export_with_extents(node_export& out) {
  std::vector<std::string> inputs = out.operands();
  const bool has_own_value = out.source.is<ops::pad>();
  for (std::size_t index = out.source.is<ops::constant_of_shape>() ? 0 : 1; index < inputs.size(); ++index) {
    if (!out.source.has_input(index) || out.input(index).type == dtype::int64 || (has_own_value && index == 2))
      continue;
    inputs[index] = out.writer.cast(inputs[index], dtype::int64);
  }
  out.finish(out.add_main(out.source.op, inputs));
}

inline void export_compress(node_export& out) {
  std::vector<std::string> inputs = out.operands();
  if (out.input(1).type != dtype::boolean) inputs.at(1) = out.writer.cast(inputs.at(1), dtype::boolean);
  out.finish(out.add_main("Compress", inputs));
}

inline void export_batch_gather(node_export& out) {
  require(out.take("batch_dims", std::int64_t{0}) == 0, "ONNX's Gather has no batch axes");
  out.finish(out.add_main("Gather", out.operands()));
}

inline void export_top_k(node_export& out) {
  const std::vector<std::string> inputs = out.operands();
  require(!out.take("select_last_index", false), "ONNX's TopK puts the first of equal values first");
  out.finish(out.add_main("TopK", inputs));
}

inline void export_max_pool(node_export& out) {
  require(out.take<std::string>("flatten", "NCHW") == "NCHW", "ONNX's MaxPool counts positions through NCHW");
  export_channel_last(out);
}

inline void export_mod(node_export& out) {
  if ((out.input(0).quantized || is_floating(out.input(0).type)) && !attribute_or(out.attributes, "fmod", false))
    out.need_opset(28);
  export_unchanged(out);
}

inline void export_bit_shift(node_export& out) {
  if (data_type_of(out.input(0).type).name.starts_with("int")) out.need_opset(28);
  export_unchanged(out);
}

// ---- Operators with bodies ----

/// A Table is written as the function that it stands for.
inline void export_table(node_export& out) {
  require(out.source.bodies.size() == 1, "a table that does not record its function cannot be written");
  const graph& body = out.source.bodies[0];
  require(body.inputs.size() == 1 && body.outputs.size() == 1, "the body is not a function of one number");
  graph_writer inner(body, out.writer.file, out.writer.contents, out.operators);
  inner.set_stored(body.inputs[0], {out.operands().at(0)});
  write_nodes(inner, out.operators);
  out.finish({inner.stored(body.outputs[0])});
}

/// The first `declared` inputs of a body are its own; the rest are the node's last inputs, which ONNX reads by name.
inline message<graph_field> encode_body(node_export& out, const graph& body, std::size_t declared) {
  require(declared <= body.inputs.size() && body.inputs.size() - declared <= out.source.inputs.size(),
          "a body has other inputs");
  message<graph_field> contents;
  contents.add(graph_field::name, out.writer.file.node_names.claim(out.source.name + "/body"));
  graph_writer inner(body, out.writer.file, contents, out.operators);
  for (std::size_t index = 0; index < body.inputs.size(); ++index) {
    const value& input = body.values[body.inputs[index]];
    const std::string name =
        index < declared ? out.writer.file.value_names.claim(input.name)
                         : out.writer.stored(out.input_id(out.source.inputs.size() - body.inputs.size() + index));
    const std::optional<shape> extents = index < 2 ? std::optional(shape{}) : std::nullopt;  // a trip and a condition
    if (index < declared) contents.add(graph_field::input, encode_value_info(name, input.type, extents));
    inner.set_stored(body.inputs[index], {name});
  }
  write_nodes(inner, out.operators);
  for (const value_id id : body.outputs) {
    const std::string name = inner.add(body.values[id].name, "Identity", {inner.stored(id)});
    contents.add(graph_field::output, message<value_info_field>().add(value_info_field::name, name));
  }
  return contents;
}

/// Codes pass into and out of bodies as they are.
inline void export_control_flow(node_export& out, std::size_t passed,
                                const std::map<std::string_view, message<graph_field>>& bodies) {
  std::vector<std::string> inputs;
  for (std::size_t index = 0; index < passed; ++index) {
    inputs.push_back(out.source.has_input(index) ? out.writer.stored(out.input_id(index)) : "");
  }
  const std::vector<std::string> results = out.add_main(out.source.op, inputs, bodies);
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (out.source.has_output(index)) out.writer.set_stored(out.source.outputs[index], {results[index]});
  }
}

inline void export_if(node_export& out) {
  require(out.source.bodies.size() == 2, "expected two branches");
  export_control_flow(out, 1,
                      {{"then_branch", encode_body(out, out.source.bodies[0], 0)},
                       {"else_branch", encode_body(out, out.source.bodies[1], 0)}});
}

inline void export_loop(node_export& out) {
  const auto states = out.take("states", std::int64_t{0});
  const shape axes = out.take("scan_output_axes", shape{});
  require(out.source.bodies.size() == 1 && states >= 0, "expected one body");
  require(std::ranges::count(axes, 0) == std::ssize(axes), "ONNX's Loop stacks only along axis 0");
  const auto passed = static_cast<std::size_t>(2 + states);
  export_control_flow(out, passed, {{"body", encode_body(out, out.source.bodies[0], passed)}});
}

// ---- The table ----

struct export_rule {
  std::string_view ops;  ///< names, each between spaces
  void (*write)(node_export&);
  std::int64_t opset = 21;
};

inline constexpr auto export_rules = std::to_array<export_rule>({
    {" Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu"
     " Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"
     " ThresholdedRelu Max Min Pow PRelu And BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Equal Greater"
     " GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor ArgMax ArgMin CumSum Hardmax ReduceL1 ReduceL2"
     " ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare CastLike CenterCropPad Concat"
     " DepthToSpace Flatten Range Shape Size Gather NonZero OneHot Unique DynamicQuantizeLinear LayerNormalization"
     " NonMaxSuppression Det MelWeightMatrix ",
     export_unchanged},
    {" Col2Im ConstantOfShape Expand Pad Reshape ReverseSequence Slice Squeeze Tile Trilu Unsqueeze ",
     export_with_extents},
    {" Compress ", export_compress},
    {" TensorScatter ", export_unchanged, 24},
    {" CumProd ", export_unchanged, 26},
    {" Expm1 Log1p ", export_unchanged, 29},
    {" Transpose MoveAxis ", export_transpose},
    {" Identity ", export_identity},
    {" Quantize Requantize Dequantize ", export_conversion},
    {" Cast EyeLike ", export_with_type},
    {" BitCast ", export_with_type, 26},
    {" QuantizeLinear DequantizeLinear ", export_linear_quantization},
    {" AveragePool GlobalAveragePool GlobalMaxPool GridSample ", export_channel_last},
    {" GroupNormalization ", export_group_normalisation},
    {" Where ", export_where},
    {" Div ", export_div},
    {" MaxRoiPool RoiAlign ", export_region_pool},
    {" Conv ConvTranspose ", export_conv},
    {" Linear FullyConnected ", export_linear},
    {" MatMul ", export_matmul},
    {" GRU LSTM RNN ", export_recurrent},
    {" Add Sub Mul Clip ", export_clamped},
    {" Relu6 ", export_relu6},
    {" Swish ", export_swish},
    {" Hypot ", export_hypot},
    {" Softmax LogSoftmax ", export_softmax},
    {" RMSNormalization ", export_rms_normalisation, 23},
    {" Split ", export_split},
    {" Resize ", export_resize},
    {" LogCumSumExp ", export_log_cum_sum_exp, 29},
    {" SpaceToDepth ", export_space_to_depth},
    {" GatherElements GatherND ScatterElements ScatterND ", export_by_index},
    {" BatchGather ", export_batch_gather},
    {" TopK ", export_top_k},
    {" MaxPool ", export_max_pool},
    {" Mod ", export_mod},
    {" BitShift ", export_bit_shift},
    {" Table ", export_table},
    {" If ", export_if},
    {" Loop ", export_loop},
});

inline const export_rule* find_export_rule(std::string_view op) {
  const std::string word = text(" ", op, " ");
  const auto* const found = std::ranges::find_if(
      export_rules, [&](const export_rule& rule) { return rule.ops.find(word) != std::string_view::npos; });
  return found == export_rules.end() ? nullptr : found;
}

}  // namespace requant::detail::onnx
