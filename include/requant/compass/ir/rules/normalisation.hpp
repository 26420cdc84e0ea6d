// LayerNorm, GroupNorm and InstanceNorm. In integers, epsilon and the input's zero point play no part.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <requant/compass/ir/axis_set.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/compass/ir/weighted_layer.hpp>

namespace requant::detail::compass {

/// The axes of a LayerNorm.
REQUANT_LAZY axis_set normalised_axes(const layer& source) {
  return {source.bottom(0).extents, source.has("axis") ? source.integers("axis") : shape{-1}};
}

/// The channels of a GroupNorm or an InstanceNorm.
struct channel_groups {
  axis_set channels;
  std::int64_t count;

  REQUANT_LAZY explicit channel_groups(const layer& source)
      : channels(source.bottom(0).extents, {source.type == "GroupNorm" ? source.integer("axis") : -1}),
        count(source.type == "GroupNorm" ? source.integer("group") : channels.count()) {
    require(channels.axes.front() > 0, "the channels cannot be the first axis");
    require(count > 0 && channels.count() % count == 0, count, " groups do not divide ", channels.count(), " channels");
  }

  /// The input with its channels split into [groups, channels of a group], and the axes that one group spans.
  REQUANT_LAZY axis_set split() const {
    const std::int64_t axis = channels.axes.front();
    shape extents = channels.extents;
    extents[axis] /= count;
    extents.insert(extents.begin() + axis, count);
    shape spanned = first_axes(extents.size());
    std::erase_if(spanned, [&](std::int64_t other) { return other == 0 || other == axis; });
    return {extents, spanned};
  }
};

/// Runs `op` with the axes `weighted` moved to the end. Weights and biases are optional.
REQUANT_LAZY void normalise_last_axes(layer_import& in, std::string_view op, axis_set weighted,
                                      attribute_map attributes) {
  std::ranges::sort(weighted.axes);
  const shape order = weighted.last();
  const shape moved = permuted(weighted.extents, order);
  const shape channels(moved.end() - std::ssize(weighted.axes), moved.end());
  const auto parameter = [&](std::string_view key, float absent) {
    tensor given = scalar_tensor(absent);
    if (in.layer.has_constant(key))
      given = reshaped(key == "weights" ? real_weights(in.layer) : in.layer.constant(key), channels);
    return in.named_constant(key, broadcast_to(converted(given, dtype::float32), channels));
  };
  attributes["epsilon"] = in.layer.real("epsilon");
  const value_id x = in_order(in, in.cast(in.raw(0), dtype::float32), order);
  const auto results =
      in.several(op, {x, parameter("weights", 1), parameter("biases", 0)}, attributes, in.layer.tops.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    in.set_top(i, in_order(in, results[i], inverse_permutation(order)));
  }
}

REQUANT_LAZY void import_layer_norm(layer_import& in) {
  const axis_set axes = normalised_axes(in.layer);
  normalise_last_axes(in, ops::layer_normalization::name, axes, {{"axis", -std::ssize(axes.axes)}});
}

REQUANT_LAZY void import_group_norm(layer_import& in) {
  const channel_groups groups(in.layer);
  normalise_last_axes(in, ops::group_normalization::name, groups.channels, {{"num_groups", groups.count}});
}

// ---- In integers ----

/// 2^15 / sqrt(1 + j / 64) for j from 0 to 192.
REQUANT_LAZY shape inverse_root_table() {
  shape table(193);
  for (std::size_t j = 0; j < table.size(); ++j) {
    table[j] = std::min<std::int64_t>(round_half_even(32768 / std::sqrt(1 + static_cast<double>(j) / 64)), 32767);
  }
  return table;
}

/// About 2^31 / sqrt(v). v is brought into [2^29, 2^31) by an odd or even shift, and the table is interpolated there.
REQUANT_LAZY value_id fine_inverse_root(const layer_import& in, value_id v) {
  v = in(ops::min::name, {v, in.integer(INT32_MAX)});
  const value_id length = in(ops::max::name, {in(ops::bit_length::name, {v}), in.integer(1)});
  const value_id raised = shifted_up(in, v, in(ops::sub::name, {in.integer(31), length}));
  const value_id fraction = shifted_down(in, raised, in(ops::bitwise_and::name, {length, in.integer(1)}));
  const value_id index = in(ops::max::name, {plus(in, shifted_down(in, fraction, in.integer(23)), -64), in.integer(0)});
  const value_id past = in(ops::bitwise_and::name, {shifted_down(in, fraction, in.integer(8)), in.integer(32767)});
  const value_id entry = entries_at(in, inverse_root_table(), index);
  const value_id fall = in(ops::sub::name, {entry, entries_at(in, inverse_root_table(), plus(in, index, 1))});
  const value_id root = in(ops::sub::name, {times(in, entry, 1 << 16), times(in, in(ops::mul::name, {fall, past}), 2)});
  return shifted_down(in, root, shifted_down(in, plus(in, length, -1), in.integer(1)));
}

/// About 2^15 / sqrt(v).
REQUANT_LAZY value_id inverse_root(const layer_import& in, value_id v) {
  return shifted_down(in, plus(in, fine_inverse_root(in, v), 1 << 15), in.integer(16));
}

struct normalised_codes {
  value_id values;  ///< in the shape of the bottom
  value_id mean;
  value_id gain;
};

/// `group` gives a shape for the bottom, and the axes over which it is normalised.
REQUANT_LAZY normalised_codes normalise_codes(layer_import& in, const axis_set& group,
                                              std::string_view prefix = "norm_") {
  const layer& source = in.layer;
  require(group.count() > 0, "there is nothing to normalise");
  const value_id x = in.reshape(wide(in, 0), {in.integers(group.extents)});
  const value_id axes = in.integers(group.axes);
  const value_id mean = divided(in, in(ops::reduce_sum::name, {x, axes}), group.count());
  const value_id deviation = in(ops::sub::name, {x, mean});
  const value_id squares = in(ops::reduce_sum_square::name, {deviation, axes});
  const multiplier scale = stored_multiplier(source, prefix);
  value_id gain = no_value;
  value_id values = no_value;
  if (source.bottom(0).format.bits <= 8) {
    gain = inverse_root(in, shifted_down(in, squares, in.integer(integer_within(source, "var_shift_value", {0, 63}))));
    values = rescaled(in, in(ops::mul::name, {deviation, gain}), {scale.mantissa, 8 + scale.shift});
  } else {
    const value_id root = inverse_root(in, in(ops::div::name, {squares, in.integer(group.count())}));
    gain = clamped(in, rescaled(in, root, scale), quint<16>::codes);
    values = rescaled(in, in(ops::mul::name, {shifted_down(in, deviation, in.integer(1)), gain}), {1, 7});
  }
  values = clamped(in, values, source.top().format.codes());
  return {in.reshape(values, {in.integers(source.bottom(0).extents)}), mean, gain};
}

/// Weights and biases span the axes `weighted`, and the multipliers the last of those.
REQUANT_LAZY void weigh_normalised(layer_import& in, value_id values, const axis_set& weighted) {
  for (const auto& [key, op] : {std::pair{"weights", ops::mul::name}, std::pair{"biases", ops::add::name}}) {
    if (!in.layer.has_constant(key)) continue;
    values = in(op, {values, in.constant(tensor(weighted.own_extents(), centred_constant(in.layer, key)))});
  }
  const shape channels = axis_set(weighted.extents, {weighted.axes.back()}).own_extents();
  set_top_steps(in, 0, rescaled(in, values, stored_multipliers(in.layer), channels));
}

REQUANT_LAZY void exact_layer_norm(layer_import& in) {
  const axis_set axes = normalised_axes(in.layer);
  const normalised_codes result = normalise_codes(in, axes);
  weigh_normalised(in, result.values, axes);
  if (in.layer.tops.size() < 3) return;
  set_top_steps(in, 1, result.mean);
  set_top_steps(in, 2, result.gain);
}

REQUANT_LAZY void exact_group_norm(layer_import& in) {
  const channel_groups groups(in.layer);
  weigh_normalised(in, normalise_codes(in, groups.split()).values, groups.channels);
}

// ---- Writing ----

/// The deviations beyond which every channel's output saturates anyway, or which `count` elements cannot exceed.
REQUANT_LAZY double widest_deviation(const port& y, std::span<const float> weights, std::span<const float> biases,
                                     std::int64_t count) {
  const real_range held = span_of(y);
  double widest = 1;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] != 0)
      widest = std::max<double>(widest, std::max(held.max - biases[i], biases[i] - held.min) / std::abs(weights[i]));
  }
  return std::min(widest, std::sqrt(static_cast<double>(count)));
}

