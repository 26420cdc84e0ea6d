// What weighted and elementwise layers do with their sums: a fused activation, then a multiplier.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/integer_steps.hpp>
#include <requant/compass/ir/node_export.hpp>
#include <requant/ops/stated_multipliers.hpp>

namespace requant::detail::compass {

/// The activations that can be fused.
inline constexpr auto rectifiers =
    std::to_array<std::string_view>({"NONE", "RELU", "RELU6", "CLIP", "LEAKYRELU", "PRELU"});

REQUANT_LAZY std::string fused_activation(const layer& source) {
  return source.choice("with_activation", {rectifiers.begin(), rectifiers.end()}, "NONE");
}

/// The `min` and `max` of an activation that is a clamp.
REQUANT_LAZY attribute_map clamp_of(const layer& source, std::string_view activation) {
  if (activation == "RELU") return {{"min", 0.0F}};
  if (activation == "RELU6") return {{"min", 0.0F}, {"max", 6.0F}};
  if (activation == "CLIP") return {{"min", source.real("clip_min")}, {"max", source.real("clip_max")}};
  return {};
}

/// y under one of the activations that can be fused.
REQUANT_LAZY value_id rectified(layer_import& in, std::string_view activation, value_id y) {
  if (activation == "NONE") return y;
  if (activation == "RELU") return in(ops::relu::name, {y});
  if (activation == "LEAKYRELU")
    return in(ops::leaky_relu::name, {y}, {{"alpha", in.layer.real("negative_slope_value")}});
  if (activation == "PRELU") return in(ops::prelu::name, {y, in.cast(in.stored("negative_slope"), in.settled(y).type)});
  return in(ops::clip::name, {y}, clamp_of(in.layer, activation));
}

/// Max and Min have no output stage of their own.
inline bool is_extremum(std::string_view op) { return op == ops::max::name || op == ops::min::name; }

/// Adds the main node of a float layer, and its activation.
REQUANT_LAZY value_id activated(layer_import& in, std::string_view op, std::vector<value_id> operands,
                                attribute_map attributes) {
  const std::string activation = fused_activation(in.layer);
  const attribute_map bounds = is_extremum(op) ? attribute_map{} : clamp_of(in.layer, activation);
  attributes.insert(bounds.begin(), bounds.end());
  const value_id y = in.main(op, std::move(operands), std::move(attributes));
  return bounds.empty() ? rectified(in, activation, y) : y;
}

// ---- Integer layers ----

/// Whether an operator's own output stage does all that the layer's does: one rounding, to at most 16 bits.
REQUANT_LAZY bool has_plain_stage(const layer& source) {
  const std::string activation = fused_activation(source);
  const bool only_clamps = activation == "NONE" || activation == "RELU" || activation == "RELU6";
  return only_clamps && source.top().format.bits <= 16 && source.top().codes.contains(-source.top().zp);
}

/// Adds the main node of a layer that `has_plain_stage`. RELU6 stores no 6: the output's range enforces it.
REQUANT_LAZY value_id with_plain_stage(layer_import& in, std::string_view op, std::vector<value_id> operands,
                                       attribute_map attributes, const std::vector<multiplier>& scales) {
  attributes.merge(to_attributes(stated_multipliers::of(scales)));
  if (fused_activation(in.layer) != "NONE") attributes["min"] = 0.0F;
  return in.labelled(in.main(op, std::move(operands), std::move(attributes)), in.layer.top().quantized());
}

/// Before its bounds apply, a fused CLIP rounds to this many bits below the output's last.
inline int clip_fraction_bits(const port& top) { return top.format.bits <= 8 ? 8 : 0; }

/// The part of `sums` below zero, times the slope of a LEAKYRELU or a PRELU.
REQUANT_LAZY value_id leaked(layer_import& in, std::string_view activation, value_id sums) {
  const layer& source = in.layer;
  const value_id slope = activation == "PRELU"
                             ? in.cast(in.stored("negative_slope"), dtype::int64)
                             : in.integer(integer_within(source, "negative_slope_value", qint<33>::codes));
  const std::int64_t shift = source.has("negative_slope_shift")
                                 ? integer_within(source, "negative_slope_shift", qint<7>::codes)
                                 : source.top().format.bits;
  return in(ops::rounding_shift::name,
            {in(ops::mul::name, {in(ops::min::name, {sums, in.integer(0)}), slope}), in.integer(shift)});
}

/// Any output stage, on int64 sums whose last axis is that of the multipliers. Returns the top's codes.
REQUANT_LAZY value_id with_any_stage(layer_import& in, std::string_view activation, value_id sums,
                                     std::vector<multiplier> scales) {
  const layer& source = in.layer;
  const port& top = source.top();
  const shape channels{std::ssize(scales)};
  const auto codes = [&](value_id steps) { return clamped(in, plus(in, steps, -top.zp), top.codes); };
  if (activation == "NONE") return codes(rescaled_for_top(in, sums, scales, channels));
  if (activation == "CLIP") {
    const int fraction_bits = clip_fraction_bits(top);
    std::ranges::for_each(scales, [&](multiplier& scale) { scale.shift -= fraction_bits; });
    const code_range bounds{round_half_even(source.parsed("clip_min", to_real<>)),
                            round_half_even(source.parsed("clip_max", to_real<>))};
    return codes(rescaled(in, clamped(in, rescaled(in, sums, scales, channels), bounds), {1, fraction_bits}));
  }
  value_id kept = in(ops::max::name, {sums, in.integer(0)});
  if (activation == "LEAKYRELU" || activation == "PRELU")
    kept = in(ops::add::name, {kept, leaked(in, activation, sums)});
  if (activation == "PRELU" && !top.format.is_signed()) kept = in(ops::max::name, {kept, in.integer(0)});
  return codes(rescaled_for_top(in, kept, scales, channels));
}

/// The stage that `with_activation` names.
REQUANT_LAZY value_id with_any_stage(layer_import& in, value_id sums, std::vector<multiplier> scales) {
  return with_any_stage(in, fused_activation(in.layer), sums, std::move(scales));
}

/// With `remain_shift`, sums of wide operands take all but that much of the shift before their multiplier. Returns how
/// much, and takes it off `scales`.
REQUANT_LAZY std::int64_t take_early_shift(const layer& source, std::vector<multiplier>& scales) {
  const auto remaining = static_cast<std::int32_t>(std::clamp<std::int64_t>(source.integer("remain_shift"), 0, 63));
  const std::int32_t whole = scales.front().shift;
  std::ranges::for_each(scales, [&](multiplier& scale) { scale.shift = std::min(whole, remaining); });
  return std::max(whole - remaining, 0);
}

REQUANT_LAZY value_id shifted_early(const layer_import& in, value_id sums, std::int64_t shift) {
  return clamped(in, in(ops::rounding_shift::name, {sums, in.integer(shift)}), qint<32>::codes);
}

// ---- Writing ----

inline void set_clip(layer& target, auto min, auto max) {
  target.set("with_activation", "CLIP");
  target.set("clip_min", min);
  target.set("clip_max", max);
}

/// Writes a node's `min` and `max` as the layer's activation.
REQUANT_LAZY void write_clamp(node_export& out, layer& target) {
  using limits = std::numeric_limits<float>;
  const auto clamp = out.as<layer_clamp>();
  const float min = std::max(clamp.min, limits::lowest());
  const float max = std::min(clamp.max, limits::max());
  target.set("with_activation", "NONE");
  if (!out.is_exact()) {
    if (min == 0 && (max == 6 || max == limits::max()))
      return target.set("with_activation", max == 6 ? "RELU6" : "RELU");
    if (min != limits::lowest() || max != limits::max()) set_clip(target, min, max);
    return;
  }

  const port top = out.top();
  const affine map = out.output().quantized ? out.output().quantized->per_tensor() : affine{};
  const code_range kept{min == limits::lowest() ? top.codes.min : map.quantize(min, top.codes),
                        max == limits::max() ? top.codes.max : map.quantize(max, top.codes)};
  // Compass takes a RELU's sums through float32, so a wide layer is better without one that its range implies.
  if (kept == top.codes && (min != 0 || top.format.bits > 8)) return;
  if (kept == code_range{-top.zp, top.codes.max}) return target.set("with_activation", "RELU");
  const std::int64_t unit = std::int64_t{1} << clip_fraction_bits(top);
  set_clip(target, (kept.min + top.zp) * unit, (kept.max + top.zp) * unit);
  if (unit > 1) out.rounds_differently();
}

/// The multipliers that the node states, if any.
REQUANT_LAZY std::vector<multiplier> multipliers_stated_by(const node& subject, std::size_t count) {
  const auto stated = subject.as<stated_multipliers>();
  return stated.empty() ? std::vector<multiplier>{} : stated.spread(count);
}

/// As attributes if they are all the same, and else as the constants `scale` and `shift`.
REQUANT_LAZY void set_multipliers(layer& target, const std::vector<multiplier>& scales) {
  if (std::ranges::count(scales, scales.front()) == std::ssize(scales)) return set_multiplier(target, scales.front());
  const auto stated = stated_multipliers::of(scales);
  require(std::ranges::max(stated.mantissas) <= 0xFFFF, "a multiplier has more than 16 bits");
  target.set_constant("scale", vector_tensor(stated.mantissas), format_of(dtype::uint16));
  target.set_constant("shift", vector_tensor(stated.shifts), format_of(dtype::int8));
}

}  // namespace requant::detail::compass
