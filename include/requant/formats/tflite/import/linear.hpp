// Convolutions and matrix products.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/tflite/import/arithmetic.hpp>
#include <requant/formats/tflite/operator_import.hpp>
#include <requant/graph/quantized_tensor.hpp>

namespace requant::detail::tflite::reading {

/// Input `index`, with its axes in this order, as the weights of a layer that reads x. A float layer has float weights,
/// even if the file stores codes.
REQUANT_LAZY value_id layer_weights(operator_import& in, std::size_t index, value_id x, const shape& order) {
  const value_id stored = in.weights(index);
  in.extents_of_rank(stored, order.size());
  if (!in[x].quantized) {
    require(is_floating(in[x].type), "its input is neither floats nor codes");
    require(is_floating(in[stored].type) || in[stored].quantized, "its weights have no scale");
    return in.transpose(in.cast(in.reals(stored), in[x].type), order);
  }
  const tensor& elements = in.constant(index);
  require(in[stored].quantized.has_value(), "its input is quantized, but its weights are not");
  quantization codes = *in[stored].quantized;
  require(codes.is_per_tensor() || codes.axis == order.front(), "its weights' scales do not lie along the outputs");
  if (order == first_axes(order.size())) return stored;
  codes.axis = 0;
  return in.model.add_constant(in[stored].name, transposed(elements, order), codes);
}

/// Sums to be added to those of x times w. LiteRT ignores the scale that a file gives them.
REQUANT_LAZY value_id integer_bias(settled_builder& add, const tensor& sums, value_id x, value_id w) {
  require(sums.type() == dtype::int32 || sums.type() == dtype::int64, "its bias must be int32 or int64");
  quantization codes{add[w].quantized.value().maps, sums.type() == dtype::int32 ? qint<32>::codes : qint<48>::codes};
  for (affine& map : codes.maps) {
    map = {map.scale * scale_of(add[x]), 0};
  }
  const bool has_scales = std::ranges::all_of(codes.maps, [](const affine& map) { return std::isnormal(map.scale); });
  return add.model.add_constant(add.make.name() + "/bias", reshaped(sums, {static_cast<std::int64_t>(sums.size())}),
                                has_scales ? std::optional(codes) : std::nullopt);
}

REQUANT_LAZY value_id layer_bias(operator_import& in, std::size_t index, value_id x, value_id w) {
  if (!in.has_input(index)) return no_value;
  if (in[x].quantized) return integer_bias(in, in.constant(index), x, w);
  require(is_floating(in[in.input(index)].type), "the bias of a float layer must be floats");
  return in.reshape(in.input(index), {-1});
}

/// The ratio of each channel's sums to the result.
REQUANT_LAZY std::vector<double> ratios_of(const value& x, const value& w, const quantization& result) {
  std::vector<double> ratios;
  for (const affine& map : w.quantized.value().maps) {
    ratios.push_back(double{scale_of(x)} * map.scale / result.per_tensor().scale);
  }
  return ratios;
}

REQUANT_LAZY std::string auto_pad_for(padding_kind padding) {
  require(padding == padding_kind::same || padding == padding_kind::valid, "its padding is neither SAME nor VALID");
  return padding == padding_kind::same ? "SAME_UPPER" : "VALID";
}

REQUANT_LAZY void state_multipliers(attribute_map& attributes, const std::vector<multiplier>& scales) {
  attributes.merge(to_attributes(stated_multipliers::of(scales)));
}

/// A 16-bit convolution with 32-bit sums rounds as an 8-bit one does.
REQUANT_LAZY void state_short_sums(attribute_map& attributes, const std::vector<double>& ratios) {
  std::vector<multiplier> scales;
  std::ranges::transform(ratios, std::back_inserter(scales), multiplier_for<>);
  state_multipliers(attributes, scales);
  attributes["rounding"] = std::string("twice");
}

struct convolution_reading {
  std::string_view op = ops::conv::name;
  value_id x = no_value;
  value_id w = no_value;
  std::size_t bias_input = 2;
  activation_kind activation = activation_kind::none;
  tensor_type sum_type = tensor_type::float32;  ///< float32 stands for that of the bias
  attribute_map attributes{};
};

REQUANT_LAZY void finish_convolution(operator_import& in, convolution_reading layer) {
  const std::optional<quantization> result = in.result_codes({layer.x});
  const value_id bias = layer_bias(in, layer.bias_input, layer.x, layer.w);
  layer.attributes.merge(clamp_attributes(layer.activation, result));
  const bool has_short_sums = bias == no_value ? layer.sum_type == tensor_type::int32 : in[bias].type == dtype::int32;
  if (result && in[layer.x].type == dtype::int16 && has_short_sums) {
    state_short_sums(layer.attributes, ratios_of(in[layer.x], in[layer.w], *result));
  }
  in.finish(in(layer.op, {layer.x, layer.w, bias}, layer.attributes, result));
}

/// A PAD before the layer becomes its own padding, which costs no copy.
template <class Options>
convolution_reading image_convolution(operator_import& in, const shape& weight_order) {
  const table options = in.options<Options>();
  convolution_reading layer{.x = in.input(0), .activation = options[Options::activation]};
  layer.w = layer_weights(in, 1, layer.x, weight_order);
  const std::int64_t channels = in.extents_of_rank(layer.x, 4).back();
  const std::int64_t in_group = in.extents(layer.w).back();
  require(in_group > 0, "its weights are empty");
  layer.attributes = {{"strides", shape{options[Options::stride_h], options[Options::stride_w]}},
                      {"dilations", shape{options[Options::dilation_h], options[Options::dilation_w]}},
                      {"group", channels / in_group}};
  const auto padded = in.scope.paddings.find(layer.x);
  if (options[Options::padding] == padding_kind::valid && padded != in.scope.paddings.end()) {
    layer.x = padded->second.image;
    layer.attributes["pads"] = padded->second.pads;
  } else {
    layer.attributes["auto_pad"] = auto_pad_for(options[Options::padding]);
  }
  return layer;
}

REQUANT_LAZY void import_conv_2d(operator_import& in) {
  convolution_reading layer = image_convolution<conv_2d_options>(in, {0, 1, 2, 3});
  layer.sum_type = in.options<conv_2d_options>()[conv_2d_options::quantized_bias_type];
  finish_convolution(in, std::move(layer));
}

REQUANT_LAZY void import_depthwise_conv_2d(operator_import& in) {
  require(in.extents_of_rank(in.weights(1), 4).front() == 1, "the first extent of its weights must be 1");
  finish_convolution(in, image_convolution<depthwise_conv_2d_options>(in, {3, 1, 2, 0}));
}

REQUANT_LAZY void import_conv_3d(operator_import& in) {
  using fields = conv_3d_options;
  const table options = in.options<fields>();
  convolution_reading layer{.x = in.plain_input(0), .activation = options[fields::activation]};
  layer.w = layer_weights(in, 1, layer.x, {4, 0, 1, 2, 3});
  layer.attributes = {
      {"strides", shape{options[fields::stride_d], options[fields::stride_h], options[fields::stride_w]}},
      {"dilations", shape{options[fields::dilation_d], options[fields::dilation_h], options[fields::dilation_w]}},
      {"auto_pad", auto_pad_for(options[fields::padding])}};
  finish_convolution(in, std::move(layer));
}

/// Its inputs are the output's shape, the weights, the image and the bias.
REQUANT_LAZY void import_transpose_conv(operator_import& in) {
  using fields = transpose_conv_options;
  const table options = in.options<fields>();
  const value_id x = in.input(2);
  const value_id w = layer_weights(in, 1, x, {0, 1, 2, 3});
  const shape image = in.extents_of_rank(x, 4);
  const shape wanted = in.integers(0, 4);
  const shape strides =
      window_attributes::checked("strides", {options[fields::stride_h], options[fields::stride_w]}, 2, 1);
  shape pads(4);
  shape extra(2);
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::int64_t excess = (image[axis + 1] - 1) * strides[axis] + in.extents(w)[axis + 1] - wanted[axis + 1];
    pads[axis] = std::max<std::int64_t>(excess, 0) / 2;
    pads[axis + 2] = std::max<std::int64_t>(excess, 0) - pads[axis];
    extra[axis] = std::max<std::int64_t>(-excess, 0);
  }
  finish_convolution(in, {ops::conv_transpose::name,
                          x,
                          w,
                          3,
                          options[fields::activation],
                          options[fields::quantized_bias_type],
                          {{"strides", strides}, {"pads", pads}, {"output_padding", extra}}});
}

