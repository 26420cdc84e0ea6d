// A layer with constant weights, as a call of the convolution kernel that suits it and the CPU.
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
#include <requant/formats/cpp/layer_writer.hpp>
#include <requant/formats/cpp/packed_layer.hpp>
#include <requant/ops/linear/definitions.hpp>

namespace requant::detail::cpp {

/// The precondition of `unpacked_convolution` for 8-bit operands.
REQUANT_LAZY bool sums_fit_32_bits(std::size_t terms, std::int64_t largest_bias) {
  return largest_bias + (static_cast<std::int64_t>(terms) << 16) < INT32_MAX;
}

/// A kernel takes only its rounding from an arithmetic. `rounds` is a node's own, if it has one.
REQUANT_LAZY std::string kernel_policy(const layer_writer& layer, std::optional<rounding> rounds, int input_bits) {
  if (!rounds) return policy_name(layer.context.arithmetic(), input_bits);
  return policy_name(*rounds == rounding::twice ? arithmetic_kind::tflite : arithmetic_kind::exact);
}

REQUANT_LAZY std::string define_shape(layer_writer& layer, const convolution_shape& geometry) {
  return layer.define(
      "rq::convolution_shape", "shape",
      text("{\n    .batch = ", geometry.batch, ",\n    .space = ", literal(geometry.space, ",\n              "),
           ",\n    .input_channels = ", geometry.input_channels, ", .output_channels = ", geometry.output_channels,
           ", .groups = ", geometry.groups, "}"));
}

/// The `convolution_parameters` of a layer. The weights and the bias are the names of arrays.
struct convolution_source {
  convolution_shape geometry;
  std::string weights;
  std::string bias = "{}";
  std::vector<multiplier> scales;
  std::vector<std::int32_t> weight_zeros;
  layer_clamp clamp{};
  std::optional<rounding> rounds{};
  bool packs_itself = false;

