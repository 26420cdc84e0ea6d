// Convolutions and matrix products.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/formats/cpp/movement.hpp>
#include <requant/formats/cpp/weighted.hpp>
#include <requant/ops/linear/definitions.hpp>

namespace requant::detail::cpp {

REQUANT_LAZY filter filter_of(layer_writer& layer, const stated_stage& stated = {}) {
  require(layer.context.input(1).constant && (!layer.source.has_input(2) || layer.context.input(2).constant),
          "the weights and the bias must be constants");
  filter given = read_filter(signature<any_quantized>{}, layer.context, stated);
  if (layer.source.is<ops::flipped_conv_transpose>()) given.weights = share(flipped_kernel(*given.weights));
  return given;
}

REQUANT_LAZY void write_conv(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::conv>>();
  const std::string x = layer.input_span(0);
  write_weighted(layer, op.geometry_of(layer.context), filter_of(layer, op.stated), op.attributes.clamp, x,
                 layer.output_span(), true);
}

REQUANT_LAZY void write_linear(layer_writer& layer) {
  const auto op = layer.as<ops::linear>();
  const std::string x = layer.input_span(0);
  write_weighted(layer, ops::definition<ops::linear>::geometry_of(layer.context), filter_of(layer, op.stated), op.clamp,
                 x, layer.output_span());
}

REQUANT_LAZY void write_conv_transpose(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::conv_transpose>>();
  const phased_convolution phased = op.phases_of(layer.context);
  const convolution_shape geometry = op.geometry_of(layer.context);
  const operand& result = layer.context.output(0);
  const std::string x = layer.input_span(0);
  const std::string inner = layer.temporary(result.type, geometry.output_size());
  write_weighted(layer, geometry, phased.spread(filter_of(layer, op.stated)), op.attributes.clamp, x, inner);

  const auto count = static_cast<std::int64_t>(geometry.output_size());
  tensor traced(dtype::int64, result.extents);
  phased.interleave(numbered({count}, 0).bytes(), traced.bytes(), sizeof(std::int64_t));
  write_copies(layer, inner, layer.output_span(), boxes_covering(moves_of(traced, 0, count)));
}

/// The history is an image with a row for each frame, which one dilated window covers.
REQUANT_LAZY void write_buffer_temp_conv(layer_writer& layer) {
  const auto op = layer.as<ops::buffer_temp_conv>();
  const shape& w = layer.context.input(1).extents;
  const auto channels = static_cast<std::size_t>(layer.context.input(0).extents.back());
  window_axis time{.kernel = static_cast<std::size_t>(w[1]), .dilation = static_cast<std::size_t>(op.dilation)};
  time.input = time.reach();
  const convolution_shape geometry{
      .space = {.height = time, .width = window_axis::sliding(layer.context.input(0).size() / channels, 1)},
      .input_channels = channels,
      .output_channels = static_cast<std::size_t>(w[0]),
      .groups = static_cast<std::size_t>(op.group)};
  const std::string history = advanced_history(layer, time.input);
  write_weighted(layer, geometry, filter_of(layer), op.clamp, history, layer.output_span());
}

/// Each matrix of b, with its depth last, is the weights of one product.
REQUANT_LAZY void write_matmul(layer_writer& layer) {
  const auto op = layer.as<ops::definition<ops::matmul>>();
  const operand& a = layer.context.input(0);
  const operand& b = layer.context.input(1);
  const product_batch batch = op.batch_of(layer.context);
  require(size_of(a.type) + size_of(b.type) > 2 || sums_fit_32_bits(batch.depth, 0), "the matrices are too deep");
  const auto geometry = convolution_shape::matrix_product(batch.rows, batch.depth, batch.columns);

  strided_view columns = strided_view::of(b.extents);
  if (b.rank() > 1 && !op.transpose_b) columns = columns.transposed(order_moving(-2, -1, b.rank()));
  const std::string x = layer.input_span(0);
  const std::string weights = rearranged_input(layer, 1, columns);
  std::vector<std::string> pairs;
  for (const product_batch::pair& pair : batch.pairs()) {
    pairs.push_back(text("{", pair.a * geometry.input_size(), ", ", pair.b * geometry.weight_size(), "}"));
  }
  layer.define("std::size_t", "offsets", "[][2]" + list_of(pairs));

  const convolution_source source{.geometry = geometry,
                                  .weights = "{}",
                                  .scales = {op.multiplier_of(layer.context)},
                                  .weight_zeros = std::vector(batch.columns, b.map().zero_point)};
  source.define(layer, b.type, std::max(layer.input_codes(0).codes.bits(), layer.input_codes(1).codes.bits()));
  layer.statement("auto product = parameters;");
  layer.statement("for (std::size_t i = 0; i < ", pairs.size(), "; ++i) {");
  layer.statement("  product.weights = {&", weights, "[offsets[i][1]], ", geometry.weight_size(), "};");
  layer.statement("  kernel_type{product}({&", x, "[offsets[i][0]], ", geometry.input_size(), "}, ",
                  layer.output_span(), ".subspan(i * ", geometry.output_size(), ", ", geometry.output_size(),
                  "), scratch);");
  layer.statement("}");
}

}  // namespace requant::detail::cpp
