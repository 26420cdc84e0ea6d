// The rewrites of layers that lie beyond Vela's limits. Each is offered only the nodes that Vela would refuse.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/ramps.hpp>
#include <requant/targets/common/windows.hpp>
#include <requant/targets/ethos_u/limits.hpp>
#include <requant/targets/litert/word_builder.hpp>

namespace requant::detail::ethos_u {

inline bool strides_far(const sliding_axis& axis) noexcept { return axis.stride > longest_stride; }

/// Vela takes long strides only without padding.
REQUANT_LAZY bool pad_before_long_strides(node& root, graph_editor& edit) {
  const std::optional<sliding_axes> axes = sliding_axes_of(root, edit.model());
  return axes && std::ranges::any_of(*axes, strides_far) && split_padding(root, edit);
}

/// Otherwise a Conv computes every position, and a Slice picks.
REQUANT_LAZY bool long_strides_to_slice(node& root, graph_editor& edit) {
  std::optional<sliding_axes> axes = sliding_axes_of(root, edit.model());
  if (!axes || std::ranges::none_of(*axes, strides_far)) return false;
  std::vector<sliced_axis> picks;
  for (std::size_t i = 0; i < axes->size(); ++i) {
    sliding_axis& axis = (*axes)[i];
    if (strides_far(axis)) picks.push_back({i + 1, 0, INT32_MAX, std::exchange(axis.stride, 1)});
  }
  set_sliding_axes(root.attributes, *axes);
  const std::vector<value_id> operands = slice_operands(edit, root, no_value, picks);
  follow_with(edit, root, ops::slice::name, {operands.begin() + 1, operands.end()});
  return true;
}

/// Zeros go between the pixels of the input, and then a ConvTranspose has strides of 1.
REQUANT_LAZY bool spread_transposed_input(node& root, graph_editor& edit) {
  if (!litert::maps_fixed_codes(root, edit)) return false;
  const auto op = root.as<ops::conv_transpose>();
  shape extents = extents_of(edit[root.inputs[0]]);
  const shape filter = extents_of(edit[root.inputs[1]]);
  if (extents.size() > 4 || filter.size() != extents.size()) return false;
  const auto all_axes = op.growth.axes(op.attributes.window, extents, {filter.begin() + 1, filter.end() - 1});
  const auto axes = std::span(all_axes).last(extents.size() - 2);

  // Each pixel is followed by stride - 1 zeros. The padding takes away what the last ones add to the result.
  shape pads(2 * axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    pads[i] = axes[i].padding;
    pads[axes.size() + i] = axes[i].input * axes[i].stride + axes[i].kernel - 1 - axes[i].padding - axes[i].output;
    if (axes[i].dilation != 1 || std::min(pads[i], pads[axes.size() + i]) < 0) return false;
  }
  if (std::ranges::all_of(axes, [](const transposed_axis& axis) { return axis.stride == 1; })) return false;

  const litert::word_builder<> make(root, edit);
  value_id x = root.inputs[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto inner = static_cast<std::int64_t>(split_at(extents, i + 1).inner);
    x = make.keep(ops::pad::name,
                  {make.reshape(x, {-1, 1, inner}), make.integers({0, 0, 0, 0, axes[i].stride - 1, 0})});
    extents[i + 1] *= axes[i].stride;
  }
  root.attributes = attributes_named(root, {"group", "min", "max"});
  root.attributes["pads"] = pads;
  edit.set_input(root, 0, make.reshape(x, extents));
  return true;
}

/// A window may be far wider than it is high. So a large pool goes along the rows, and then along those of the
/// transposed image.
REQUANT_LAZY bool split_large_pool(node& root, graph_editor& edit) {
  const std::optional<sliding_axes> axes = sliding_axes_of(root, edit.model());
  if (!axes || axes->size() != 2 || !litert::maps_fixed_codes(root, edit) || root.has_output(1)) return false;
  const auto is_plain = [](const sliding_axis& axis) { return axis.dilation == 1 && axis.slack() >= 0; };
  if (axes->front().kernel == 1 || !std::ranges::all_of(*axes, is_plain)) return false;
  if (std::ranges::any_of(*axes, &sliding_axis::is_padded)) return split_padding(root, edit);

  const litert::word_builder<> make(root, edit);
  value_id image = root.inputs[0];
  for (const sliding_axis& axis : {axes->back(), axes->front()}) {
    image = make.keep(root.op, {image}, {{"kernel_shape", shape{1, axis.kernel}}, {"strides", shape{1, axis.stride}}});
    image = make.transpose(image, {0, 2, 1, 3});
  }
  make.finish(image);
  return true;
}

/// A long mean becomes the mean of the means of equal runs. Zeros fill the last run, and a Mul makes up for them.
REQUANT_LAZY bool split_long_mean(node& root, graph_editor& edit) {
  if (!litert::maps_fixed_codes(root, edit)) return false;
  const shape extents = extents_of(edit[root.inputs[0]]);
  const std::int64_t images = extents.front();
  const std::int64_t channels = extents.back();
  const std::int64_t count = static_cast<std::int64_t>(element_count(extents)) / images / channels;
  if (count <= longest_mean) return false;
  const std::int64_t runs = ceil_div(count, longest_mean);
  const std::int64_t length = ceil_div(count, runs);

  const litert::word_builder<> make(root, edit);
  const auto means_of = [&](value_id x, const shape& rows) { return make.keep(root.op, {make.reshape(x, rows)}); };
  const value_id line = make.reshape(make.widened(root.inputs[0]), {images, count, channels});
  const value_id filled = make.keep(ops::pad::name, {line, make.integers({0, 0, 0, 0, runs * length - count, 0})});
  const value_id means = means_of(means_of(filled, {images * runs, length, channels}), {images, runs, channels});
  const value_id factor = make.number(static_cast<double>(runs * length) / static_cast<double>(count));
  make.finish(make.compute(ops::mul::name, {means, factor}, make.result_words()));
  return true;
}

/// A MatMul of int16 becomes the products of each row with each column, and their sums. It goes a few rows at a time,
/// so that the products need little memory.
REQUANT_LAZY bool product_to_sums(node& root, graph_editor& edit) {
  constexpr std::int64_t most_products = 1 << 15;
  constexpr std::int64_t most_parts = 256;
  const auto op = root.as<ops::matmul>();
  const value a = edit[root.inputs[0]];
  const value b = edit[root.inputs[1]];
  if (!litert::maps_fixed_codes(root, edit) || a.type != dtype::int16 || b.type != dtype::int16) return false;
  if (op.alpha != 1 || !has_one_scale(b) || !has_static_shape(b)) return false;

  const shape left = with_rank(extents_of(a), std::max<std::size_t>(extents_of(a).size(), 2));
  const shape right = with_rank(extents_of(b), std::max<std::size_t>(extents_of(b).size(), 2));
  const bool transposes = op.transpose_b || extents_of(b).size() == 1;
  const shape batch = broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  const auto matrices = static_cast<std::int64_t>(element_count(batch));
  const std::int64_t rows = left.end()[-2];
  const std::int64_t depth = left.back();
  const std::int64_t columns = right.end()[transposes ? -2 : -1];

  const litert::word_builder<> make(root, edit);
  const auto stacked = [&](value_id x, const shape& given) {
    shape whole = batch;
    whole.insert(whole.end(), given.end() - 2, given.end());
    x = make.reshape(x, given);
    if (element_count(whole) != element_count(given)) x = make.keep(ops::expand::name, {x, make.integers(whole)});
    return make.reshape(x, {matrices, 1, given.end()[-2], given.back()});
  };
  const value_id all_rows = make.reshape(stacked(root.inputs[0], left), {matrices, rows, depth, 1});
  value_id all_columns = stacked(root.inputs[1], right);
  if (transposes) all_columns = make.transpose(all_columns, {0, 1, 3, 2});

  const double reach = make.reach(root.inputs[0]) * make.reach(root.inputs[1]);
  const std::int64_t at_once = std::max(most_products / (depth * columns), ceil_div(matrices * rows, most_parts));
  const std::int64_t matrices_at_once = std::max<std::int64_t>(at_once / rows, 1);
  std::vector<value_id> parts;
  for (std::int64_t matrix = 0; matrix < matrices; matrix += matrices_at_once) {
    const sliced_axis some{0, matrix, matrix + matrices_at_once};
    for (std::int64_t row = 0; row < rows; row += at_once) {
      const value_id some_rows = make.slice(make.slice(all_rows, some), {1, row, row + at_once});
      const value_id products = make.times(some_rows, make.slice(all_columns, some), reach);
      const value_id sums = make.compute(ops::global_average_pool::name, {make.reshape(products, {-1, depth, columns})},
                                         litert::reaching(make.reach(root.outputs[0]) / static_cast<double>(depth)));
      parts.push_back(sums);
    }
  }
  make.finish(make.compute(ops::mul::name, {make.concat(parts, 0), make.number(static_cast<double>(depth))},
                           make.result_words()));
  return true;
}

/// A Table of int16 that no builtin has becomes two convolutions. The writer does that for int8, which keeps its bits.
REQUANT_LAZY bool table_to_ramps(node& root, graph_editor& edit) {
  using namespace tflite::writing;
  const value x = edit[root.inputs[0]];
  const value y = edit[root.outputs[0]];
  if (!root.is<ops::table>() || x.type != dtype::int16 || y.type != dtype::int16) return false;
  const auto op = root.as<ops::table>();
  if (!litert::maps_fixed_codes(root, edit) || op.form || !op.entries || quantization_of(x).codes != qint<16>::codes)
    return false;
  if (builtin_with(*op.entries, root, edit.model())) return false;

  const litert::word_builder<> make(root, edit);
  const auto convolved = [&](value_id image, const layer_operands& layer, const quantization& codes) {
    const value_id weights = edit.add_constant(root.name + ":weights", layer.weights, layer.weight_scales);
    const value_id bias = edit.add_constant(root.name + ":bias", layer.bias, layer.bias_scales);
    return make.compute(ops::conv::name, {image, weights, bias}, codes);
  };
  const ramp_layers<> layers(to_vector<std::int64_t>(*op.entries), x, y);
  const value_id image = make.reshape(root.inputs[0], ramp_layers<>::image_of(extents_of(x)));
  make.finish(convolved(convolved(image, layers.rising(), layers.ramp_codes()), layers.summing(), quantization_of(y)));
  return true;
}

}  // namespace requant::detail::ethos_u
