// Reading windows from attributes, and rewriting their strides, padding and means.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <utility>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/window_attributes.hpp>
#include <requant/quant/mean_recipes.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/windows.hpp>

namespace requant::detail {

REQUANT_API std::optional<sliding_axes> sliding_axes_of(const node& subject, const graph& model) {
  if (!subject.is<ops::average_pool, ops::conv, ops::im2row, ops::max_pool>()) return std::nullopt;
  const shape x = extents_of(model.values[subject.inputs[0]]);
  const shape y = extents_of(model.values[subject.outputs[0]]);
  shape kernel = subject.as<ops::max_pool>().kernel_shape;
  if (const shape w = subject.has_input(1) ? extents_of(model.values[subject.inputs[1]]) : shape{}; w.size() > 2) {
    kernel.assign(w.begin() + 1, w.end() - 1);
  }
  const std::size_t rank = kernel.size();
  if (rank == 0 || x.size() != rank + 2 || y.size() != rank + 2 || !is_static(kernel)) return std::nullopt;

  const auto given = subject.as<window_attributes>();
  const shape strides = window_attributes::checked("strides", given.strides, rank, 1);
  const shape dilations = window_attributes::checked("dilations", given.dilations, rank, 1);
  const shape pads = window_attributes::checked("pads", given.pads, 2 * rank, 0);
  sliding_axes axes;
  for (std::size_t i = 0; i < rank; ++i) {
    sliding_axis& axis = axes.emplace_back(sliding_axis{x[i + 1], y[i + 1], kernel[i], strides[i], dilations[i]});
    if (!given.pads_to_same()) {
      axis.before = pads[i];
      axis.after = pads[rank + i];
      continue;
    }
    if (!axis.is_known()) return std::nullopt;
    const std::int64_t total = std::max<std::int64_t>(-axis.slack(), 0);
    axis.before = given.auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
    axis.after = total - axis.before;
  }
  return axes;
}

REQUANT_LAZY shape each_axis(const sliding_axes& axes, std::int64_t sliding_axis::* member) {
  shape numbers;
  for (const sliding_axis& axis : axes) {
    numbers.push_back(axis.*member);
  }
  return numbers;
}

REQUANT_API void set_sliding_axes(attribute_map& attributes, const sliding_axes& axes) {
  shape pads = each_axis(axes, &sliding_axis::before);
  for (const sliding_axis& axis : axes) {
    pads.push_back(axis.after);
  }
  attributes["strides"] = each_axis(axes, &sliding_axis::stride);
  attributes["pads"] = pads;
  attributes.erase("auto_pad");
}

REQUANT_API bool rounds_outputs_up(const node& pool) { return pool.as<ops::max_pool>().ceil_mode; }

REQUANT_API bool counts_padding(const node& pool) { return pool.as<ops::average_pool>().count_include_pad; }

REQUANT_API bool window_to_image(node& root, graph_editor& edit) {
  const bool is_global = root.is<ops::global_average_pool, ops::global_max_pool>();
  const bool is_conv = root.is<ops::conv>() && has_plain_weights(root, edit);
  if (!is_global && !is_conv && !root.is<ops::average_pool, ops::max_pool>()) return false;
  if (edit.rank(root.inputs[0]) != 3 || root.has_output(1)) return false;

  for (const char* name : {"kernel_shape", "strides", "dilations"}) {
    const shape given = attribute_or(root.attributes, name, shape{});
    if (given.size() == 1) root.attributes[name] = shape{1, given[0]};
  }
  if (const shape pads = root.as<window_attributes>().pads; pads.size() == 2) {
    root.attributes["pads"] = shape{0, pads[0], 0, pads[1]};
  }
  if (is_conv) {
    shape extents = edit.constant(root.inputs[1])->extents();
    extents.insert(extents.begin() + 1, 1);
    set_weights(root, edit, reshaped(*edit.constant(root.inputs[1]), extents));
  }
  const value_id height = add_integers(edit, root, {1});
  edit.set_input(root, 0, add_mover(edit, ops::unsqueeze::name, {root.inputs[0], height}, {}, ":row"));
  follow_with(edit, root, ops::squeeze::name, {height});
  return true;
}

REQUANT_API bool drop_idle_strides(node& root, graph_editor& edit) {
  std::optional<sliding_axes> axes = sliding_axes_of(root, edit.model());
  if (!axes || rounds_outputs_up(root) || root.has_output(1) || std::ranges::none_of(*axes, has_idle_stride))
    return false;
  std::vector<sliced_axis> cuts;
  for (std::size_t i = 0; i < axes->size(); ++i) {
    sliding_axis& axis = (*axes)[i];
    if (!has_idle_stride(axis)) continue;
    axis.stride = 1;
    axis.after -= std::min(axis.after, axis.slack());
    if (axis.slack() >= axis.input) return false;  // the window holds nothing but padding
    if (axis.slack() > 0) cuts.push_back({i + 1, 0, axis.input - axis.slack()});
  }
  set_sliding_axes(root.attributes, *axes);
  if (!cuts.empty()) {
    edit.set_input(root, 0,
                   add_mover(edit, ops::slice::name, slice_operands(edit, root, root.inputs[0], cuts), {}, ":reached"));
  }
  return true;
}

REQUANT_API bool split_padding(node& root, graph_editor& edit) {
  std::optional<sliding_axes> axes = sliding_axes_of(root, edit.model());
  if (!axes || root.has_output(1) || std::ranges::none_of(*axes, &sliding_axis::is_padded)) return false;
  if (root.is<ops::average_pool>() && !counts_padding(root)) return false;
  // `ceil_mode` drops a window that starts in the padding, but would keep it once that is part of the input.
  const auto gains_window = [](const sliding_axis& axis) { return !axis.is_known() || axis.slack() > 0; };
  if (rounds_outputs_up(root) && std::ranges::any_of(*axes, gains_window)) return false;

  const value& x = edit[root.inputs[0]];
  if (root.is<ops::max_pool>() && !x.quantized && !is_floating(x.type)) return false;
  const std::size_t rank = axes->size() + 2;
  shape amounts(2 * rank);
  for (std::size_t i = 0; i < axes->size(); ++i) {
    amounts[i + 1] = std::exchange((*axes)[i].before, 0);
    amounts[rank + i + 1] = std::exchange((*axes)[i].after, 0);
  }
  std::vector operands{root.inputs[0], add_integers(edit, root, amounts)};
  if (root.is<ops::max_pool>()) {
    const tensor lowest =
        x.quantized ? scalar_tensor(x.quantized->codes.min) : scalar_tensor(-std::numeric_limits<float>::infinity());
    operands.push_back(edit.add_constant(root.name + ":lowest", converted(lowest, x.type), x.quantized));
  }
  set_sliding_axes(root.attributes, *axes);
  edit.set_input(root, 0, add_mover(edit, ops::pad::name, std::move(operands), {}, ":padded"));
  return true;
}

/// Whether a mean changes the scale, where the arithmetic's own cannot.
REQUANT_LAZY bool mean_rescales_unduly(const node& subject, const graph& model) {
  if (!subject.is<ops::average_pool, ops::global_average_pool>()) return false;
  const std::optional<quantization>& x = model.values[subject.inputs[0]].quantized;
  const std::optional<quantization>& y = model.values[subject.outputs[0]].quantized;
  const mean_extent extent = subject.is<ops::average_pool>() ? mean_extent::window : mean_extent::whole;
  return x && y && x->maps != y->maps && mean_keeps_scale(model.arithmetic, extent);
}

REQUANT_API bool pool_to_mean(node& root, graph_editor& edit) {
  if (!mean_rescales_unduly(root, edit.model()) || mean_keeps_scale(edit.model().arithmetic, mean_extent::whole))
    return false;
  const std::optional<sliding_axes> axes = sliding_axes_of(root, edit.model());
  if (!axes || !std::ranges::all_of(*axes, &sliding_axis::covers_input)) return false;
  edit.replace(root, ops::global_average_pool::name, {root.inputs[0]});
  return true;
}

REQUANT_API bool split_rescaling_mean(node& root, graph_editor& edit) {
  if (!mean_rescales_unduly(root, edit.model())) return false;
  value& mean = edit[follow_with(edit, root, ops::requantize::name)];
  mean.quantized = edit[root.inputs[0]].quantized;
  mean.type = edit[root.inputs[0]].type;
  return true;
}

}  // namespace requant::detail
