// The layers for each operator. Akida pools, looks up and moves data only as part of a convolution.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include <requant/formats/akida/weighted.hpp>
#include <requant/formats/common/resize_plan.hpp>
#include <requant/formats/common/rule_table.hpp>
#include <requant/formats/tflite/export/arithmetic.hpp>
#include <requant/quant/table_view.hpp>

namespace requant::detail::akida {

/// A convolution that hands on the codes of input 0, times `ratio`.
REQUANT_LAZY layer carrier_of(const export_context& subject, double ratio = 1) {
  require_bytes(subject.output());
  const image x = image::of(subject.input(0));
  const layer_kind kind = conv_kind_for(subject.input(0));
  if (kind == layer_kind::conv) require_bytes(subject.input(0));
  layer made{.kind = kind, .takes = x, .scales = std::vector(x.channels, akida_multiplier(ratio))};
  made.copies = ratio == 1 && kind == layer_kind::conv;
  return slide(made, identity_weights(x.channels), pointwise_window(x)).front();
}

REQUANT_LAZY double ratio_of(const export_context& subject, std::size_t index = 0) {
  return double{quantization_of(subject.input(index)).per_tensor().scale} /
         quantization_of(subject.output()).per_tensor().scale;
}

REQUANT_LAZY layer_list requantize_layers(const export_context& subject) {
  return {carrier_of(subject, ratio_of(subject))};
}

REQUANT_LAZY layer_list table_layers(const export_context& subject) {
  const auto op = subject.as<ops::table>();
  require(op.entries && !op.form, "it has no entry for each code");
  layer made = carrier_of(subject);
  const shape entries = to_vector<std::int64_t>(*op.entries);
  const direct_view<std::int64_t> view{entries, static_cast<std::int32_t>(quantization_of(subject.input(0)).codes.min)};
  for (auto code = static_cast<std::int32_t>(table_inputs.min); code <= table_inputs.max; ++code) {
    made.table.push_back(view(code));
  }
  return {std::move(made)};
}

/// Output channel c is channel c + `first` of the input, or zero if there is none.
REQUANT_LAZY layer_list picking(const image& x, std::int64_t first, std::int64_t count, const wanted_window& wanted) {
  tensor weights(dtype::int8, {count, 1, 1, x.channels});
  for (std::int64_t channel = std::max<std::int64_t>(-first, 0); channel < std::min(count, x.channels - first);
       ++channel) {
    weights.values<std::int8_t>()[channel * x.channels + channel + first] = 1;
  }
  return slide({.takes = x, .scales = std::vector(count, multiplier{1, 0})}, weights, wanted);
}

/// A pool has the padding 'same'. For any other it takes every window, and the wanted ones are picked.
REQUANT_LAZY layer_list max_pool_layers(const export_context& subject) {
  const auto op = subject.as<ops::max_pool>();
  require(!subject.source.has_output(1), "it gives indices");
  require_bytes(subject.input(0));
  wanted_window wanted = wanted_of(op.place(subject.extents(0), op.kernel_shape, op.ceil_mode).space);
  const std::int64_t size = std::max(wanted[0].taps, wanted[1].taps);
  for (const wanted_axis& axis : wanted) {
    require(axis.input == 1 || (axis.taps == size && axis.dilation == 1), "its window is not square, or is dilated");
  }
  layer made = carrier_of(subject);
  const image x = made.takes;
  const square_window strided = window_in(padding_mode::same, size, common_stride(wanted), x);
  const auto starts_alike = [&](std::size_t axis) {
    return wanted[axis].input == 1 || wanted[axis].before == strided.pads[axis];
  };
  if (strided.stride <= size && starts_alike(0) && starts_alike(1) &&
      slid(strided, x, x.channels) == image::of(subject.output())) {
    made.max_pool = strided;
    made.gives = image::of(subject.output());
    return {std::move(made)};
  }
  const square_window dense = window_in(padding_mode::same, size, 1, x);
  for (wanted_axis& axis : wanted) {
    axis = {.input = axis.input,
            .output = axis.output,
            .stride = axis.stride,
            .before = axis.input == 1 ? 0 : axis.before - dense.pads[0]};
    require(axis.before <= 0 && (axis.output - 1) * axis.stride - axis.before < axis.input,
            "it has more padding than 'same'");
  }
  made.max_pool = dense;
  layer_list layers = picking(x, 0, x.channels, wanted);
  layers.insert(layers.begin(), std::move(made));
  return layers;
}

REQUANT_LAZY layer_list sum_layers(const export_context& subject) {
  require_bytes(subject.input(0));
  const shape axes = tflite::writing::reduced_axes(subject);
  layer made = carrier_of(subject, ratio_of(subject));
  made.gives = image::of(subject.output());
  require(made.gives == image{1, 1, made.takes.channels} &&
              std::ranges::count(axes, std::ssize(subject.extents(0)) - 1) == 0,
          "it does not sum over the pixels");
  made.sums_pixels = true;
  made.copies = false;
  return {std::move(made)};
}

/// The entry of a constant operand for each axis of input 0. Input 3 names the axes, if it is there.
REQUANT_LAZY shape by_axis(const export_context& subject, const shape& listed, std::int64_t otherwise) {
  const std::size_t rank = subject.extents(0).size();
  shape all(rank, otherwise);
  for (std::size_t i = 0; i < listed.size(); ++i) {
    all[subject.source.has_input(3) ? resolve_axis(subject.integers(3).at(i), rank) : i] = listed[i];
  }
  all.insert(all.begin(), 2, otherwise);  // so that even a vector has a height and a width
  return {all.end() - 3, all.end()};
}

REQUANT_LAZY layer_list slice_layers(const export_context& subject) {
  const image x = image::of(subject.input(0));
  const image y = image::of(subject.output());
  const shape starts = by_axis(subject, subject.integers(1), 0);
  const shape steps = by_axis(subject, subject.source.has_input(4) ? subject.integers(4) : shape{}, 1);
  require(std::ranges::min(steps) > 0 && steps[2] == 1, "it runs backwards, or steps over channels");
  const auto first = [&](std::size_t axis, std::int64_t extent) {
    return std::max<std::int64_t>(starts[axis] + (starts[axis] < 0 ? extent : 0), 0);
  };
  require_bytes(subject.input(0));
  return picking(x, first(2, x.channels), y.channels,
                 {{{.input = x.height, .output = y.height, .stride = steps[0], .before = -first(0, x.height)},
                   {.input = x.width, .output = y.width, .stride = steps[1], .before = -first(1, x.width)}}});
}

REQUANT_LAZY layer_list pad_layers(const export_context& subject) {
  const shape amounts = subject.integers(1);
  const shape before = by_axis(subject, {amounts.begin(), amounts.begin() + std::ssize(amounts) / 2}, 0);
  const image x = image::of(subject.input(0));
  const image y = image::of(subject.output());
  const shape fill = subject.source.has_input(2) ? subject.integers(2) : shape{};
  require(subject.as<ops::pad>().mode == "constant" && (fill.empty() || fill.front() == 0),
          "it does not pad with zeros");
  require(x.height == y.height && x.width == y.width && before[0] == 0 && before[1] == 0, "it pads more than channels");
  require_bytes(subject.input(0));
  return picking(x, -before[2], y.channels, pointwise_window(x));
}

REQUANT_LAZY layer_list resize_layers(const export_context& subject) {
  require_bytes(subject.input(0));
  const resize_plan plan = resize_plan::of(subject);
  const image x = image::of(subject.input(0));
  const image y = image::of(subject.output());
  const auto repeats = [&](const resized_axis& axis) { return plan.repeats_along(axis) > 0; };
  require(subject.as<ops::resize>().mode == "nearest" && std::ranges::all_of(plan.axes, repeats) &&
              x.channels == y.channels,
          "it does not repeat pixels");
  const layer made{.kind = x.channels > 1 ? layer_kind::depthwise_transposed : layer_kind::transposed,
                   .takes = x,
                   .gives = y,
                   .weights = tensor({x.channels, 2, 2, 1}, std::vector<std::int8_t>(4 * x.channels, 1)),
                   .scales = std::vector(x.channels, multiplier{1, 0})};
  return doubling(made, {{{x.height, y.height, 2, 2}, {x.width, y.width, 2, 2}}});
}

/// Whether Akida's Add can do a node. It has no ReLU, and only shifts its operands and its result.
REQUANT_LAZY bool is_shifted_sum(const export_context& subject) {
  const auto bounds = subject.as<layer_clamp>();
  const auto is_shift = [&](std::size_t index) {
    const double ratio = ratio_of(subject, index);
    return !subject.input(index).constant && subject.extents(index) == subject.output().extents &&
           ratio == power_of_two(floor_log2(ratio)) && ratio >= 0x1p-7 && ratio <= 1;
  };
  return subject.source.is<ops::add>() && std::isinf(bounds.min) && std::isinf(bounds.max) && is_shift(0) &&
         is_shift(1);
}

REQUANT_LAZY layer_list add_layers(const export_context& subject) {
  for (const value* operand : {&subject.input(0), &subject.input(1), &subject.output()}) {
    require_bytes(*operand);
  }
  require(is_shifted_sum(subject), "it broadcasts over pixels");
  const image x = image::of(subject.output());
  const double finer = std::min(ratio_of(subject, 0), ratio_of(subject, 1));
  return {{.kind = layer_kind::add,
           .takes = x,
           .gives = x,
           .scales = std::vector(x.channels, multiplier{1, -floor_log2(finer)}),
           .factors = {round_half_even(ratio_of(subject, 0) / finer), round_half_even(ratio_of(subject, 1) / finer)}}};
}

REQUANT_LAZY layer_list concat_layers(const export_context& subject) {
  const std::size_t rank = subject.extents(0).size();
  require(resolve_axis(subject.as<ops::concat>().axis, rank) == rank - 1, "it does not join channels");
  require_bytes(subject.output());
  for (std::size_t index = 0; index < subject.source.inputs.size(); ++index) {
    require(!subject.input(index).constant, "it joins a constant");
  }
  return {{.kind = layer_kind::concat, .gives = image::of(subject.output())}};
}

/// Channel-last data stays as it is. The layer that reads it checks that it is the image that it takes.
REQUANT_LAZY layer_list no_layers(const export_context&) { return {}; }

using node_rule = layer_list (*)(const export_context&);

REQUANT_LAZY layer_list layers_for(const export_context& subject) {
  static constexpr format_rule<node_rule> rules[] = {
      {ops::conv::name, conv_layers<>},
      {ops::conv_transpose::name, conv_transpose_layers<>},
      {each_of<ops::linear, ops::fully_connected>, linear_layers<>},
      {ops::buffer_temp_conv::name, temporal_layers<>},
      {ops::requantize::name, requantize_layers<>},
      {ops::table::name, table_layers<>},
      {ops::max_pool::name, max_pool_layers<>},
      {ops::reduce_sum::name, sum_layers<>},
      {ops::slice::name, slice_layers<>},
      {ops::pad::name, pad_layers<>},
      {ops::resize::name, resize_layers<>},
      {ops::add::name, add_layers<>},
      {ops::concat::name, concat_layers<>},
      {each_of<ops::flatten, ops::identity, ops::reshape, ops::squeeze, ops::unsqueeze>, no_layers<>},
  };
  const auto* rule = find_rule<node_rule>({rules}, subject.source.op);
  require(rule != nullptr, "the target has no such operator");
  return rule->action(subject);
}

}  // namespace requant::detail::akida
