// The passes and limits of Ethos-U.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/targets/common/views.hpp>
#include <requant/targets/common/windows.hpp>
#include <requant/targets/ethos_u/passes.hpp>
#include <requant/targets/ethos_u/target.hpp>

namespace requant {
namespace detail::ethos_u {

REQUANT_LAZY std::string object_to_tensors(const node& subject, const graph& model) {
  constexpr std::int64_t longest_axis = 65536;
  for (const value_id id : {subject.inputs[0], subject.outputs[0]}) {
    const shape extents = extents_of(model.values[id]);
    if (!model.values[id].quantized && !subject.is<ops::identity, ops::reshape, ops::slice>())
      return "it is not quantized";
    if (extents.size() > 4) return "it has more than four axes";
    if (std::ranges::any_of(extents, [](std::int64_t extent) { return extent > longest_axis; })) {
      return text("an axis is longer than ", +longest_axis);
    }
  }
  return "";
}

/// `most_padding` is that after an axis. One less may come before it.
REQUANT_LAZY std::string object_to_window(const node& subject, const graph& model, std::int64_t most_padding,
                                          std::int64_t most_dilation, std::int64_t longest_reach) {
  const std::optional<sliding_axes> axes = sliding_axes_of(subject, model);
  if (!axes || axes->size() != 2) return "it does not slide over two axes of known padding";
  for (const sliding_axis& axis : *axes) {
    if (axis.stride > longest_stride) return text("a stride is above ", longest_stride);
    if (axis.dilation > most_dilation) return text("a dilation is above ", most_dilation);
    if (axis.before >= most_padding || axis.after > most_padding) return "its padding is too wide";
    if (axis.reach() > longest_reach) return text("its window spans more than ", longest_reach);
    if (rounds_outputs_up(subject) && (!axis.is_known() || axis.slack() < 0)) return "its last window overhangs";
  }
  return "";
}

REQUANT_LAZY std::string object_to_conv(const node& subject, const graph& model) {
  const value& weights = model.values[subject.inputs[1]];
  if (!weights.constant || !weights.quantized) return "its weights are not constant codes";
  if (weights.quantized->block_size > 0) return "its weights have a scale for each block";
  const shape& w = weights.constant->extents();
  if (groups_of(subject) != 1 && (groups_of(subject) != w.front() || w.back() != 1)) {
    return "it has groups and is not depthwise";
  }
  return object_to_window(subject, model, 32, 2, 64);
}

REQUANT_LAZY std::string object_to_max_pool(const node& subject, const graph& model) {
  return subject.has_output(1) ? "it gives indices" : object_to_window(subject, model, 128, 1, 256);
}

REQUANT_LAZY std::string object_to_average_pool(const node& subject, const graph& model) {
  const bool is_padded =
      std::ranges::any_of(sliding_axes_of(subject, model).value_or(sliding_axes{}), &sliding_axis::is_padded);
  if (is_padded && counts_padding(subject)) return "it counts its padding";
  return object_to_window(subject, model, 4, 1, is_padded ? 8 : 256);
}

REQUANT_LAZY std::string object_to_mean(const node& subject, const graph& model) {
  constexpr std::int64_t most_pixels = 4096;
  const shape x = extents_of(model.values[subject.inputs[0]]);
  if (x.size() != 4) return "its input is not an image";
  if (subject.is<ops::reduce_mean>()) {
    const shared_tensor listed = subject.has_input(1) ? model.values[subject.inputs[1]].constant : nullptr;
    const shape axes = listed ? to_vector<std::int64_t>(*listed) : shape{};
    const auto is_spatial = [](std::int64_t axis) { return resolve_axis(axis, 4) == 1 || resolve_axis(axis, 4) == 2; };
    if (axes.empty() || !std::ranges::all_of(axes, is_spatial)) return "it reduces other axes than height and width";
  }
  return x[1] * x[2] > most_pixels ? text("it takes more than ", +most_pixels, " pixels") : "";
}

REQUANT_LAZY std::string object_to_broadcast(const node& subject, const graph& model) {
  const shape y = extents_of(model.values[subject.outputs[0]]);
  const auto fills_output = [&](value_id id) { return with_rank(extents_of(model.values[id]), y.size()) == y; };
  return std::ranges::any_of(subject.inputs, fills_output) ? "" : "both operands are broadcast";
}

REQUANT_LAZY std::string object_to_slice(const node& subject, const graph& model) {
  const auto axes = sliced_axes(subject, model);
  const auto is_dense = [](const sliced_axis& sliced) { return sliced.step == 1; };
  return axes && std::ranges::all_of(*axes, is_dense) ? "" : "its steps are not all 1, or its bounds are not constant";
}

inline std::string object_to_pad(const node& subject, const graph&) {
  return subject.as<ops::pad>().mode == "constant" ? "" : "it is not constant padding";
}

REQUANT_LAZY bool split_counted_padding(node& root, graph_editor& edit) {
  return root.is<ops::average_pool>() && split_padding(root, edit);
}

}  // namespace detail::ethos_u

REQUANT_API lowering_target ethos_u_target() {
  using namespace detail;
  using namespace detail::ethos_u;
  const auto all = operator_names<ops::add, ops::average_pool, ops::concat, ops::conv, ops::ethosu_identity,
                                  ops::ethosu_upscale_pool, ops::global_average_pool, ops::global_max_pool,
                                  ops::identity, ops::max, ops::max_pool, ops::min, ops::mul, ops::pad,
                                  ops::reduce_mean, ops::reshape, ops::slice, ops::sub>();
  return {.name = "ethos-u",
          .arithmetic = arithmetic_kind::ethos_u,
          .passes = {optimizing_pass(),
                     narrowing_pass(),
                     signing_pass(),
                     inexact({"function-to-identity", 0, functions_to_identities<>}),
                     pattern_pass("raise-transpose", 0, raise_transpose<>),
                     pattern_pass("pool-to-mean", 0, pool_to_mean),
                     inexact(pattern_pass("split-rescaling-mean", 0, split_rescaling_mean)),
                     pattern_pass("window-to-image", 0, window_to_image),
                     pattern_pass("drop-idle-strides", 0, drop_idle_strides),
                     pattern_pass("split-counted-padding", 0, split_counted_padding<>),
                     pattern_pass("fold-transpose-into-linear", 0, fold_transpose_into_linear<>),
                     pattern_pass("linear-to-conv", 0, linear_to_conv<>),
                     pattern_pass("split-to-slices", 0, split_to_slices<>),
                     pattern_pass("slice-steps-to-pool", 0, slice_steps_to_pool<>),
                     pattern_pass("squeeze-to-view", 0, squeeze_to_view),
                     pattern_pass("transpose-to-view", 0, transpose_to_view),
                     pattern_pass("merge-views", 1, merge_views),
                     pattern_pass("remove-idle-node", 1, remove_idle_node),
                     pattern_pass("table-to-identity", 0, table_to_identity<>),
                     pattern_pass("requantize-to-identity", 0, requantize_to_identity<>),
                     pattern_pass("idle-resize-to-identity", 0, idle_resize_to_identity<>),
                     pattern_pass("nearest-resize-to-pool", 0, nearest_resize_to_pool<>),
                     inexact(pattern_pass("bilinear-resize-to-pool", 0, bilinear_resize_to_pool<>)),
                     pattern_pass("add-identity-after-move", 0, add_identity_after_move<>)},
          .types = {dtype::int8, dtype::uint8},
          .operators = {{all, object_to_tensors<>},
                        {operator_names<ops::conv>(), object_to_conv<>},
                        {operator_names<ops::max_pool>(), object_to_max_pool<>},
                        {operator_names<ops::average_pool>(), object_to_average_pool<>},
                        {operator_names<ops::global_average_pool, ops::global_max_pool, ops::reduce_mean>(),
                         object_to_mean<>},
                        {operator_names<ops::add, ops::max, ops::min, ops::mul, ops::sub>(), object_to_broadcast<>},
                        {operator_names<ops::slice>(), object_to_slice<>},
                        {operator_names<ops::pad>(), object_to_pad},
                        never(operator_names<ops::resize>(), "it is not a resize of an image by 2 that a pool can do")},
          .activation_bits = 8,
          .weight_bits = 8};
}

}  // namespace requant
