// Writing convolutions, matrix products and pools as builtin operators.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/node_export.hpp>
#include <requant/graph/quantized_tensor.hpp>

namespace requant::detail::tflite::writing {

// ---- Weights ----

/// A layer's weights [O, ...] and its bias, as builtins take them: floats, or int8 with a scale for each channel.
struct layer_operands {
  tensor weights;
  tensor bias;
  std::optional<quantization> weight_scales{};
  std::optional<quantization> bias_scales{};

  REQUANT_LAZY static layer_operands of(const node_export& layer) {
    const tensor& weights = layer.constant(1);
    const tensor zeros(dtype::int32, {weights.extents().front()});
    const tensor& bias = layer.source.has_input(2) ? layer.constant(2) : zeros;
    if (layer.input(0).quantized) return as_codes(layer, weights, reshaped(bias, zeros.extents()));
    const auto as_floats = [&](const tensor& stored, std::size_t index) {
      const auto scales = layer.source.has_input(index) ? layer.input(index).quantized : std::nullopt;
      return scales ? dequantize_tensor(stored, *scales) : converted(stored, dtype::float32);
    };
    return {as_floats(weights, 1), reshaped(as_floats(bias, 2), zeros.extents())};
  }

 private:
  REQUANT_LAZY static layer_operands as_codes(const node_export& layer, const tensor& weights, const tensor& bias) {
    const quantization& given = quantization_of(layer.input(1));
    require(!layer.as<stated_stage>().keep_sums, "it keeps its sums");
    require(given.block_size == 0 && (given.is_per_tensor() || given.axis == 0),
            "its weights have a scale for each block");
    // In Circle, weights have the type of the activations, and bytes may have any code and any zero point.
    const bool is_circle = layer.file.dialect.format == circle_format;
    const bool is_wide = layer.input(0).type == dtype::int16;
    quantization scales{.codes = is_circle && is_wide ? qint<16>::codes : qint<8>::codes};
    require(weights.type() == dtype::int8 || weights.type() == scales.storage(), "its weights are ", weights.type());
    require(is_circle || std::ranges::count(weights.values<std::int8_t>(), INT8_MIN) == 0,
            "a weight has the code -128");
    require(!is_floating(bias.type()), "its bias is not quantized");

    quantization sums{.codes = is_wide ? qint<48>::codes : qint<32>::codes};
    const shape offsets = to_vector<std::int64_t>(bias);
    for (std::size_t channel = 0; channel < offsets.size(); ++channel) {
      const affine& map = given.of_channel(channel);
      require(map.zero_point == 0 || (is_circle && !is_wide), "its weights have a zero point");
      require(sums.codes.contains(offsets[channel]), "its bias has too many bits");
      scales.maps.push_back(map);
      sums.maps.push_back({map_of(layer.input(0)).scale * map.scale});
    }
    return {converted(weights, scales.storage()), converted(bias, sums.storage()), std::move(scales), std::move(sums)};
  }
};

// ---- Windows ----

/// [N, H, W, C], with a height of 1 if there is one spatial axis.
REQUANT_LAZY shape as_image(shape extents) {
  require(extents.size() == 3 || extents.size() == 4, "it slides over more than two axes");
  if (extents.size() == 3) extents.insert(extents.begin() + 1, 1);
  return extents;
}

/// How far the last window reaches past the input; negative if it ends before.
inline std::int64_t overhang_of(const window_axis& axis) {
  const std::size_t reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
  return static_cast<std::int64_t>(reach) - static_cast<std::int64_t>(axis.input + axis.padding);
}

/// The padding that a builtin can do by itself, if it is this window's. SAME puts the odd row last.
REQUANT_LAZY std::optional<padding_kind> builtin_padding(const window& space) {
  const auto is_valid = [](const window_axis& axis) { return axis.padding == 0 && overhang_of(axis) <= 0; };
  const auto is_same = [](const window_axis& axis) {
    const auto before = static_cast<std::int64_t>(axis.padding);
    return axis.output == ceil_div(axis.input, axis.stride) &&
           before == std::max<std::int64_t>(before + overhang_of(axis), 0) / 2;
  };
  if (is_valid(space.height) && is_valid(space.width)) return padding_kind::valid;
  return is_same(space.height) && is_same(space.width) ? std::optional(padding_kind::same) : std::nullopt;
}

/// An image with its window's padding spelt out.
REQUANT_LAZY tensor_id padded_image(const node_export& layer, tensor_id x, const window& space,
                                    std::optional<double> stored = {}) {
  const auto before = [](const window_axis& axis) { return static_cast<std::int64_t>(axis.padding); };
  const auto after = [](const window_axis& axis) { return std::max<std::int64_t>(overhang_of(axis), 0); };
  return layer.make.pad(x, {0, before(space.height), before(space.width), 0},
                        {0, after(space.height), after(space.width), 0}, stored);
}

template <class Options>
file_options window_options(const window& space, padding_kind padding, activation_kind fused) {
  file_options options{Options::type};
  options.set(Options::padding, padding).set(Options::activation, fused);
  options.set(Options::stride_h, space.height.stride).set(Options::stride_w, space.width.stride);
  if constexpr (requires { Options::dilation_h; }) {
    options.set(Options::dilation_h, space.height.dilation).set(Options::dilation_w, space.width.dilation);
  }
  return options;
}

// ---- Layers ----

/// CONV_2D or DEPTHWISE_CONV_2D of the image `x`, with weights [O, H, W, C / group].
REQUANT_LAZY tensor_id convolve(const node_export& layer, tensor_id x, layer_operands operands, const window& space) {
  const auto& make = layer.make;
  const shape filter = operands.weights.extents();
  const std::int64_t channels = make.dims(x).back();
  const std::optional<padding_kind> own_padding = builtin_padding(space);
  if (!own_padding) x = padded_image(layer, x, space);
  const padding_kind padding = own_padding.value_or(padding_kind::valid);
  const output_clamp clamp = output_clamp::of(layer.output(), layer.as<layer_clamp>());

  const bool is_depthwise = channels > 1 && filter.back() == 1;
  file_options options = is_depthwise ? window_options<depthwise_conv_2d_options>(space, padding, clamp.fused)
                                      : window_options<conv_2d_options>(space, padding, clamp.fused);
  if (is_depthwise) {
    options.set(depthwise_conv_2d_options::depth_multiplier, filter.front() / channels);
    operands.weights = transposed(operands.weights, {3, 1, 2, 0});
    if (operands.weight_scales) operands.weight_scales->axis = 3;
  }
  const shape extents{make.dims(x).front(), static_cast<std::int64_t>(space.height.output),
                      static_cast<std::int64_t>(space.width.output), filter.front()};
  const tensor_id weights = make.constant(std::move(operands.weights), operands.weight_scales);
  const tensor_id bias = make.constant(std::move(operands.bias), operands.bias_scales);
  const builtin code = is_depthwise ? builtin::depthwise_conv_2d : builtin::conv_2d;
  return make.clamp(make.emit(code, {x, weights, bias}, make.like(layer.output(), extents), options), clamp);
}

REQUANT_LAZY void write_conv(const node_export& layer) {
  const tensor_id x = layer.make.reshape(layer.real_in(0), as_image(layer.extents(0)));
  layer_operands operands = layer_operands::of(layer);
  const shape filter = operands.weights.extents();
  operands.weights.reshape(as_image(filter));
  const shape kernel(filter.begin() + 1, filter.end() - 1);
  layer.give(
      convolve(layer, x, std::move(operands), layer.as<window_attributes>().place(layer.extents(0), kernel).space));
}

/// TRANSPOSE_CONV pads as SAME or not at all. For any other padding it computes all, and a SLICE follows.
REQUANT_LAZY void write_conv_transpose(const node_export& layer) {
  const auto& make = layer.make;
  const auto op = layer.as<ops::conv_transpose>();
  const tensor_id x = make.reshape(layer.real_in(0), as_image(layer.extents(0)));
  layer_operands operands = layer_operands::of(layer);
  const shape filter = operands.weights.extents();
  const auto axes = op.growth.axes(op.attributes.window, layer.extents(0), {filter.begin() + 1, filter.end() - 1});
  require(op.attributes.group == 1, "it has groups");

  const shape wanted = as_image(layer.result_shape());
  shape whole = wanted;
  bool is_same = true;
  for (const std::size_t i : {1U, 2U}) {
    const transposed_axis& axis = axes[i];
    require(axis.dilation == 1, "it is dilated");
    whole[i] = (axis.input - 1) * axis.stride + axis.kernel;
    is_same &= axis.output == axis.input * axis.stride &&
               axis.padding == std::max<std::int64_t>(axis.kernel - axis.stride, 0) / 2;
  }
  const shape starts{0, axes[1].padding, axes[2].padding, 0};
  require(is_same || (starts[1] + wanted[1] <= whole[1] && starts[2] + wanted[2] <= whole[2]),
          "its output reaches past its kernel");

  const output_clamp clamp = output_clamp::of(layer.output(), op.attributes.clamp);
  const window space{.height = {.stride = static_cast<std::size_t>(axes[1].stride)},
                     .width = {.stride = static_cast<std::size_t>(axes[2].stride)}};
  const shape& computed = is_same ? wanted : whole;
  const tensor_id weights = make.constant(reshaped(operands.weights, as_image(filter)), operands.weight_scales);
  const tensor_id y = make.emit(
      builtin::transpose_conv,
      {make.integers(computed), weights, x, make.constant(operands.bias, operands.bias_scales)},
      make.like(layer.output(), computed),
      window_options<transpose_conv_options>(space, is_same ? padding_kind::same : padding_kind::valid, clamp.fused));
  layer.give(make.clamp(make.slice(y, starts, wanted), clamp));
}

/// x[rows, K] times the transpose of weights[N, K].
REQUANT_LAZY tensor_id fully_connect(const file_builder<>& make, tensor_id x, tensor_id weights, tensor_id bias,
                                     const value& result, activation_kind fused = activation_kind::none) {
  return make.emit(builtin::fully_connected, {x, weights, bias},
                   make.like(result, {make.dims(x).front(), make.dims(weights).front()}),
                   file_options{fully_connected_options::type}.set(fully_connected_options::activation, fused));
}

REQUANT_LAZY void write_linear(const node_export& layer) {
  const auto& make = layer.make;
  layer_operands operands = layer_operands::of(layer);
  const std::int64_t depth = operands.weights.extents().back();
  const auto rows = static_cast<std::int64_t>(element_count(layer.extents(0))) / depth;
  const tensor_id x = make.reshape(layer.real_in(0), {rows, depth});
  const output_clamp clamp = output_clamp::of(layer.output(), layer.as<layer_clamp>());
  const tensor_id weights = make.constant(std::move(operands.weights), operands.weight_scales);
  const tensor_id bias = make.constant(std::move(operands.bias), operands.bias_scales);
  layer.give(make.clamp(fully_connect(make, x, weights, bias, layer.output(), clamp.fused), clamp));
}

REQUANT_LAZY void write_matmul(const node_export& product) {
  const auto& make = product.make;
  const auto op = product.as<ops::matmul>();
  require(op.alpha == 1 || !product.output().quantized, "it has a factor");
  shape left = product.extents(0);
  shape right = product.extents(1);
  const bool transposes = op.transpose_b || right.size() == 1;
  left = with_rank(left, std::max<std::size_t>(left.size(), 2));
  right = with_rank(right, std::max<std::size_t>(right.size(), 2));
  shape extents = broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  extents.insert(extents.end(), {left.end()[-2], right.end()[transposes ? -2 : -1]});
  require(extents.size() <= 5, "it has more than five axes");

  const tensor_id a = make.reshape(product.real_in(0), left);
  const tensor_id b = make.reshape(product.real_in(1), right);
  const tensor_id y = make.emit(builtin::batch_matmul, {a, b}, make.like(product.output(), extents),
                                file_options{batch_matmul_options::type}.set(batch_matmul_options::adj_y, transposes));
  product.give(op.alpha == 1 ? make.clamp(y, output_clamp::unfused(product.output()))
                             : make.with_number(builtin::mul, y, op.alpha));
}

// ---- Pools ----

REQUANT_LAZY void write_pool(const node_export& pool) {
  const auto& make = pool.make;
  const auto op = pool.as<ops::average_pool>();
  const bool is_max = pool.source.is<ops::max_pool>();
  require(!pool.source.has_output(1), "it gives indices");
  if (pool.input(0).type != dtype::uint8 || !pool.input(0).quantized) require_real(pool.input(0));
  tensor_id x = make.reshape(pool.moved_in(0), as_image(pool.extents(0)));
  const placed_window placed = op.place(pool.extents(0), op.kernel_shape, op.ceil_mode);
  const window& space = placed.space;
  require(space.height.dilation == 1 && space.width.dilation == 1, "it is dilated");

  std::optional<padding_kind> padding = builtin_padding(space);
  if (is_max && !padding) {
    const double lowest =
        make[x].quantized ? static_cast<double>(codes_of_type(make[x]).min) : -std::numeric_limits<double>::infinity();
    x = padded_image(pool, x, space, lowest);
  } else if (!is_max && padding != padding_kind::valid && op.count_include_pad) {
    require(builtin_padding(placed.padded) == padding_kind::valid, "its last window overhangs its padding");
    x = padded_image(pool, x, space);
    padding.reset();
  } else {
    require(padding.has_value(), "its padding is neither SAME nor VALID, and does not count");
  }
  file_options options =
      window_options<pool_2d_options>(space, padding.value_or(padding_kind::valid), activation_kind::none);
  options.set(pool_2d_options::filter_height, space.height.kernel)
      .set(pool_2d_options::filter_width, space.width.kernel);
  pool.give(make.emit(is_max ? builtin::max_pool_2d : builtin::average_pool_2d, {x},
                      make.like(x, as_image(pool.result_shape())), options));
}

REQUANT_LAZY void write_global_pool(const node_export& pool) {
  const auto& make = pool.make;
  const bool is_max = pool.source.is<ops::global_max_pool>();
  require_real(pool.input(0));
  const shape& given = pool.extents(0);
  const auto pixels = static_cast<std::int64_t>(element_count(given)) / given.front() / given.back();
  // Vela takes no batch, so several images become the rows of one.
  const bool is_image = given.size() == 4 && given.front() == 1;
  const shape image = is_image ? given : shape{1, given.front(), pixels, given.back()};
  const tensor_id x = make.reshape(is_max ? pool.moved_in(0) : pool.real_in(0), image);
  const tensor_id y =
      make.emit(is_max ? builtin::reduce_max : builtin::mean, {x, make.integers(is_image ? shape{1, 2} : shape{2})},
                make.like(pool.output(), {1, given.front(), 1, given.back()}),
                file_options{reducer_options::type}.set(reducer_options::keep_dims, true));
  pool.give(is_max ? y : make.clamp(y, output_clamp::unfused(pool.output())));
}

REQUANT_LAZY rule_table<node_writer> layer_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::conv::name, write_conv<>},
      {ops::conv_transpose::name, write_conv_transpose<>},
      {each_of<ops::linear, ops::fully_connected>, write_linear<>},
      {ops::matmul::name, write_matmul<>},
      {each_of<ops::average_pool, ops::max_pool>, write_pool<>},
      {each_of<ops::global_average_pool, ops::global_max_pool>, write_global_pool<>},
  };
  return rules;
}

}  // namespace requant::detail::tflite::writing
