// Folding into convolutions and matrix products what surrounds them: batch norms, biases, scales and padding.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/passes/transposes.hpp>

namespace requant::detail {

/// MatMul with a constant matrix on the right becomes Linear, whose weights have the output channel first.
inline bool matmul_to_linear(node& root, pattern_rewriter& edit) {
  if (!root.is<ops::matmul>() || !has_form(root, 2)) return false;
  const tensor* matrix = edit.constant(root.inputs[1]);
  if (matrix == nullptr || matrix->rank() != 2 || matrix->type() != dtype::float32) return false;
  tensor weights = attribute_or(root.attributes, "transpose_b", false) ? *matrix : transposed(*matrix, {1, 0});
  const float alpha = attribute_or(root.attributes, "alpha", 1.0F);
  for (float& weight : weights.values<float>()) {
    weight *= alpha;
  }
  edit.replace(root, ops::linear::name,
               {root.inputs[0], edit.add_constant(edit[root.inputs[1]].name, std::move(weights))});
  return true;
}

/// A convolution of any kind, or a Linear, with constant float parameters, opened for editing.
struct weighted_layer {
  tensor weights;  ///< [outputs, taps..., inputs of one group]
  std::vector<float> bias;
  std::size_t groups = 1;

  static bool matches(const node& subject, const pattern_rewriter& edit) {
    constexpr auto ops = std::to_array<std::string_view>(
        {ops::conv::name, ops::conv_transpose::name, ops::linear::name, ops::buffer_temp_conv::name});
    if (std::ranges::find(ops, subject.op) == ops.end()) return false;
    const tensor* weights = subject.has_input(1) ? edit.constant(subject.inputs[1]) : nullptr;
    if (weights == nullptr || weights->type() != dtype::float32 || weights->rank() < 2 || weights->size() == 0)
      return false;
    const std::int64_t groups = attribute_or(subject.attributes, "group", std::int64_t{1});
    if (groups < 1 || weights->extents()[0] % groups != 0) return false;
    const tensor* bias = subject.has_input(2) ? edit.constant(subject.inputs[2]) : nullptr;
    return !subject.has_input(2) || (bias != nullptr && bias->extents() == shape{weights->extents()[0]});
  }

  weighted_layer(const node& subject, const rewriter& edit)
      : weights(*edit.constant(subject.inputs[1])),
        bias(subject.has_input(2) ? to_vector<float>(*edit.constant(subject.inputs[2]))
                                  : std::vector<float>(outputs())),
        groups(static_cast<std::size_t>(attribute_or(subject.attributes, "group", std::int64_t{1}))) {}

  std::size_t outputs() const { return static_cast<std::size_t>(weights.extents().front()); }

  /// Calls `action(weight, output channel, input channel)` for every weight.
  template <class Action>
  void for_each_weight(const Action& action) {
    const auto group_inputs = static_cast<std::size_t>(weights.extents().back());
    const std::size_t taps = weights.size() / outputs() / group_inputs;
    float* weight = weights.values<float>().data();
    for (std::size_t output = 0; output < outputs(); ++output) {
      const std::size_t first_input = output / (outputs() / groups) * group_inputs;
      for (std::size_t tap = 0; tap < taps; ++tap) {
        for (std::size_t input = first_input; input < first_input + group_inputs; ++input) {
          action(*weight++, output, input);
        }
      }
    }
  }