/// LiteRT multiplies the sums by the ratio as doubles, and rounds once with ties away from zero. A mantissa that is
/// exact is raised by one, which takes a tie that way and moves nothing else.
REQUANT_LAZY void state_single_rounding(attribute_map& attributes, const std::vector<double>& ratios) {
  std::vector<multiplier> scales;
  for (const double ratio : ratios) {
    multiplier& scale = scales.emplace_back(multiplier_for(ratio));
    if (scale.value() == ratio && scale.mantissa % 2 == 0) ++scale.mantissa;
  }
  state_multipliers(attributes, scales);
  attributes["rounding"] = std::string("ties_up");
}

/// TFLite Micro rounds as a convolution does. If the weights have one scale, it multiplies that by the input's in
/// float.
REQUANT_LAZY void state_micro_rounding(attribute_map& attributes, const value& x, const value& w,
                                       const quantization& result, bool has_short_sums) {
  std::vector<double> ratios = ratios_of(x, w, result);
  if (ratios.size() == 1) ratios[0] = double{scale_of(x) * scale_of(w)} / result.per_tensor().scale;
  if (has_short_sums) return state_short_sums(attributes, ratios);
  std::vector<multiplier> scales;
  for (const double ratio : ratios) {
    scales.push_back(reduced_multiplier(multiplier_for(ratio)));
  }
  state_multipliers(attributes, scales);
  attributes["rounding"] = std::string("ties_up");
}

