// Changes of scale, tables, and operators on two broadcast operands of codes.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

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

  const shape& extents = layer.context.output(0).extents;
  const std::string a = rearranged_input(layer, 0, broadcast_view(layer.context.input(0).extents, extents));
  const std::string b = rearranged_input(layer, 1, broadcast_view(layer.context.input(1).extents, extents));
  layer.statement("rq::kernels::", kernel, "<", layer.input_type(0), ", ", layer.input_type(1), ", ",
                  layer.output_type(), ">(", a, ", ", b, ", recipe, ", layer.output_span(), ");");
}

}  // namespace requant::detail::cpp
