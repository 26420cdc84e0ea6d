// Casts, and the ways into and out of codes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include <requant/formats/cpp/operands.hpp>
#include <requant/ops/targets/ethos_u.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY void write_cast(layer_writer& layer) {
  const operand& x = layer.context.input(0);
  const dtype target = layer.context.output(0).type;
  std::string element = element_at(layer, 0);
  if (x.quantized && layer.source.is<ops::cast>()) {
    layer.define(text("rq::functions::steps_to_integer<", type_name(target), ">"), "truncate",
                 text("(rq::affine", literal(x.map()), ")"));
    return write_elements(layer, text("truncate(", loaded(x, dtype::int32, element), ")"));
  }
  // The interpreter goes by way of a double, which rounds only 64-bit integers.
  const bool is_long = x.type == dtype::int64 || x.type == dtype::uint64;
  if (is_long && is_floating(target)) element = "static_cast<double>(" + element + ")";
  write_elements(layer, text("rq::functions::convert_element<", type_name(target), ">(", element, ")"));
}

/// Calls a kernel `(x, map, y, more...)` for each run of `codes` that shares a scale.
REQUANT_LAZY void write_conversion(layer_writer& layer, const std::string& kernel, const operand& codes,
                                   const std::string& more = "") {
  const std::string x = layer.input_span(0);
  const std::string y = layer.output_span();
  if (codes.quantized->is_per_tensor()) {
    layer.statement("rq::kernels::", kernel, "(", x, ", ", literal(codes.map()), ", ", y, more, ");");
    return layer.allow_any_part();
  }
  std::vector<std::string> runs;
  for_each_run(*codes.quantized, codes.extents, [&](const affine& map, std::size_t first, std::size_t count) {
    runs.push_back(braced(first, count, map));
  });
  layer.declare("struct scaled_run {\n  std::size_t first;\n  std::size_t count;\n  rq::affine map;\n};");
  layer.define("scaled_run", "runs", "[]" + list_of(runs));
  layer.statement("for (const auto& [first, count, map] : runs) {");
  layer.statement("  rq::kernels::", kernel, "(std::span(", x, ").subspan(first, count), map, ", y,
                  ".subspan(first, count)", more, ");");
  layer.statement("}");
}

/// What the name of a kernel for these real numbers starts with.
REQUANT_LAZY std::string conversion_prefix(const operand& reals) {
  require(reals.type == dtype::float32 || reals.type == dtype::wide, "there is no C++ form for ", reals.type);
  return reals.type == dtype::wide ? "wide_" : "";
}

REQUANT_LAZY void write_quantize(layer_writer& layer) {
  const operand& x = layer.context.input(0);
  const operand& y = layer.context.output(0);
  if (!holds_reals(x)) {
    layer.define("rq::functions::integer_to_steps", "to_steps", text("(rq::affine", literal(y.map()), ")"));
    return write_results(layer, text("to_steps(", number_at(layer, 0), ")"));
  }
  write_conversion(layer, text(conversion_prefix(x), "quantize<", layer.output_type(), ">"), y,
                   ", " + literal(y.quantized->codes));
}

REQUANT_LAZY void write_dequantize(layer_writer& layer) {
  const operand& x = layer.context.input(0);
  const operand& y = layer.context.output(0);
  if (y.type == dtype::wide && size_of(x.type) > 2) {
    return write_elements(layer, text(number_at(layer, 0), " * ", literal(wide_real(x.map().scale))));
  }
  write_conversion(layer, text(conversion_prefix(y), "dequantize<", layer.input_type(), ">"), x);
}

REQUANT_LAZY void write_ethosu_identity(layer_writer& layer) {
  const auto results = layer.as<ops::definition<ops::ethosu_identity>>().results_of(layer.context);
  tensor entries(layer.context.output(0).type, {std::ssize(results)});
  std::ranges::copy(results, entries.bytes().begin());
  layer.define_array("entries", entries);
  write_elements(layer, text("entries[static_cast<std::uint8_t>(", element_at(layer, 0), ")]"));
}

}  // namespace requant::detail::cpp
