// The constant operands of a weighted layer, read from its node and checked.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/ops/linear/family.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/stated_multipliers.hpp>
#include <requant/quant/arithmetic.hpp>
#include <requant/quant/channel_multipliers.hpp>

namespace requant::detail {

REQUANT_LAZY dtype output_type(const stated_stage& stated, const operand& x) {
  require(x.quantized || !stated.keep_sums, "attribute 'keep_sums' needs a quantized input");
  return stated.keep_sums ? dtype::int64 : x.type;
}

/// What `dense::weight_blocks` refers to.
struct filter_blocks {
  std::size_t size = 0;
  shared_tensor codes{};
  code_range range{};
  std::vector<std::int32_t> zero_points{};
  std::vector<std::int32_t> factors{};

  REQUANT_LAZY dense::weight_blocks view() const {
    if (size == 0) return {};
    return {size, {codes->bytes().data(), codes->type()}, range, zero_points, factors};
  }
};

/// Weights [output channels, ...] and a bias that may be null. In an integer layer the lists have an entry for each
/// output channel; in a float one they are empty.
struct filter {
  shared_tensor weights;
  shared_tensor bias;
  std::vector<std::int32_t> zero_points{};
  std::vector<multiplier> scales{};
  filter_blocks blocks{};            ///< how the weights came about, while they are as they were read
  std::optional<rounding> rounds{};  ///< if not the arithmetic's
};

/// Checks input 2, if it is there, against the count of output channels.
REQUANT_LAZY void check_bias(const shape_context& context, std::int64_t channels) {
  if (!context.has_input(2)) return;
  require(context.input(2).extents == shape{channels}, "a bias of shape ", context.input(2).extents, " does not fit ",
          channels, " output channels");
}

REQUANT_LAZY dense::input_format activation_format(const operand& value) {
  require(value.quantized && size_of(value.type) <= 2, "expected codes of 8 or 16 bits but found ", value.type);
  const std::int32_t zero_point = value.map().zero_point;
  const code_range codes = value.quantized->codes;
  require(code_range::of_width(8 * static_cast<int>(size_of(value.type)), codes.is_signed()).contains(zero_point),
          "the zero point ", zero_point, " does not fit ", value.type);
  return {value.type,
          {std::min<std::int64_t>(codes.min, zero_point), std::max<std::int64_t>(codes.max, zero_point)},
          zero_point};
}

REQUANT_LAZY dense::output_format result_format(const operand& value, layer_clamp clamp, rounding rounds) {
  const std::int32_t zero_point = activation_format(value).zero_point;
  const std::int64_t highest = value.map().quantize(clamp.max, value.quantized->codes);
  const std::int64_t lowest = value.map().quantize(clamp.min, value.quantized->codes);
  return {size_of(value.type), {zero_point, {std::min(lowest, highest), highest}}, rounds};
}

/// The arithmetic of a layer whose first input is `x`.
REQUANT_LAZY arithmetic_rules layer_rules(const plan_context& context) {
  return rules_of(context.arithmetic(), context.input(0).quantized->codes.bits());
}

/// The elements of an input, as real numbers if they are codes.
REQUANT_LAZY shared_tensor constant_reals(plan_context& context, std::size_t index) {
  const tensor& stored = context.constant(index);
  const operand& given = context.input(index);
  if (given.quantized) return share(dequantize_tensor(stored, *given.quantized));
  return stored.type() == dtype::float32 && given.constant ? given.constant : share(converted(stored, dtype::float32));
}

REQUANT_LAZY filter read_float_filter(plan_context& context) {
  return {constant_reals(context, 1), context.has_input(2) ? constant_reals(context, 2) : nullptr};
}

/// Weights with a scale for each block become wider weights with one for each channel, which is stored in `maps`: each
/// block is multiplied by its scale in units of 1 / steps of its channel's largest. The quantizer's scales are exact
/// with 128 steps. Others get 1024, whose error is far below that of the weights.
REQUANT_LAZY tensor merge_block_scales(const shared_tensor& held, const quantization& blocks, std::vector<affine>& maps,
                                       filter_blocks& parts) {
  const tensor& codes = *held;
  const std::size_t channel_maps = blocks.maps.size() / maps.size();
  const auto largest_of = [&](std::size_t channel) {
    return std::ranges::max(std::span(blocks.maps).subspan(channel * channel_maps, channel_maps), {}, &affine::scale);
  };
  for (std::size_t channel = 0; channel < maps.size(); ++channel) {
    maps[channel] = {largest_of(channel).scale, 0};
  }
  const auto ratio = [&](std::size_t block) {
    return double{blocks.maps[block].scale} / maps[block / channel_maps].scale;
  };

  require(blocks.codes.bits() <= 8, "weights with a scale for each block have at most 8 bits");
  double steps = 128;
  for (std::size_t block = 0; block < blocks.maps.size(); ++block) {
    const double units = 128 * ratio(block);
    if (std::abs(units - static_cast<double>(round_half_even(units))) > 1e-4) steps = 1024;
  }

  tensor merged = converted(codes, dtype::int32);
  parts = {codes.rank() == 2 ? static_cast<std::size_t>(blocks.block_size) : 0, held, blocks.codes};
  std::size_t block = 0;
  for_each_run(blocks, codes.extents(), [&](const affine& map, std::size_t first, std::size_t count) {
    const auto factor = static_cast<std::int32_t>(round_half_even(steps * ratio(block++)));
    parts.factors.push_back(factor);
    parts.zero_points.push_back(map.zero_point);
    parts.range = {std::min<std::int64_t>(parts.range.min, map.zero_point),
                   std::max<std::int64_t>(parts.range.max, map.zero_point)};
    for (std::int32_t& weight : merged.values<std::int32_t>().subspan(first, count)) {
      weight = (weight - map.zero_point) * factor;
    }
  });
  for (affine& map : maps) {
    map.scale /= static_cast<float>(steps);
  }
  return merged;
}

/// Input 2 at the scale of the sums. Codes that are at that scale already, as they nearly always are, stay as they are.
REQUANT_LAZY tensor read_integer_bias(plan_context& context, const std::vector<affine>& weight_maps) {
  const tensor& stored = context.constant(2);
  const std::optional<quantization>& quantized = context.input(2).quantized;
  if (quantized) check_fits(*quantized, stored.extents());
  const std::vector<double> numbers = to_vector<double>(stored);
  std::vector<std::int64_t> sums;
  for (std::size_t channel = 0; channel < numbers.size(); ++channel) {
    const double sum_scale = double{context.input(0).map().scale} * weight_maps[channel].scale;
    const affine map = quantized ? quantized->of_channel(channel) : affine{};
    double ratio = quantized || is_floating(stored.type()) ? map.scale / sum_scale : 1;
    if (std::abs(ratio - 1) < 1e-6) ratio = 1;
    sums.push_back(round_half_even((numbers[channel] - map.zero_point) * ratio));
    require(qint<48>::codes.contains(sums.back()), "the bias of channel ", channel, " needs more than 48 bits");
  }
  return vector_tensor(sums);
}

REQUANT_LAZY filter read_integer_filter(plan_context& context) {
  const tensor& codes = context.constant(1);
  const operand& given = context.input(1);
  require(given.quantized && size_of(codes.type()) <= 2, "expected weights of 2 to 16 bits but found ", codes.type());
  const quantization& quantized = *given.quantized;
  check_fits(quantized, codes.extents());
  const auto storage = code_range::of_width(8 * static_cast<int>(size_of(codes.type())), quantized.codes.is_signed());
  for (const affine& map : quantized.maps) {
    require(storage.contains(map.zero_point), "the weights' zero point ", map.zero_point, " does not fit ",
            codes.type());
  }

  // Codes that lie packed in a file are unpacked into a copy, so that they do not stay in memory as bytes.
  filter result{.weights = given.constant && !codes.is_deferred() ? given.constant : share(codes), .bias = nullptr};
  std::vector<affine> maps(static_cast<std::size_t>(codes.extents().front()));
  if (quantized.block_size > 0 && quantized.maps.size() > 1) {
    result.weights = share(merge_block_scales(result.weights, quantized, maps, result.blocks));
  } else {
    require(quantized.is_per_tensor() || resolve_axis(quantized.axis, codes.rank()) == 0,
            "the weights' scales must lie along axis 0, not ", quantized.axis);
    for (std::size_t channel = 0; channel < maps.size(); ++channel) {
      maps[channel] = quantized.of_channel(channel);
    }
  }

  const arithmetic_rules rules = layer_rules(context);
  for (const affine& map : maps) {
    result.zero_points.push_back(map.zero_point);
    result.scales.push_back(rules.from_scales(context.input(0).map().scale, map.scale, context.output(0).map().scale));
  }
  harmonise_channels(context.arithmetic(), result.scales);
  if (context.has_input(2)) result.bias = share(read_integer_bias(context, maps));
  return result;
}

template <class Signature>
filter read_filter(Signature, plan_context& context, const stated_stage& stated = {}) {
  if (float_form<Signature>) return read_float_filter(context);
  filter result = read_integer_filter(context);
  if (!stated.multipliers.empty()) result.scales = stated.multipliers.spread(result.scales.size());
  if (stated.rounds) {
    require_one_of("rounding", *stated.rounds, {"ties_up", "twice"});
    result.rounds = *stated.rounds == "twice" ? rounding::twice : rounding::ties_up;
  }
  return result;
}

}  // namespace requant::detail