  /// Gives the node constants of its own, since others may share the old ones.
  void store(node& subject, rewriter& edit) && {
    edit.set_input(subject, 1, edit.add_constant(edit[subject.inputs[1]].name, std::move(weights)));
    edit.set_input(subject, 2, edit.add_constant(subject.name + ":bias", vector_tensor(bias)));
  }
};

/// y = factor[c] * x + offset[c], for each channel c.
struct channel_affine {
  value_id x = no_value;
  std::vector<float> factor;
  std::vector<float> offset;
};

/// Reads an Add, Sub, Mul or Div as a `channel_affine`, if one operand is a constant that varies only along the axis
/// `from_last` places before the last, and that does not raise the rank above `rank`.
inline std::optional<channel_affine> as_channel_affine(const node& subject, const pattern_rewriter& edit,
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

/// The rank of a weighted layer's input and output, or the least that it can be.
inline std::size_t layer_rank(const node& layer, const pattern_rewriter& edit) {
  const bool takes_any_rank = layer.is<ops::linear, ops::buffer_temp_conv>();
  return takes_any_rank ? edit.rank(layer.inputs[0]).value_or(1) : edit.constant(layer.inputs[1])->rank();
}

/// A scale or an offset of each output channel goes into the weights and the bias. Twice over, that folds a batch norm.
inline bool fold_output_affine(node& root, pattern_rewriter& edit) {
  for (const value_id id : root.inputs) {
    node* source = edit.producer(id);
    if (source == nullptr || edit.sole_user(id) == nullptr || !edit.is_float(id)) continue;
    if (!weighted_layer::matches(*source, edit) || is_clamped(*source)) continue;
    const auto channels = static_cast<std::size_t>(edit.constant(source->inputs[1])->extents().front());
    const auto map = as_channel_affine(root, edit, channels, layer_rank(*source, edit));
    if (!map) continue;

    weighted_layer layer(*source, edit);
    layer.for_each_weight([&](float& weight, std::size_t output, std::size_t) { weight *= map->factor[output]; });
    for (std::size_t c = 0; c < channels; ++c) {
      layer.bias[c] = layer.bias[c] * map->factor[c] + map->offset[c];
    }
    std::move(layer).store(*source, edit);
    for (const auto& [name, bound] : root.attributes) {
      source->attributes[name] = bound;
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

inline std::optional<layer_feed> find_feed(node& layer, const pattern_rewriter& edit) {
  value_id id = layer.inputs[0];
  layer_feed feed{.reader = &layer, .order = shape(layer_rank(layer, edit))};
  std::iota(feed.order.begin(), feed.order.end(), 0);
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

inline bool is_padded(const node& layer) {
  const shape pads = attribute_or(layer.attributes, "pads", shape{});
  return layer.is<ops::conv_transpose, ops::buffer_temp_conv>() ||
         attribute_or<std::string>(layer.attributes, "auto_pad", "").starts_with("SAME") ||
         std::ranges::any_of(pads, [](std::int64_t pad) { return pad != 0; });
}

/// A scale of each input channel goes into the weights. So does an offset, unless padding would have to share it.
inline bool fold_input_affine(node& root, pattern_rewriter& edit) {
  const auto feed = weighted_layer::matches(root, edit) ? find_feed(root, edit) : std::nullopt;
  if (!feed || is_clamped(*feed->source)) return false;
  const std::int64_t channels =
      edit.constant(root.inputs[1])->extents().back() * attribute_or(root.attributes, "group", std::int64_t{1});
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

/// The amounts by which a Pad adds zeros along each of `rank` axes: all the begins, then all the ends.
inline std::optional<shape> zero_padding(const node& subject, const pattern_rewriter& edit, std::size_t rank) {
  if (!subject.is<ops::pad>() || attribute_or<std::string>(subject.attributes, "mode", "constant") != "constant")
    return std::nullopt;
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

/// Zeros added around the spatial axes become the convolution's own padding.
inline bool fuse_padding(node& root, pattern_rewriter& edit) {
  if (!root.is<ops::conv>() || !weighted_layer::matches(root, edit)) return false;
  const auto feed = find_feed(root, edit);
  const auto amounts = feed ? zero_padding(*feed->source, edit, feed->order.size()) : std::nullopt;
  if (!amounts || attribute_or<std::string>(root.attributes, "auto_pad", "").starts_with("SAME")) return false;
  const std::size_t rank = feed->order.size();
  const std::size_t spatial = rank - 2;
  shape pads = attribute_or(root.attributes, "pads", shape{});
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