/// Sets the keys that lead to the normalised codes, and returns how many of those make one deviation.
REQUANT_LAZY double set_normalising_keys(layer& target, std::int64_t count, double wanted_steps) {
  target.set_constant("lut", vector_tensor(inverse_root_table()), format_of(dtype::int16));
  if (target.bottom(0).format.bits > 8 || target.type == "RMSNorm") {
    constexpr double most_steps = 1024;  // so that the gain of a quiet row still fits 16 bits
    const multiplier scale = compass_multiplier(std::min(wanted_steps, most_steps) / 128, 15);
    set_typed(target, "var_shift", 0, "uint8");
    set_multiplier(target, scale, "norm_");
    return 128 * scale.value();
  }
  const int variance_shift = round_up(std::max(ceiling_log2(count) - 4, 0), 2);
  const double unshifted = power_of_two(7 + variance_shift / 2) / std::sqrt(static_cast<double>(count));
  const multiplier scale = compass_multiplier(std::min(wanted_steps / unshifted, 1.0), 8);
  set_typed(target, "var_shift", variance_shift, "uint8");
  set_multiplier(target, scale, "norm_");
  return unshifted * scale.value();
}

/// 16-bit weights with one scale, for normalised codes of which `steps` make one deviation.
REQUANT_LAZY void set_integer_affine(layer& target, const tensor& weights, const tensor& biases, double steps) {
  const port& y = target.top();
  const float largest =
      std::abs(std::ranges::max(weights.values<float>(), {}, [](float weight) { return std::abs(weight); }));
  const quantization weight_codes{{affine{largest > 0 ? largest / 32767 : 1}}, qint<16>::codes};
  const quantization sum_codes{{affine{static_cast<float>(weight_codes.per_tensor().scale / steps)}}, qint<48>::codes};
  target.set_constant("weights", quantize_tensor(weights, weight_codes));
  set_integer_biases(target, quantize_tensor(biases, sum_codes));
  set_scales(target, "weights", weight_codes.maps);
  set_scales(target, "biases", sum_codes.maps);
  set_multiplier(target, multiplier::nearest(double{sum_codes.per_tensor().scale} * y.scale, 15));
}

