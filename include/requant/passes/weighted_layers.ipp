// Reading the parameters of weighted layers, and folding into them.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/movement/axis_order.hpp>
#include <requant/ops/window_attributes.hpp>
#include <requant/passes/transposes.hpp>
#include <requant/passes/weighted_layers.hpp>

namespace requant::detail {

REQUANT_API bool matmul_to_linear(node& root, graph_editor& edit) {
  if (!root.is<ops::matmul>() || !has_form(root, 2)) return false;
  const tensor* matrix = edit.constant(root.inputs[1]);
  if (matrix == nullptr || matrix->rank() != 2 || matrix->type() != dtype::float32) return false;
  const auto product = root.as<ops::matmul>();
  tensor weights = product.transpose_b ? *matrix : transposed(*matrix, {1, 0});
  for (float& weight : weights.values<float>()) {
    weight *= product.alpha;
  }
  edit.replace(root, ops::linear::name,
               {root.inputs[0], edit.add_constant(edit[root.inputs[1]].name, std::move(weights))});
  return true;
}

REQUANT_API std::int64_t groups_of(const node& layer) { return layer.as<convolution_attributes>().group; }

REQUANT_API bool sums_input_channels(const node& layer) {
  return layer.is<ops::conv, ops::conv_transpose, ops::flipped_conv_transpose, ops::linear, ops::fully_connected,
                  ops::buffer_temp_conv>();
}

REQUANT_API bool weighted_layer::matches(const node& subject, const graph_editor& edit) {
  if (!edit.has(subject, trait::weighted)) return false;
  const tensor* weights = subject.has_input(1) ? edit.constant(subject.inputs[1]) : nullptr;
  if (weights == nullptr || weights->type() != dtype::float32 || weights->rank() < 2 || weights->size() == 0)
    return false;
  const std::int64_t groups = groups_of(subject);
  if (groups < 1 || weights->extents()[0] % groups != 0) return false;
  const tensor* bias = subject.has_input(2) ? edit.constant(subject.inputs[2]) : nullptr;
  return !subject.has_input(2) || (bias != nullptr && bias->extents() == shape{weights->extents()[0]});
}

REQUANT_API weighted_layer::weighted_layer(const node& subject, const rewriter& edit)
    : weights(*edit.constant(subject.inputs[1])),
      bias(subject.has_input(2) ? to_vector<float>(*edit.constant(subject.inputs[2])) : std::vector<float>(outputs())),
      groups(static_cast<std::size_t>(groups_of(subject))) {}

REQUANT_API void weighted_layer::store(node& subject, rewriter& edit) && {
  edit.set_input(subject, 1, edit.add_constant(edit[subject.inputs[1]].name, std::move(weights)));
  edit.set_input(subject, 2, edit.add_constant(subject.name + ":bias", vector_tensor(bias)));
}

/// y = factor[c] * x + offset[c], for each channel c.
struct channel_affine {
  value_id x = no_value;
  std::vector<float> factor;
  std::vector<float> offset;
};

/// Reads an Add, Sub, Mul or Div as a `channel_affine`, if one operand is a constant that varies only along the axis
/// `from_last` places before the last, and that does not raise the rank above `rank`.
REQUANT_LAZY std::optional<channel_affine> as_channel_affine(const node& subject, const graph_editor& edit,
                                                             std::size_t channels, std::size_t rank,
                                                             std::size_t from_last = 0) {
  const bool adds = subject.is<ops::add, ops::sub>();
  if ((!adds && !subject.is<ops::mul, ops::div>()) || !has_form(subject, 2)) return std::nullopt;
  const std::size_t side = edit.constant(subject.inputs[1]) != nullptr ? 1 : 0;
  const tensor* contents = edit.constant(subject.inputs[side]);
  if (contents == nullptr || contents->type() != dtype::float32 || contents->rank() > rank) return std::nullopt;
  const bool is_per_channel = contents->size() == channels && contents->rank() > from_last &&
                              std::cmp_equal(contents->extents()[contents->rank() - 1 - from_last], channels);
  if ((contents->size() != 1 && !is_per_channel) || (subject.is<ops::div>() && side == 0)) return std::nullopt;

  channel_affine map{subject.inputs[1 - side], std::vector<float>(channels, 1), std::vector<float>(channels)};
  for (std::size_t c = 0; c < channels; ++c) {
    const float number = contents->values<float>()[c % contents->size()];
    if (adds) map.offset[c] = subject.is<ops::sub>() && side == 1 ? -number : number;
    if (subject.is<ops::sub>() && side == 0) map.factor[c] = -1;
    if (!adds) map.factor[c] = subject.is<ops::div>() ? 1 / number : number;
    if (!std::isfinite(map.factor[c]) || !std::isfinite(map.offset[c])) return std::nullopt;
  }
  return map;
}

/// The rank of `id`, a weighted layer's input or output, or the least that it can be.
REQUANT_LAZY std::size_t layer_rank(const node& layer, value_id id, const graph_editor& edit) {
  const bool is_convolution = layer.is<ops::conv, ops::conv_transpose, ops::flipped_conv_transpose>();
  return is_convolution ? edit.constant(layer.inputs[1])->rank() : edit.rank(id).value_or(1);
}

REQUANT_API bool fold_output_affine(node& root, graph_editor& edit) {
  for (const value_id id : root.inputs) {
    node* source = edit.producer(id);
    if (source == nullptr || edit.sole_user(id) == nullptr || !edit.is_float(id)) continue;
    if (!weighted_layer::matches(*source, edit) || source->outputs.size() != 1 || is_clamped(*source)) continue;
    const auto channels = static_cast<std::size_t>(edit.constant(source->inputs[1])->extents().front());
    const auto map = as_channel_affine(root, edit, channels, layer_rank(*source, id, edit));
    if (!map) continue;

    weighted_layer layer(*source, edit);
    layer.for_each_weight([&](float& weight, std::size_t output, std::size_t) { weight *= map->factor[output]; });
    for (std::size_t c = 0; c < channels; ++c) {
      layer.bias[c] = layer.bias[c] * map->factor[c] + map->offset[c];
    }
    std::move(layer).store(*source, edit);
    if (is_clamped(root) && !takes_clamp(*source, edit.operators())) {
      edit.replace(root, ops::clip::name, {id}, to_attributes(root.as<layer_clamp>()));
      return true;
    }
    for (const auto& [name, bound] : root.attributes) {
      if (edit.operators().at(*source).has_attribute(name)) source->attributes[name] = bound;
    }
    edit.absorb(*source, root);
    return true;
  }
  return false;
}

/// What feeds a layer, seen through the Transpose that the importer may have put in front of it.
struct layer_feed {
  node* source = nullptr;
  node* reader = nullptr;  ///< the layer, or the Transpose
  shape order;             ///< the layer's axis i is axis order[i] of the source
};

REQUANT_LAZY std::optional<layer_feed> find_feed(node& layer, const graph_editor& edit) {
  value_id id = layer.inputs[0];
  layer_feed feed{.reader = &layer, .order = first_axes(layer_rank(layer, id, edit))};
  if (const auto order = transposed_by(edit, id);
      order && edit.sole_user(id) != nullptr && order->size() == feed.order.size()) {
    feed.reader = edit.producer(id);
    feed.order = *order;
    id = before_transpose(edit, id);
  }
  feed.source = edit.producer(id);
  if (feed.source == nullptr || feed.order.empty() || edit.sole_user(id) == nullptr || !edit.is_float(id))
    return std::nullopt;
  return feed;
}

REQUANT_LAZY bool is_padded(const node& layer) {
  const auto given = layer.as<window_attributes>();
  return layer.is<ops::conv_transpose, ops::flipped_conv_transpose, ops::buffer_temp_conv>() ||
         given.auto_pad.starts_with("SAME") ||
         std::ranges::any_of(given.pads, [](std::int64_t pad) { return pad != 0; });
}

REQUANT_API bool fold_input_affine(node& root, graph_editor& edit) {
  if (!sums_input_channels(root) || !weighted_layer::matches(root, edit)) return false;
  const auto feed = find_feed(root, edit);
  if (!feed || is_clamped(*feed->source)) return false;
  const std::int64_t channels = edit.constant(root.inputs[1])->extents().back() * groups_of(root);
  const std::size_t rank = feed->order.size();
  const std::size_t from_last = rank - 1 - static_cast<std::size_t>(feed->order.back());
  const auto map = as_channel_affine(*feed->source, edit, static_cast<std::size_t>(channels), rank, from_last);
  if (!map || edit.rank(map->x) != rank || edit.constant(map->x) != nullptr) return false;
  // The constant must not be what gives x its channels by broadcasting.
  if ((*edit[map->x].extents)[rank - 1 - from_last] != channels) return false;
  if (is_padded(root) && std::ranges::any_of(map->offset, [](float offset) { return offset != 0; })) return false;

  weighted_layer layer(root, edit);
  layer.for_each_weight([&](float& weight, std::size_t output, std::size_t input) {
    layer.bias[output] += weight * map->offset[input];
    weight *= map->factor[input];
  });
  std::move(layer).store(root, edit);
  edit.set_input(*feed->reader, 0, map->x);
  return true;
}

REQUANT_API std::optional<shape> zero_padding(const node& subject, const graph_editor& edit, std::size_t rank) {
  if (!subject.is<ops::pad>() || subject.as<ops::pad>().mode != "constant") return std::nullopt;
  const std::optional<shape> amounts = edit.integers(subject, 1);
  if (!amounts || (subject.has_input(2) && edit.scalar(subject.inputs[2]) != 0.0F)) return std::nullopt;
  if (!subject.has_input(3)) return amounts->size() == 2 * rank ? amounts : std::nullopt;
  const std::optional<shape> axes = edit.integers(subject, 3);
  if (!axes || amounts->size() != 2 * axes->size()) return std::nullopt;
  shape all(2 * rank);
  for (std::size_t i = 0; i < axes->size(); ++i) {
    all[resolve_axis((*axes)[i], rank)] = (*amounts)[i];
    all[resolve_axis((*axes)[i], rank) + rank] = (*amounts)[i + axes->size()];
  }
  return all;
}

REQUANT_API bool fuse_padding(node& root, graph_editor& edit) {
  if (!root.is<ops::conv>() || !weighted_layer::matches(root, edit)) return false;
  const auto feed = find_feed(root, edit);
  const auto amounts = feed ? zero_padding(*feed->source, edit, feed->order.size()) : std::nullopt;
  if (!amounts || root.as<window_attributes>().auto_pad.starts_with("SAME")) return false;
  const std::size_t rank = feed->order.size();
  const std::size_t spatial = rank - 2;
  shape pads = root.as<window_attributes>().pads;
  if (pads.empty()) pads.resize(2 * spatial);
  if (pads.size() != 2 * spatial) return false;
  for (std::size_t side = 0; side < 2; ++side) {
    for (std::size_t axis = 0; axis < rank; ++axis) {
      const std::int64_t amount = (*amounts)[side * rank + static_cast<std::size_t>(feed->order[axis])];
      const bool is_spatial = axis > 0 && axis <= spatial;
      if (amount < 0 || amount > max_elements || (amount > 0 && !is_spatial)) return false;
      if (is_spatial) pads[side * spatial + axis - 1] += amount;
    }
  }
  root.attributes["pads"] = pads;
  root.attributes.erase("auto_pad");
  if (feed->reader != &root) edit[root.inputs[0]].extents = shape(rank, dynamic_extent);
  edit.set_input(*feed->reader, 0, feed->source->inputs[0]);
  return true;
}

}  // namespace requant::detail