REQUANT_LAZY void import_fully_connected(operator_import& in) {
  using fields = fully_connected_options;
  const table options = in.options<fields>();
  require(options[fields::weights_format] == 0 && options[fields::quant_spec].empty(),
          "only the default format of weights is supported");
  value_id x = in.input(0);
  const value_id w = layer_weights(in, 1, x, {0, 1});
  if (!options[fields::keep_num_dims] && (in.extents(x).size() != 2 || in.extents(x)[1] != in.extents(w)[1])) {
    x = in.reshape(x, {-1, in.extents(w)[1]});
  }
  const std::optional<quantization> result = in.result_codes({x});
  const value_id bias = layer_bias(in, 2, x, w);
  if (!in[w].constant || (bias != no_value && !in[bias].constant)) {
    const value_id product = in(ops::matmul::name, {x, w}, {{"transpose_b", 1}});
    const value_id sum = bias == no_value ? product : in(ops::add::name, {product, bias});
    return in.finish(activated(in, sum, options[fields::activation]));
  }
  attribute_map attributes = clamp_attributes(options[fields::activation], result);
  if (result && in.follows_micro()) {
    const bool has_short_bias =
        bias == no_value ? options[fields::quantized_bias_type] == tensor_type::int32 : in[bias].type == dtype::int32;
    state_micro_rounding(attributes, in[x], in[w], *result, in[x].type != dtype::int16 || has_short_bias);
  } else if (result && !in.source.is_of_circle()) {
    // ONE, which runs Circle, rounds as a convolution does.
    state_single_rounding(attributes, ratios_of(in[x], in[w], *result));
  }
  in.finish(in(ops::linear::name, {x, w, bias}, attributes, result));
}

REQUANT_LAZY void import_batch_matmul(operator_import& in) {
  const table options = in.options<batch_matmul_options>();
  value_id a = in.input(0);
  const value_id b = in[a].quantized ? in.input(1) : in.reals(in.weights(1));
  const std::size_t rank = in.extents(a).size();
  require(rank >= 2 && in.extents(b).size() >= 2, "its operands must be matrices");
  if (options[batch_matmul_options::adj_x]) a = in.transpose(a, order_moving(-1, -2, rank));
  in.finish(in(ops::matmul::name, {a, b}, {{"transpose_b", std::int64_t{options[batch_matmul_options::adj_y]}}},
               in.result_codes({a, b})));
}

REQUANT_LAZY rule_table<operator_reader> linear_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"BATCH_MATMUL", import_batch_matmul},
      {"CONV_2D", import_conv_2d},
      {"CONV_3D", import_conv_3d},
      {"DEPTHWISE_CONV_2D", import_depthwise_conv_2d},
      {"FULLY_CONNECTED", import_fully_connected},
      {"TRANSPOSE_CONV", import_transpose_conv},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
