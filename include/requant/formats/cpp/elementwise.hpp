// Changes of scale, tables, and operators on two broadcast operands of codes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <requant/formats/cpp/movement.hpp>
#include <requant/ops/pointwise/table.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY void write_requantize(layer_writer& layer) {
  const affine from = layer.context.input(0).map();
  const encoding to = layer.output_codes();
  const multiplier scale = rules_of(layer.context.arithmetic()).from_ratio(double{from.scale} / to.map.scale);
  const std::string x = layer.input_span(0);
  layer.statement("rq::kernels::requantize<", layer.input_type(), ", ", layer.output_type(), ", ",
                  policy_name(layer.context.arithmetic()), ">(", x, ", ", from.zero_point, ", ", literal(scale), ", ",
                  to.map.zero_point, ", ", layer.output_span(), ", ", literal(to.codes), ");");
  layer.allow_any_part();
}

REQUANT_LAZY void write_table(layer_writer& layer) {
  constexpr auto form_names = std::to_array<std::string_view>({"centred", "tflite", "compass"});
  const auto op = layer.as<ops::table>();
  const code_range in = layer.context.input(0).quantized->codes;
  const std::string entries = layer.define_array("entries", *op.entries);
  if (op.form) {
    layer.define("auto", "table",
                 text(" = rq::interpolated_view::of(", entries, ", ", literal(in), ", ",
                      literal(layer.context.output(0).quantized->codes),
                      ", rq::table_form::", form_names.at(static_cast<std::size_t>(*op.form)), ")"));
  } else {
    layer.define(text("rq::direct_view<", type_name(op.entries->type()), ">"), "table",
                 text("{", entries, ", ", in.min, "}"));
  }
  const std::string x = layer.input_span(0);
  layer.statement("rq::kernels::lookup<", layer.input_type(), ", ", layer.output_type(), ">(", x, ", table, ",
                  layer.output_span(), ");");
  layer.allow_any_part();
}

/// How many elements an operand that is broadcast over the output's leading axes is repeated to. The kernel then
/// takes that many at a time.
REQUANT_LAZY std::size_t stretch_length(const layer_writer& layer) {
  const shape& extents = layer.context.output(0).extents;
  std::size_t first_axis = extents.size();
  for (const std::size_t index : {0, 1}) {
    const operand& given = layer.context.input(index);
    if (given.size() == layer.context.output(0).size()) continue;
    const auto varying = std::ranges::find_if(given.extents, [](std::int64_t extent) { return extent != 1; });
    first_axis = std::min(first_axis, extents.size() - static_cast<std::size_t>(given.extents.end() - varying));
  }
  const std::size_t period = element_count(std::span(extents).subspan(first_axis));
  const std::size_t periods = element_count(extents) / period;
  std::size_t repeats = std::clamp<std::size_t>((saves_memory(layer.cpu) ? 512 : 4096) / period, 1, periods);
  while (periods % repeats != 0) {
    --repeats;
  }
  return repeats * period;
}

/// Calls `kernel(a, b, recipe, y)` on the two inputs, with either broadcast.
REQUANT_LAZY void call_on_operands(layer_writer& layer, const std::string& kernel) {
  const operand& result = layer.context.output(0);
  const auto is_whole = [&](std::size_t index) { return layer.context.input(index).size() == result.size(); };
  if (is_whole(0) && is_whole(1) && !layer.context.input(0).constant && !layer.context.input(1).constant) {
    const std::string a = layer.input_span(0);
    const std::string b = layer.input_span(1);
    layer.statement(kernel, "(", a, ", ", b, ", recipe, ", layer.output_span(), ");");
    return layer.allow_any_part();
  }
  const std::size_t length = stretch_length(layer);
  const auto stretch_of = [&](std::size_t index) {
    if (is_whole(index)) return text("std::span(", layer.input_span(index), ").subspan(i, ", length, ")");
    strided_view wanted = broadcast_view(layer.context.input(index).extents, result.extents);
    std::size_t period = result.size();
    for (std::size_t axis = 0; axis < result.rank() && length % period != 0; ++axis) {
      period /= static_cast<std::size_t>(std::exchange(wanted.extents[axis], 1));
    }
    wanted.extents.insert(wanted.extents.begin(), static_cast<std::int64_t>(length / period));
    wanted.strides.insert(wanted.strides.begin(), 0);
    return rearranged_input(layer, index, wanted);
  };
  const std::string a = stretch_of(0);
  const std::string b = stretch_of(1);
  layer.statement("for (std::size_t i = 0; i < ", result.size(), "; i += ", length, ") {");
  layer.statement("  ", kernel, "(", a, ", ", b, ", recipe, ", layer.output_span(), ".subspan(i, ", length, "));");
  layer.statement("}");
  layer.freedom.works_in_place = true;
}

/// `recipe` is the public function that makes the parameters of `kernel` from three encodings.
REQUANT_LAZY void write_binary(layer_writer& layer, std::string_view kernel, std::string_view recipe) {
  const auto op = layer.as<ops::add>();  // the others have its attributes, or none
  const encoding y = layer.output_codes();
  const code_range kept{y.map.quantize(op.min, y.codes), y.map.quantize(op.max, y.codes)};
  layer.define("auto", "recipe",
               text(" = rq::", recipe, "(\n    ", literal(layer.input_codes(0)), ", ", literal(layer.input_codes(1)),
                    ", ", literal(y), ",\n    ", literal(layer.context.arithmetic()), ")",
                    kept == y.codes ? "" : ".clamped_to(" + literal(kept) + ")"));
  call_on_operands(layer, text("rq::kernels::", kernel, "<", layer.input_type(0), ", ", layer.input_type(1), ", ",
                               layer.output_type(), ">"));
}

}  // namespace requant::detail::cpp
