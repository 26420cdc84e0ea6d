// Elementwise arithmetic that goes one number at a time, and that on wide numbers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/cpp/movement.hpp>
#include <requant/formats/cpp/operands.hpp>
#include <requant/ops/arithmetic/sums.hpp>
#include <requant/ops/pointwise/activations.hpp>

namespace requant::detail::cpp {

/// y = function(arguments), for one in `requant::functions`.
REQUANT_LAZY void write_call(layer_writer& layer, std::string_view function, const std::string& arguments,
                             std::size_t index = 0) {
  write_results(layer, text("rq::functions::", function, "(", arguments, ")"), index);
}

/// "LeakyRelu" gives `leaky_relu`.
REQUANT_LAZY std::string function_name(std::string_view op) {
  std::string name;
  for (const char letter : op) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    if (is_capital && !name.empty()) name += '_';
    name += is_capital ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return name;
}

/// A function of one number has its operator's name.
REQUANT_LAZY void write_pointwise(layer_writer& layer) {
  write_call(layer, function_name(layer.source.op), number_at(layer, 0));
}

/// One that also takes the operator's attributes, in their order.
template <class Operator>
void write_parametric(layer_writer& layer) {
  std::string arguments = number_at(layer, 0);
  const auto append = [&](std::string_view, float attribute) { arguments += ", " + literal(attribute); };
  layer.as<Operator>().fields(append);
  write_call(layer, function_name(Operator::name), arguments);
}

REQUANT_LAZY void write_gelu(layer_writer& layer) {
  write_call(layer, "gelu", text(number_at(layer, 0), ", ", literal(layer.as<ops::gelu>().approximate == "tanh")));
}

REQUANT_LAZY void write_clip(layer_writer& layer) {
  if (computing_type(layer) == dtype::wide) return write_parametric<ops::clip>(layer);
  const code_range bounds = layer.as<ops::definition<ops::clip>>().integer_bounds();
  write_call(layer, "clip", text(number_at(layer, 0), ", ", literal(bounds.min), ", ", literal(bounds.max)));
}

/// Inputs 0 and 1 as dense arrays of the output's shape, as arguments.
REQUANT_LAZY std::string both_broadcast(layer_writer& layer) {
  const auto spread = [&](std::size_t index) {
    return rearranged_input(layer, index,
                            broadcast_view(layer.context.input(index).extents, layer.context.output(0).extents));
  };
  const std::string first = spread(0);
  return first + ", " + spread(1);
}

/// Add, Sub or Mul. `wide_kernel` is for wide numbers, and `function` the standard library's for plain integers.
REQUANT_LAZY void write_clamped(layer_writer& layer, std::string_view wide_kernel, std::string_view function) {
  const auto op = layer.as<ops::definition<ops::add>>();  // the others have its attributes
  if (computing_type(layer) != dtype::wide) {
    const std::string wrapped = text("rq::functions::wrapping<std::", function, "<>>(", both_numbers(layer), ")");
    const code_range kept = op.kept_integers();
    const bool clamps = kept != code_range{INT64_MIN, INT64_MAX};
    return write_results(layer, clamps ? text("rq::code_range", literal(kept), ".clamp(", wrapped, ")") : wrapped);
  }
  const std::string operands = both_broadcast(layer);
  const std::string y = layer.output_span();
  layer.statement("rq::kernels::", wide_kernel, "(", operands, ", ", y, ");");
  if (wide_real(op.min) > -wide_real::greatest() || wide_real(op.max) < wide_real::greatest()) {
    write_call(layer, "clip", text(y, "[i], ", literal(op.min), ", ", literal(op.max)));
  }
}

/// Add, Sub or Mul on codes, with the node's own multipliers. `recipe` is as for `write_binary`.
REQUANT_LAZY void write_stated(layer_writer& layer, std::string_view kernel, std::string_view recipe) {
  const auto op = layer.as<ops::definition<ops::add>>();
  const binary_encodings x(layer.context);
  const std::string setting =
      text(literal(x.a), ", ", literal(x.b), ", ", literal(x.y), ", ", literal(layer.context.arithmetic()));
  std::string multipliers;
  if (layer.source.is<ops::mul>()) {
    multipliers = literal(op.stated.spread(1).front());
  } else {
    const sum_recipe stated = stated_sum(op.stated, x, layer.context.arithmetic());
    multipliers = text(setting, ",\n    ", literal(stated.scale), ", ", stated.a.weight, ", ", stated.b.weight);
  }
  layer.define("auto", "recipe",
               text(" = rq::with_multipliers(\n    rq::", recipe, "(", setting, ").clamped_to(",
                    literal(op.kept_codes(layer.context)), "),\n    ", multipliers, ")"));
  const std::string operands = both_broadcast(layer);
  layer.statement("rq::kernels::", kernel, "<", layer.input_type(0), ", ", layer.input_type(1), ", ",
                  layer.output_type(), ">(", operands, ", recipe, ", layer.output_span(), ");");
}

/// `function` is made from the scales of the operands and the result, and any `more` arguments.
REQUANT_LAZY void write_code_function(layer_writer& layer, std::string_view function, const std::string& more = "") {
  const binary_encodings x(layer.context);
  layer.define(text("rq::functions::", function), "function",
               text("(", literal(x.a.map), ", ", literal(x.b.map), ", ", literal(x.y.map), more, ")"));
  write_results(layer, text("function(", both_numbers(layer), ")"));
}

REQUANT_LAZY void write_choice(layer_writer& layer) {
  write_results(layer, text(layer.source.is<ops::max>() ? "std::max(" : "std::min(", both_numbers(layer), ")"));
}

REQUANT_LAZY void refuse_zero_divisor(layer_writer& layer) {
  const operand& divisor = layer.context.input(1);
  if (divisor.type == dtype::wide) return;
  if (divisor.constant && std::ranges::count(to_vector<std::int64_t>(*divisor.constant), 0) == 0) return;
  layer.fail_if(text("std::ranges::count(", layer.input_span(1), ", ", zero_of(divisor), ") > 0"));
}

REQUANT_LAZY void write_div(layer_writer& layer) {
  if (layer.context.input(0).quantized) return write_code_function(layer, "code_quotient");
  refuse_zero_divisor(layer);
  if (computing_type(layer) != dtype::wide) return write_call(layer, "quotient", both_numbers(layer));
  const std::string dividend = number_at(layer, 0);
  write_elements(layer, dividend + " / " + number_at(layer, 1));
}

REQUANT_LAZY void write_mod(layer_writer& layer) {
  const std::string truncates = ", " + literal(layer.as<ops::mod>().fmod);
  if (layer.context.input(0).quantized) return write_code_function(layer, "code_remainder", truncates);
  refuse_zero_divisor(layer);
  write_call(layer, "remainder", both_numbers(layer) + truncates);
}

REQUANT_LAZY void write_div_mod(layer_writer& layer) {
  const std::string arguments = both_numbers(layer) + ", " + literal(layer.as<ops::div_mod>().fmod);
  write_call(layer, "quotient", arguments, 0);
  write_call(layer, "remainder", arguments, 1);
}

REQUANT_LAZY void write_pow(layer_writer& layer) {
  if (layer.context.input(0).quantized) return write_code_function(layer, "code_power");
  require(!is_floating(layer.context.input(1).type), "its exponent is a float");
  write_call(layer, computing_type(layer) == dtype::wide ? "pow" : "integer_power", both_numbers(layer));
}

REQUANT_LAZY void write_hypot(layer_writer& layer) {
  if (layer.context.input(0).quantized) return write_code_function(layer, "code_hypotenuse");
  write_call(layer, "hypot", both_numbers(layer));
}

}  // namespace requant::detail::cpp
