// A layer's operands as its operator's form sees them, and loops over their elements.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/cpp/layer_writer.hpp>
#include <requant/kernels/lines.hpp>

namespace requant::detail::cpp {

/// A braced list of numbers, such as the members of a struct.
template <class... Numbers>
std::string braced(const Numbers&... numbers) {
  std::string list;
  ((list += (list.empty() ? "" : ", ") + literal(numbers)), ...);
  return "{" + list + "}";
}

REQUANT_LAZY std::string lines_literal(const line_shape& around) {
  return braced(around.outer, around.extent, around.inner);
}

REQUANT_LAZY std::string cast_to(dtype type, const std::string& number) {
  return text("static_cast<", type_name(type), ">(", number, ")");
}

REQUANT_LAZY std::string bytes_of(const std::string& elements) { return "std::as_bytes(std::span(" + elements + "))"; }
REQUANT_LAZY std::string writable_bytes_of(const std::string& span) { return "std::as_writable_bytes(" + span + ")"; }

/// The layer's scratch, as elements of a type that is named in the source.
REQUANT_LAZY std::string scratch_of(layer_writer& layer, std::string_view type, std::size_t count) {
  return text("at<", type, ">(", layer.scratch(text(count, " * sizeof(", type, ")")), ".data(), ", count, ")");
}

/// The type that the operator's form computes in. For codes it is int32, and holds them less their zero points.
REQUANT_LAZY dtype computing_type(const layer_writer& layer) {
  const operand& x = layer.context.input(0);
  if (x.quantized) return dtype::int32;
  return layer.operators.at(layer.source).find_form(x, layer.context.output(0))->input.type;
}

/// An element of `stored` as `type`, or as int32 less the zero point if it is a code.
REQUANT_LAZY std::string loaded(const operand& stored, dtype type, const std::string& element) {
  if (!stored.quantized) return stored.type == type ? element : cast_to(type, element);
  const std::int32_t zero_point = stored.map().zero_point;
  const std::string less_zero = zero_point == 0 ? "" : text(" - (", zero_point, ")");
  if (size_of(stored.type) <= 2) return text("std::int32_t{", element, less_zero, "}");
  return text("rq::saturate<rq::qint<32>>(rq::code_range", literal(stored.quantized->codes), ".clamp(", element, ")",
              less_zero, ")");
}

/// The reverse: the element of `stored` for a result.
REQUANT_LAZY std::string stored_as(const operand& stored, const std::string& result) {
  if (!stored.quantized) return cast_to(stored.type, result);
  return cast_to(stored.type, text("rq::code_range", literal(stored.quantized->codes), ".clamp(std::int64_t{", result,
                                   "} + (", stored.map().zero_point, "))"));
}

/// Which element of a tensor of shape `extents` is broadcast to element `i` of one of shape `wanted`.
REQUANT_LAZY std::string broadcast_position(const shape& extents, const shape& wanted) {
  const shape own = with_rank(extents, wanted.size());
  const auto all = static_cast<std::int64_t>(element_count(wanted));
  std::string position;
  std::int64_t period = 1;
  std::int64_t stride = 1;
  for (std::size_t axis = own.size(); axis > 0;) {
    std::int64_t count = 1;  // of a run of axes that are not repeated
    for (; axis > 0 && own[axis - 1] == wanted[axis - 1]; --axis) {
      count *= own[axis - 1];
    }
    if (count > 1) {
      position += text(position.empty() ? "i" : " + i", period > 1 ? text(" / ", period) : "",
                       period * count < all ? text(" % ", count) : "", stride > 1 ? text(" * ", stride) : "");
    }
    stride *= count;
    period *= count * (axis > 0 ? wanted[--axis] : 1);
  }
  return position.empty() ? "0" : position;
}

/// The element of an input that goes with element `i` of output 0, as it is stored.
REQUANT_LAZY std::string element_at(layer_writer& layer, std::size_t index) {
  const std::string position = broadcast_position(layer.context.input(index).extents, layer.context.output(0).extents);
  return text(layer.input_span(index), "[", position, "]");
}

/// The same in the `computing_type`.
REQUANT_LAZY std::string number_at(layer_writer& layer, std::size_t index) {
  return loaded(layer.context.input(index), computing_type(layer), element_at(layer, index));
}

/// Those of inputs 0 and 1, as arguments.
REQUANT_LAZY std::string both_numbers(layer_writer& layer) {
  const std::string first = number_at(layer, 0);
  return first + ", " + number_at(layer, 1);
}

/// span[i] = element, for every `i`.
REQUANT_LAZY void write_loop(layer_writer& layer, const std::string& span, std::size_t count,
                             const std::string& element) {
  layer.statement("for (std::size_t i = 0; i < ", count, "; ++i) {");
  layer.statement("  ", span, "[i] = ", element, ";");
  layer.statement("}");
}

/// Stores each element of an output as it is given.
REQUANT_LAZY void write_elements(layer_writer& layer, const std::string& element, std::size_t index = 0) {
  write_loop(layer, layer.output_span(index), layer.context.output(index).size(), element);
}

/// Stores each element of an output from a result in the `computing_type`.
REQUANT_LAZY void write_results(layer_writer& layer, const std::string& result, std::size_t index = 0) {
  write_elements(layer, stored_as(layer.context.output(index), result), index);
}

/// The elements of an input as `type`; none if it is left out. Codes keep their zero points.
REQUANT_LAZY std::string converted_input(layer_writer& layer, std::size_t index, dtype type = dtype::int64) {
  if (!layer.source.has_input(index)) return "{}";
  const operand& given = layer.context.input(index);
  if (given.type == type) return layer.input_span(index);
  if (given.constant) return layer.define_array(text("converted_", index), converted(*given.constant, type));
  const std::string x = layer.input_span(index);
  std::string copy = layer.temporary(type, given.size());
  write_loop(layer, copy, given.size(), text("rq::functions::convert_element<", type_name(type), ">(", x, "[i])"));
  return copy;
}

/// The codes of an input less their zero point, as int32; none if it is left out.
REQUANT_LAZY std::string centred_input(layer_writer& layer, std::size_t index) {
  if (!layer.source.has_input(index)) return "{}";
  const operand& given = layer.context.input(index);
  const std::string x = layer.input_span(index);
  std::string copy = layer.temporary(dtype::int32, given.size());
  write_loop(layer, copy, given.size(), loaded(given, dtype::int32, x + "[i]"));
  return copy;
}

/// Has `compute(span)` give the results of output 0 as `type`, and stores them.
template <class Compute>
void write_through(layer_writer& layer, dtype type, const Compute& compute) {
  const operand& y = layer.context.output(0);
  if (!y.quantized && y.type == type) return compute(layer.output_span());
  const std::string results = layer.temporary(type, y.size());
  compute(results);
  write_results(layer, results + "[i]");
}

/// The element of `subject` that stands for 0.
REQUANT_LAZY std::string zero_of(const operand& subject) {
  return cast_to(subject.type, literal(subject.quantized ? subject.map().zero_point : 0));
}

REQUANT_LAZY void write_fill(layer_writer& layer, const std::string& span, const std::string& element) {
  layer.statement("std::ranges::fill(", span, ", ", element, ");");
}

REQUANT_LAZY void write_copy(layer_writer& layer, const std::string& from, const std::string& to,
                             std::string_view indent = "") {
  layer.statement(indent, "std::ranges::copy(", from, ", ", to, ".begin());");
}

}  // namespace requant::detail::cpp