  /// Defines `kernel_type` and `parameters`.
  REQUANT_LAZY void define(layer_writer& layer, dtype weight_type, int arithmetic_bits) const {
    const bool has_one_scale = std::ranges::adjacent_find(scales, std::not_equal_to{}) == scales.end();
    const std::span stored = std::span(scales).first(has_one_scale ? 1 : scales.size());
    layer.define(array_type("rq::multiplier", stored.size()), "scales", "{" + literals(stored) + "}");
    const bool is_symmetric = std::ranges::all_of(weight_zeros, std::logical_not{});
    const std::string zeros = is_symmetric ? "{}" : layer.define_array("weight_zeros", vector_tensor(weight_zeros));
    const output_codes y = result_format(layer.context.output(0), clamp, {}).encoding;
    const std::string types = text(layer.input_type(), ", ", code_type_name(weight_type), ", ", layer.output_type());

    layer.define(text("rq::kernels::convolution_parameters<", types, ">"), "parameters",
                 text("{\n    .shape = ", define_shape(layer, geometry), ", .weights = ", weights, ", .bias = ", bias,
                      ", .scales = scales,\n    .input_zero = ", layer.context.input(0).map().zero_point,
                      ", .output_zero = ", y.zero_point, ", .weight_zeros = ", zeros,
                      ", .output_codes = ", literal(y.codes), "}"));
    layer.declare(text("using kernel_type = rq::kernels::", packs_itself ? "self_packing" : "unpacked", "_convolution<",
                       types, packs_itself ? ", parameters, " : ", ", kernel_policy(layer, rounds, arithmetic_bits),
                       ">;"));
    layer.scratch(packs_itself ? "kernel_type::scratch_bytes()" : "kernel_type::scratch_bytes(shape)");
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

/// With the weights as the model has them.
REQUANT_LAZY void write_unpacked(layer_writer& layer, const convolution_shape& geometry, const filter& given,
                                 layer_clamp clamp, const std::string& operands) {
  const dtype weight_type = weight_type_for(layer, given, geometry.terms());
  const bool has_bytes = size_of(weight_type) == 1 && size_of(layer.context.input(0).type) == 1;
  convolution_source source{.geometry = geometry,
                            .weights = layer.define_array("weights", converted(*given.weights, weight_type)),
                            .scales = given.scales,
                            .weight_zeros = given.zero_points,
                            .clamp = clamp,
                            .rounds = given.rounds,
                            .packs_itself = !saves_memory(layer.cpu)};
  if (given.bias)
    source.bias = layer.define_array("bias", converted(*given.bias, has_bytes ? dtype::int32 : dtype::int64));
  source.define(layer, weight_type, layer.input_codes().codes.bits());
  layer.statement(source.packs_itself ? "static const kernel_type kernel;" : "const kernel_type kernel{parameters};");
  layer.statement("kernel(", operands, ", scratch);");
}

/// None if `static_convolution` does not take the layer, or would need wider weights.
REQUANT_LAZY std::optional<packed_layer> packed_form(const layer_writer& layer, const convolution_shape& geometry,
                                                     const filter& given, layer_clamp clamp) {
  const auto view_of = [](const shared_tensor& numbers) {
    return numbers ? dense::integer_view(numbers->bytes().data(), numbers->type()) : dense::integer_view();
  };
  const dense::layer source{.shape = geometry,
                            .input = activation_format(layer.context.input(0)),
                            .weights = view_of(given.weights),
                            .weight_zero_points = given.zero_points,
                            .bias = view_of(given.bias)};
  const rounding rounds = given.rounds.value_or(layer_rules(layer.context).rounds);
  return packed_layer::of(source, given.scales, result_format(layer.context.output(0), clamp, rounds),
                          size_of(given.weights->type()) == 1 ? 8 : 16);
}

/// Defines `kernel`.
REQUANT_LAZY void define_packed(layer_writer& layer, const packed_layer& packed, std::optional<rounding> rounds) {
  const auto define_list = [&](const std::string& name, const auto& numbers, dtype type) {
    layer.define(array_type(type_name(type), numbers.size()), name, literals(numbers));
  };
  const kernels::static_layer& form = packed.form;
  define_list("weights", packed.weights, packed.weight_bits > 8 ? dtype::int16 : dtype::int8);
  define_list("bias", packed.bias, form.has_wide_sums ? dtype::int64 : dtype::int32);
  define_list("mantissas", packed.mantissas, dtype::int32);
  define_list("shifts", packed.shifts, dtype::int8);
  layer.define(
      "rq::kernels::static_layer", "form",
      text("{\n    .shape = ", define_shape(layer, form.shape), ", .output_codes = ", literal(form.output_codes),
           ", .has_wide_sums = ", literal(form.has_wide_sums), ", .amplifies = ", literal(form.amplifies), "}"));
  layer.define(
      text("rq::kernels::static_convolution<", layer.input_type(), ", rq::qint<", packed.weight_bits, ">, ",
           layer.output_type(), ", form, ", kernel_policy(layer, rounds, layer.input_codes().codes.bits()), ">"),
      "kernel",
      text("{\n    weights, bias, mantissas, shifts, ", layer.context.input(0).map().zero_point, ", ",
           layer.context.output(0).map().zero_point, "}"));
  layer.scratch("kernel.scratch_bytes()");
}

/// `is_whole_layer` if `x` and `y` are the layer's own input and output, and it does nothing else.
REQUANT_LAZY void write_weighted(layer_writer& layer, const convolution_shape& geometry, const filter& given,
                                 layer_clamp clamp, const std::string& x, const std::string& y,
                                 bool is_whole_layer = false) {
  if (keeps_sums(layer.context)) return write_kept_sums(layer, geometry, given, x, y);
  const auto packed = saves_memory(layer.cpu) ? packed_form(layer, geometry, given, clamp) : std::nullopt;
  if (!packed) return write_unpacked(layer, geometry, given, clamp, x + ", " + y);
  define_packed(layer, *packed, given.rounds);
  if (is_whole_layer && geometry.batch == 1)
    layer.freedom = {.rows = geometry.space.height.output, .takes_first_row = true, .window = geometry.space.height};
  layer.statement("kernel(", x, ", ", y, layer.freedom.takes_first_row ? ", scratch, first_row);" : ", scratch);");
}

}  // namespace requant::detail::cpp
