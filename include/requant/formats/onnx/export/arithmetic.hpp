// Export rules for arithmetic, activations and the operators along one axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include <requant/formats/onnx/node_export.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY void export_clamped(node_export& out) {
  const std::vector<std::string> inputs = out.operands();
  const real_range bounds = out.take_clamp();
  out.finish_clamped(out.add_main(out.source.op, inputs).at(0), bounds);
}

REQUANT_LAZY void export_clip(node_export& out) { out.finish_clamped(out.operands().at(0), out.take_clamp()); }

REQUANT_LAZY void export_relu6(node_export& out) { out.finish_clamped(out.operands().at(0), {0, 6}); }

REQUANT_LAZY void export_swish(node_export& out) {
  const std::string x = out.operands().at(0);
  const float alpha = out.as<ops::swish>().alpha;
  out.drop({"alpha"});
  const std::string scaled = alpha == 1 ? x : out.add("Mul", {x, out.add_constant("alpha", scalar_tensor(alpha))});
  out.finish(out.add_main("Mul", {x, out.add("Sigmoid", {scaled})}));
}

REQUANT_LAZY void export_hypot(node_export& out) {
  const std::vector<std::string> sides = out.operands();
  const auto square = [&](const std::string& x) { return out.add("Mul", {x, x}); };
  out.finish(out.add_main("Sqrt", {out.add("Add", {square(sides.at(0)), square(sides.at(1))})}));
}

/// ONNX Runtime has no Where on booleans, nor on integers of 16 bits or on uint64.
REQUANT_LAZY void export_where(node_export& out) {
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
REQUANT_LAZY void export_div(node_export& out) {
  std::vector<std::string> inputs = out.operands();
  if (const value& divisor = out.input(1);
      divisor.quantized && !divisor.constant && divisor.quantized->is_per_tensor()) {
    const float guard = divisor_guard(divisor.quantized->per_tensor().scale);
    inputs[1] = out.add("Add", {inputs[1], out.add_constant("guard", scalar_tensor(guard))});
  }
  out.finish(out.add_main("Div", inputs));
}

REQUANT_LAZY void export_mod(node_export& out) {
  if ((out.input(0).quantized || is_floating(out.input(0).type)) && !out.as<ops::mod>().fmod) out.need_opset(28);
  export_unchanged(out);
}

/// Only opset 28 shifts signed integers, and in that ONNX Runtime has no QuantizeLinear. So they go through uint64,
/// and a negative number has its bits inverted around a shift to the right.
REQUANT_LAZY void export_bit_shift(node_export& out) {
  const dtype type = out.input(0).type;
  if (!data_type_of(type).name.starts_with("int")) return export_unchanged(out);
  const std::vector<std::string> inputs = out.operands();
  const auto shifted = [&](const std::string& x) {
    const std::vector operands{out.writer.cast(x, dtype::uint64), out.writer.cast(inputs.at(1), dtype::uint64)};
    return out.writer.cast(out.add_main("BitShift", operands).at(0), type);
  };
  if (out.as<ops::bit_shift>().direction == "LEFT") return out.finish({shifted(inputs.at(0))});
  const std::string is_negative = out.add("Less", {inputs.at(0), out.add_constant("zero", tensor(type, {}))});
  const std::string sign = out.add("Neg", {out.writer.cast(is_negative, type)});
  out.finish({out.add("BitwiseXor", {shifted(out.add("BitwiseXor", {inputs[0], sign})), sign})});
}

REQUANT_LAZY void export_softmax(node_export& out) {
  out.drop({"table"});
  std::vector<std::string> inputs = out.operands();
  if (out.source.has_input(1) && out.input(1).type == dtype::boolean) {
    const std::string hidden = out.add_constant("hidden", scalar_tensor(std::numeric_limits<float>::lowest()));
    inputs[0] = out.add("Where", {inputs[1], inputs[0], hidden});
  } else if (out.source.has_input(1)) {
    inputs[0] = out.add("Add", {inputs[0], inputs[1]});
  }
  out.finish(out.add_main(out.source.op, {inputs.at(0)}));
}

REQUANT_LAZY void export_log_cum_sum_exp(node_export& out) {
  const shared_tensor axis = out.input(1).constant;
  require(axis && axis->size() == 1, "the axis must be one constant");
  out.attributes["axis"] = to_vector<std::int64_t>(*axis).front();
  out.finish(out.add_main(out.source.op, {out.real(0)}));
}

REQUANT_LAZY void export_top_k(node_export& out) {
  require(out.as<ops::top_k>().select_last_index != true, "ONNX's TopK puts the first of equal values first");
  out.drop({"select_last_index"});
  export_unchanged(out);
}

REQUANT_LAZY rule_table<node_writer> arithmetic_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {each_of<ops::add, ops::sub, ops::mul>, export_clamped},
      {ops::bit_shift::name, export_bit_shift},
      {ops::clip::name, export_clip},
      {ops::div::name, export_div},
      {ops::hypot::name, export_hypot},
      {ops::log_cum_sum_exp::name, since<29, export_log_cum_sum_exp<>>},
      {ops::mod::name, export_mod},
      {ops::relu6::name, export_relu6},
      {each_of<ops::softmax, ops::log_softmax>, export_softmax},
      {ops::swish::name, export_swish},
      {ops::top_k::name, export_top_k},
      {ops::where::name, export_where},
  };
  return rules;
}

}  // namespace requant::detail::onnx