/// The inverse root has 15 fraction bits, which leaves it few for a deviation of thousands of codes, and no one shift
/// suits both the rows with an outlier and those without. So words are normalised twice, first to about so many codes.
inline constexpr double rough_deviation = 256;

/// The weights and biases have the shape `channels`, and `count` elements are normalised together.
REQUANT_LAZY void add_normalisation(node_export& out, const char* type, const fields& attributes, const shape& channels,
                                    std::int64_t count) {
  require(!out.source.has_output(1) && !out.source.has_output(2), "its statistics are not supported");
  const auto parameter = [&](std::size_t index) {
    if (!out.source.has_input(index)) return tensor(dtype::float32, channels);
    return reshaped(broadcast_to(real_constant(out, index), with_rank(channels, out.top().rank())), channels);
  };
  const auto add = [&](const port& from, const port& to) -> layer& {
    layer& added = out.add(type, {from}, {to});
    added.entries = attributes.entries;
    added.set("epsilon", out.as<ops::layer_normalization>().epsilon);
    return added;
  };
  port x = out.bottom(0);
  if (!out.is_exact()) {
    layer& added = add(x, out.top());
    added.set_constant("weights", parameter(1));
    added.set_constant("biases", parameter(2));
    return;
  }

  if (x.codes.bits() > 12) {
    layer& rough = add(x, out.temporary(words(rough_deviation).with_extents(x.extents)));
    set_integer_affine(rough, broadcast_to(scalar_tensor(1.0F), channels), tensor(dtype::float32, channels),
                       set_normalising_keys(rough, count, rough_deviation));
    x = rough.top();
  }
  // Compass holds the normalised values to the type of the output, so that needs a sign.
  const port y =
      out.top().format.is_signed() ? out.top() : compute_as(out, 0, words_reaching(greatest_magnitude(out.top())));
  const tensor weights = parameter(1);
  const tensor biases = parameter(2);
  const double deviations = widest_deviation(y, weights.values<float>(), biases.values<float>(), count);
  layer& added = add(x, y);
  set_integer_affine(added, weights, biases,
                     set_normalising_keys(added, count, static_cast<double>(y.format.codes().max) / deviations));
  out.rounds_differently();
}

/// A layer that normalises over the axes from the node's `axis` on.
REQUANT_LAZY void write_last_axes_norm(node_export& out, const char* type) {
  const shape x = out.bottom(0).extents;
  const auto first = static_cast<std::ptrdiff_t>(resolve_axis(out.as<ops::layer_normalization>().axis, x.size()));
  const shape channels(x.begin() + first, x.end());
  const shape axes = first_axes(x.size());
  fields attributes;
  attributes.set("axis", shape(axes.begin() + first, axes.end()));
  add_normalisation(out, type, attributes, channels, static_cast<std::int64_t>(element_count(channels)));
}

REQUANT_LAZY void write_layer_norm(node_export& out) { write_last_axes_norm(out, "LayerNorm"); }

REQUANT_LAZY void write_group_norm(node_export& out) {
  const shape x = out.bottom(0).extents;
  const auto groups = out.as<ops::group_normalization>().num_groups;
  const auto count = static_cast<std::int64_t>(element_count(std::span(x).subspan(1))) / groups;
  const bool is_instance = groups == x.back() && x.size() > 2;
  fields attributes;
  if (!is_instance) {
    attributes.set("axis", x.size() - 1);
    attributes.set("group", groups);
  }
  add_normalisation(out, is_instance ? "InstanceNorm" : "GroupNorm", attributes, {x.back()}, count);
}

}  // namespace requant::detail::compass
