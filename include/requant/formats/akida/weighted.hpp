// The layers that stand for convolutions over space and over time, and for matrix products.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include <requant/formats/akida/windows.hpp>
#include <requant/formats/common/integer_layer.hpp>

namespace requant::detail::akida {

/// What a node becomes: layers that each read the one before. The first reads the node's inputs.
using layer_list = std::vector<layer>;

/// Layers saturate at the ends of int8, and know no zero point.
REQUANT_LAZY void require_bytes(const value& subject) {
  const quantization& given = quantization_of(subject);
  require(given.codes == qint<8>::codes && given.per_tensor().zero_point == 0, "'", subject.name,
          "' does not have the symmetric codes of int8");
}

/// Only the model's input has other codes: unsigned bytes, or words once an offset has been taken from it.
REQUANT_LAZY layer_kind conv_kind_for(const value& x) {
  if (x.type == dtype::int8) return layer_kind::conv;
  require(quantization_of(x).per_tensor().zero_point == 0, "'", x.name, "' has a zero point");
  const std::int64_t channels = image::of(x).channels;
  require(channels == 1 || channels == 3, "it reads ", x.type, ", which takes an input of 1 or 3 channels");
  return layer_kind::input_conv;
}

/// The identity as weights [C, 1, 1, C].
REQUANT_LAZY tensor identity_weights(std::int64_t channels) {
  return without_groups(tensor({channels, 1, 1, 1}, std::vector<std::int8_t>(channels, 1)), channels);
}

/// A pointwise convolution that gives its input, or every second pixel of it.
REQUANT_LAZY layer copying_layer(const image& x, std::int64_t stride = 1) {
  const square_window window{1, stride};
  return {.takes = x,
          .gives = slid(window, x, x.channels),
          .window = window,
          .weights = identity_weights(x.channels),
          .scales = std::vector(x.channels, multiplier{1, 0}),
          .copies = stride == 1};
}

/// `first`, which has its kind, with `weights` [O, rows, columns, C] in a window of Akida's.
REQUANT_LAZY layer_list slide(layer first, const tensor& weights, const wanted_window& wanted) {
  first.window = window_around(wanted, first.kind);
  first.weights = laid_into(weights, wanted, first.window.pads, first.window.size, first.window.size);
  first.gives = slid(first.window, first.takes, weights.extents().front());
  layer_list layers{std::move(first)};
  for (std::int64_t stride = layers.front().window.stride; stride < common_stride(wanted); stride *= 2) {
    layers.push_back(copying_layer(layers.back().gives, 2));
  }
  return layers;
}

/// The least sum that is rescaled to `code`, among unsigned bytes times a power of two.
REQUANT_LAZY std::optional<std::int64_t> cap_for(std::int64_t code, multiplier scale) {
  for (std::int64_t cap = 0; cap <= INT32_MAX; cap += std::int64_t{1} << std::max(magnitude_bits(cap) - 8, 0)) {
    if (rescale(cap, scale, rounding::ties_up) == code) return cap;
  }
  return std::nullopt;
}

REQUANT_LAZY bool takes_table(layer_kind kind) {
  return kind != layer_kind::dense && kind != layer_kind::temporal && kind != layer_kind::depthwise_temporal;
}

/// A clamp is a ReLU, with caps where they give its upper end. Any other takes a table.
REQUANT_LAZY void hold_to(code_range kept, layer& subject) {
  if (kept == qint<8>::codes) return;
  shape caps;
  for (const multiplier& scale : subject.scales) {
    if (kept.min != 0 || kept.max == INT8_MAX) break;
    if (const std::optional<std::int64_t> cap = cap_for(kept.max, scale)) caps.push_back(*cap);
  }
  if (kept.min == 0 && (kept.max == INT8_MAX || caps.size() == subject.scales.size())) {
    subject.is_rectified = true;
    subject.caps = std::move(caps);
    return;
  }
  require(takes_table(subject.kind), "its clamp is not a ReLU");
  for (std::int64_t code = table_inputs.min; code <= table_inputs.max; ++code) {
    subject.table.push_back(kept.clamp(code));
  }
}

/// All but the window of a weighted node. Its weights are [O, ..., C], and in one group unless it is `depthwise`.
REQUANT_LAZY layer weighted_layer_of(const export_context& subject, layer_kind plain, layer_kind depthwise) {
  require_bytes(subject.output());
  if (plain != layer_kind::input_conv) require_bytes(subject.input(0));
  integer_layer given = integer_layer::of(subject);
  require(std::ranges::max(given.reaches) <= INT32_MAX, "its sums could overflow");
  layer made{.kind = plain, .takes = image::of(subject.input(0)), .gives = image::of(subject.output())};
  const std::int64_t groups = made.takes.channels / given.weights.extents().back();
  if (groups > 1 && groups == made.takes.channels && groups == made.gives.channels) made.kind = depthwise;
  made.weights = made.kind == plain ? without_groups(given.weights, groups) : std::move(given.weights);
  made.bias = std::move(given.bias);
  made.scales = std::move(given.scales);
  const auto bounds = subject.as<layer_clamp>();
  const affine& y = quantization_of(subject.output()).per_tensor();
  hold_to({y.quantize(bounds.min, qint<8>::codes), y.quantize(bounds.max, qint<8>::codes)}, made);
  return made;
}

REQUANT_LAZY layer_list convolution_of(const export_context& subject, const wanted_window& wanted) {
  const layer_kind plain = conv_kind_for(subject.input(0));
  const layer made = weighted_layer_of(subject, plain, plain == layer_kind::conv ? layer_kind::depthwise : plain);
  return slide(made, made.weights, wanted);
}

REQUANT_LAZY wanted_window pointwise_window(const image& x) { return {{{x.height, x.height}, {x.width, x.width}}}; }

REQUANT_LAZY layer_list conv_layers(const export_context& subject) {
  const shape& filter = subject.extents(1);
  const shape kernel(filter.begin() + 1, filter.end() - 1);
  return convolution_of(subject, wanted_of(subject.as<window_attributes>().place(subject.extents(0), kernel).space));
}

/// It becomes a dense layer later, if it turns out to read a flattened image or a vector.
REQUANT_LAZY layer_list linear_layers(const export_context& subject) {
  return convolution_of(subject, pointwise_window(image::of(subject.input(0))));
}

/// `made` doubles its input, with a kernel of at least 3. Akida crops that by half of what it has more than 2.
REQUANT_LAZY layer_list doubling(layer made, const wanted_window& wanted) {
  const auto is_short = [&](const wanted_axis& axis) {
    const std::int64_t offset = made.window.pads[0] - axis.before;
    return offset < 0 || offset + axis.reach() > made.window.size;
  };
  for (const wanted_axis& axis : wanted) {
    require(axis.stride == 2 && axis.output == 2 * axis.input, "it does not double the height and the width");
  }
  std::int64_t size = 3;
  do {
    const std::int64_t before = (size - 2) / 2;
    made.window = {size, 2, {before, before, size - 2 - before, size - 2 - before}};
    ++size;
  } while (std::ranges::any_of(wanted, is_short));
  made.weights = laid_into(made.weights, wanted, made.window.pads, made.window.size, made.window.size);
  return {std::move(made)};
}

REQUANT_LAZY layer_list conv_transpose_layers(const export_context& subject) {
  const auto op = subject.as<ops::conv_transpose>();
  const shape& filter = subject.extents(1);
  const auto axes = op.growth.axes(op.attributes.window, subject.extents(0), {filter.begin() + 1, filter.end() - 1});
  require(axes[0].kernel == 1, "it slides over three axes");
  const auto of = [](const transposed_axis& axis) {
    return wanted_axis{axis.input, axis.output, axis.kernel, axis.stride, axis.dilation, axis.padding};
  };
  return doubling(weighted_layer_of(subject, layer_kind::transposed, layer_kind::depthwise_transposed),
                  {of(axes[1]), of(axes[2])});
}

/// The buffer holds every frame that the kernel spans.
REQUANT_LAZY layer_list temporal_layers(const export_context& subject) {
  constexpr code_range buffer_sizes{2, 10};
  layer made = weighted_layer_of(subject, layer_kind::temporal, layer_kind::depthwise_temporal);
  wanted_axis time{.taps = subject.extents(1)[1], .dilation = subject.as<ops::buffer_temp_conv>().dilation};
  require(time.reach() <= buffer_sizes.max, "it spans ", time.reach(), " frames, and a buffer holds ",
          buffer_sizes.max);
  made.window.size = buffer_sizes.clamp(time.reach());
  made.weights = laid_into(made.weights, {time, {}}, {made.window.size - time.reach(), 0}, made.window.size, 1);
  made.weights.reshape({made.gives.channels, made.window.size, made.weights.extents().back()});
  return {std::move(made)};
}

}  // namespace requant::detail::akida
