// Products whose sums are not rescaled: those that a layer keeps, and those of plain integers and wide numbers.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <requant/formats/cpp/operands.hpp>
#include <requant/ops/linear/definitions.hpp>
#include <requant/ops/qdq/conv_integer.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY std::string define_geometry(layer_writer& layer, const convolution_shape& geometry) {
  return layer.define(
      "rq::convolution_shape", "geometry",
      braced(geometry.batch, geometry.space, geometry.input_channels, geometry.output_channels, geometry.groups));
}

/// A weighted layer with `keep_sums`.
REQUANT_LAZY void write_kept_sums(layer_writer& layer, const convolution_shape& geometry, const filter& given,
                                  const std::string& x, const std::string& y) {
  define_geometry(layer, geometry);
  layer.define_array("weights", *given.weights);
  layer.define_array("weight_zeros", vector_tensor(given.zero_points));
  const std::string bias = given.bias ? layer.define_array("bias", converted(*given.bias, dtype::int64)) : "{}";
  const operand& codes = layer.context.input(0);
  layer.statement("rq::kernels::convolution_sums<", type_name(codes.type), ", ", type_name(given.weights->type()),
                  ">(geometry, ", x, ", ", codes.map().zero_point, ", weights, weight_zeros, ", bias, ", ", y, ");");
}

REQUANT_LAZY void write_conv_integer(layer_writer& layer) {
  define_geometry(layer, layer.as<ops::definition<ops::conv_integer>>().geometry_of(layer.context));
  const std::string x = layer.input_span(0);
  const std::string weights = converted_input(layer, 1, dtype::int32);
  layer.statement("rq::kernels::integer_convolution(geometry, ", x, ", ", weights, ", ", layer.output_span(), ");");
}

REQUANT_LAZY void write_wide_linear(layer_writer& layer) {
  const layer_clamp clamp = layer.as<ops::linear>().clamp;
  const shape& extents = layer.context.input(1).extents;
  const std::string x = layer.input_span(0);
  const std::string weights = layer.input_span(1);
  const std::string bias = converted_input(layer, 2, dtype::wide);
  layer.statement("rq::kernels::wide_linear(", extents.back(), ", ", extents.front(), ", ", x, ", ", weights, ", ",
                  bias, ", ", literal(clamp.min), ", ", literal(clamp.max), ", ", layer.output_span(), ");");
}

/// Of wide numbers, or of plain integers modulo 2^64.
REQUANT_LAZY void write_exact_matmul(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::matmul>>();
  const product_batch batch = op.batch_of(layer.context);
  const dtype type = computing_type(layer) == dtype::wide ? dtype::wide : dtype::uint64;
  std::vector<std::string> pairs;
  for (const product_batch::pair& pair : batch.pairs()) {
    pairs.push_back(braced(pair.a * batch.rows * batch.depth, pair.b * batch.depth * batch.columns,
                           pairs.size() * batch.rows * batch.columns));
  }
  layer.define("std::size_t", "offsets", "[][3]" + list_of(pairs));
  const std::string left = converted_input(layer, 0, type);
  const std::string right = converted_input(layer, 1, type);
  write_through(layer, type, [&](const std::string& results) {
    layer.statement("for (const auto& [a, b, y] : offsets) {");
    layer.statement("  rq::kernels::matrix_product<", type_name(type), ">(", batch.rows, ", ", batch.depth, ", ",
                    batch.columns, ", ", literal(op.transpose_b), ", ", type == dtype::wide ? literal(op.alpha) : "1",
                    ", &", left, "[a], &", right, "[b], &", results, "[y]);");
    layer.statement("}");
  });
}

}  // namespace requant::detail::cpp
