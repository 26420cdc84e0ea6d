// Convolutions and matrix products, all as calls of `kernels::unpacked_convolution`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <requant/formats/cpp/exact_products.hpp>
#include <requant/formats/cpp/movement.hpp>
#include <requant/ops/linear/definitions.hpp>

namespace requant::detail::cpp {

/// The kernel's precondition for 8-bit operands.
REQUANT_LAZY bool sums_fit_32_bits(std::size_t terms, std::int64_t largest_bias) {
  return largest_bias + (static_cast<std::int64_t>(terms) << 16) < INT32_MAX;
}

/// The kernel's parameters. The weights and the bias are the names of arrays.
struct convolution_source {
  convolution_shape geometry;
  std::string weights;
  std::string bias = "{}";
  std::vector<multiplier> scales;
  std::vector<std::int32_t> weight_zeros;
  layer_clamp clamp{};
  std::optional<rounding> rounds{};  ///< if not the arithmetic's

  /// A kernel takes only its rounding from an arithmetic.
  REQUANT_LAZY std::string policy(arithmetic_kind kind, int input_bits) const {
    if (!rounds) return policy_name(kind, input_bits);
    return policy_name(*rounds == rounding::twice ? arithmetic_kind::tflite : arithmetic_kind::exact);
  }

  /// Defines `kernel_type` and `parameters`.
  REQUANT_LAZY void define(layer_writer& layer, dtype weight_type, int arithmetic_bits) const {
    const bool has_one_scale = std::ranges::adjacent_find(scales, std::not_equal_to{}) == scales.end();
    const std::span stored = std::span(scales).first(has_one_scale ? 1 : scales.size());
    layer.define(array_type("rq::multiplier", stored.size()), "scales", "{" + literals(stored) + "}");
    const bool is_symmetric = std::ranges::all_of(weight_zeros, std::logical_not{});
    const std::string zeros = is_symmetric ? "{}" : layer.define_array("weight_zeros", vector_tensor(weight_zeros));
    const output_codes y = result_format(layer.context.output(0), clamp, {}).encoding;

    layer.declare(text("using kernel_type = rq::kernels::unpacked_convolution<", layer.input_type(), ", ",
                       code_type_name(weight_type), ", ", layer.output_type(), ", ",
                       policy(layer.context.arithmetic(), arithmetic_bits), ">;"));
    layer.define("rq::window", "space", literal(geometry.space, ",\n                                  "));
    layer.define("kernel_type::parameters", "parameters",
                 text("{\n    .shape = {.batch = ", geometry.batch, ", .space = space, .input_channels = ",
                      geometry.input_channels, ", .output_channels = ", geometry.output_channels,
                      ", .groups = ", geometry.groups, "},\n    .weights = ", weights, ", .bias = ", bias,
                      ", .scales = scales,\n    .input_zero = ", layer.context.input(0).map().zero_point,
                      ", .output_zero = ", y.zero_point, ", .weight_zeros = ", zeros,
                      ", .output_codes = ", literal(y.codes), "}"));
    layer.scratch("kernel_type::scratch_bytes(parameters.shape)");
  }
};

/// Weights keep their type unless the sums need 64 bits, which 16-bit weights ask the kernel for.
REQUANT_LAZY dtype weight_type_for(const layer_writer& layer, const filter& given, std::size_t terms) {
  const auto largest = [](const shared_tensor& numbers) {
    std::int64_t most = 0;
    for (const std::int64_t number : numbers ? to_vector<std::int64_t>(*numbers) : shape{}) {
      most = std::max({most, number, -number});
    }
    return most;
  };
  const dtype stored = given.weights->type();
  if (size_of(stored) == 1) {
    const bool suits = size_of(layer.context.input(0).type) == 2 || sums_fit_32_bits(terms, largest(given.bias));
    return suits ? stored : dtype::int16;
  }
  require(size_of(stored) == 2 || largest(given.weights) <= INT16_MAX, "the blocks' scales need more than 16 bits");
  return size_of(stored) == 2 ? stored : dtype::int16;
}

REQUANT_LAZY void write_weighted(layer_writer& layer, const convolution_shape& geometry, const filter& given,
                                 layer_clamp clamp, const std::string& x, const std::string& y) {
  if (keeps_sums(layer.context)) return write_kept_sums(layer, geometry, given, x, y);
  const dtype weight_type = weight_type_for(layer, given, geometry.terms());
  const bool has_bytes = size_of(weight_type) == 1 && size_of(layer.context.input(0).type) == 1;
  convolution_source source{.geometry = geometry,
                            .weights = layer.define_array("weights", converted(*given.weights, weight_type)),
                            .scales = given.scales,
                            .weight_zeros = given.zero_points,
                            .clamp = clamp,
                            .rounds = given.rounds};
  if (given.bias)
    source.bias = layer.define_array("bias", converted(*given.bias, has_bytes ? dtype::int32 : dtype::int64));
  source.define(layer, weight_type, layer.context.input(0).quantized->codes.bits());
  layer.statement("kernel_type{parameters}(", x, ", ", y, ", scratch);");
}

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
                 layer.output_span());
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
  layer.statement("kernel_type::parameters product = parameters;");
  layer.statement("for (std::size_t i = 0; i < ", pairs.size(), "; ++i) {");
  layer.statement("  product.weights = {&", weights, "[offsets[i][1]], ", geometry.weight_size(), "};");
  layer.statement("  kernel_type{product}({&", x, "[offsets[i][0]], ", geometry.input_size(), "}, ",
                  layer.output_span(), ".subspan(i * ", geometry.output_size(), ", ", geometry.output_size(),
                  "), scratch);");
  layer.statement("}");
}

}  // namespace requant::detail::cpp
