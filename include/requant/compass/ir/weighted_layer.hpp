// The weights, biases and multipliers of a layer, between Compass's layout and that of Conv, ConvTranspose and Linear.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/compass/ir/output_stage.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quant/arithmetic.hpp>
#include <requant/quant/channel_multipliers.hpp>

namespace requant::detail::compass {

REQUANT_LAZY bool holds_all(code_range codes, std::span<const std::int64_t> numbers) {
  return std::ranges::all_of(numbers, [&](std::int64_t number) { return codes.contains(number); });
}

/// `KEY_scale` or `KEY_zp`: one number, or many in a constant.
REQUANT_LAZY std::vector<double> parameters_of(const layer& source, const std::string& key, double fallback) {
  if (source.has_constant(key)) return to_vector<double>(source.constant(key));
  const auto numbers = source.has(key) ? source.parsed(key, to_reals<>) : std::vector<double>{};
  return numbers.empty() ? std::vector{fallback} : numbers;
}

/// The zero points of the constant `key`, of which item i of a list of `count` takes number i % size.
REQUANT_LAZY shape zero_points_of(const layer& source, std::string_view key, std::size_t count) {
  const std::vector<double> numbers = parameters_of(source, text(key, "_zp"), 0);
  require(count % numbers.size() == 0, "'", key, "_zp' has ", numbers.size(), " numbers for ", count, " channels");
  shape zps(count);
  for (std::size_t i = 0; i < count; ++i) {
    zps[i] = round_half_even(numbers[i % numbers.size()]);
    require(qint<18>::codes.contains(zps[i]), "'", key, "_zp' cannot hold ", zps[i]);
  }
  return zps;
}

/// The constant `key` plus its zero points, which run along its last axis.
REQUANT_LAZY shape centred_constant(const layer& source, std::string_view key) {
  shape numbers = source.numbers(key);
  const shape zps = zero_points_of(source, key, numbers.size());
  require(holds_all(qint<48>::codes, numbers), "the constant '", key, "' needs more than 48 bits");
  std::ranges::transform(numbers, zps, numbers.begin(), std::plus{});
  return numbers;
}

/// The numbers that bit patterns of a small float stand for.
template <class Format>
void decode_patterns(std::span<float> patterns) {
  for (float& number : patterns) {
    number = static_cast<float>(
        Format::from_bits(static_cast<std::uint8_t>(static_cast<unsigned>(number) % (1U << Format::bits))));
  }
}

/// The weights of a float layer. Integers and small floats have a scale for the tensor, each row, or each block of a
/// row.
REQUANT_LAZY tensor real_weights(const layer& source) {
  tensor reals = converted(source.constant("weights"), dtype::float32);
  if (source.stored("weights").format.is_float()) return reals;
  const std::vector<double> scales = parameters_of(source, "weights_scale", 1);
  const std::vector<double> zps = parameters_of(source, "weights_zp", 0);
  const std::span weights = reals.values<float>();
  require(weights.size() % scales.size() == 0 && weights.size() % zps.size() == 0, "the scales do not fit the weights");
  require(std::ranges::all_of(scales, [](double scale) { return scale > 0; }), "'weights_scale' must be positive");
  const element_format& format = source.stored("weights").format;
  if (format == float8_weights || format == float4_weights) {
    require(std::ranges::count(zps, 0.0) == std::ssize(zps), "weights of ", format.name, " have no zero point");
    (format == float8_weights ? decode_patterns<float8_e4m3> : decode_patterns<float4_e2m1>)(weights);
  }
  for (std::size_t i = 0; i < weights.size(); ++i) {
    weights[i] = static_cast<float>((weights[i] + zps[i / (weights.size() / zps.size())]) /
                                    scales[i / (weights.size() / scales.size())]);
  }
  return reals;
}

/// The sum of each row of `weights` plus its zero point. A stored bias holds this times the input's zero point.
REQUANT_LAZY shape row_sums(const tensor& weights, const shape& zps) {
  const shape codes = to_vector<std::int64_t>(weights);
  const std::size_t length = codes.size() / zps.size();
  shape sums(zps.size());
  for (std::size_t row = 0; row < sums.size(); ++row) {
    const auto terms = std::span(codes).subspan(row * length, length);
    sums[row] = std::accumulate(terms.begin(), terms.end(), zps[row] * std::ssize(terms));
  }
  return sums;
}

/// A weighted layer as one node.
struct weighted_node {
  std::string_view op;
  attribute_map attributes;
  tensor (*arrange)(tensor stored, std::int64_t groups);  ///< the weights in the operator's layout
};

REQUANT_LAZY tensor arranged(const weighted_node& target, tensor stored) {
  return target.arrange(std::move(stored), from_attributes<convolution_attributes>(target.attributes).group);
}

REQUANT_LAZY value_id float_weighted(layer_import& in, const weighted_node& target, value_id x) {
  const value_id weights = in.named_constant("weights", arranged(target, real_weights(in.layer)));
  const tensor biases = converted(in.layer.constant("biases"), dtype::float32);
  const value_id bias = in.named_constant("biases", reshaped(biases, {static_cast<std::int64_t>(biases.size())}));
  if (!is_floating(in.settled(x).type)) x = in.cast(in.plain(x), dtype::float32);
  return activated(in, target.op, {x, weights, bias}, target.attributes);
}

/// A row of the stored weights serves the output channels that equal it modulo the count of rows.
REQUANT_LAZY quantization weight_quantization(const layer& source, const shape& zps, std::size_t channels) {
  const std::vector<double> scales = parameters_of(source, "weights_scale", 1);
  require(zps.size() % scales.size() == 0, "weights with a scale for each block are not supported");
  quantization result{.codes = source.stored("weights").format.codes()};
  for (std::size_t i = 0; i < channels; ++i) {
    const float scale = 1 / static_cast<float>(scales[i % scales.size()]);
    require(scale > 0 && std::isnormal(scale / source.bottom(0).scale), "'weights_scale' cannot hold ", 1 / scale);
    result.maps.push_back({scale, static_cast<std::int32_t>(-zps[i % zps.size()])});
  }
  return result;
}

REQUANT_LAZY value_id bias_constant(layer_import& in, const shape& biases, const quantization& weights) {
  require(holds_all(qint<48>::codes, biases),
          "the constant 'biases' and the input's zero point need more than 48 bits");
  quantization quantized{.codes = holds_all(qint<32>::codes, biases) ? qint<32>::codes : qint<48>::codes};
  for (const affine& map : weights.maps) {
    quantized.maps.push_back({in.layer.bottom(0).quantized().per_tensor().scale * map.scale});
  }
  return in.named_constant("biases", converted(vector_tensor(biases), quantized.storage()), quantized);
}

/// `x` holds the codes of the first bottom. Returns those of the top.
REQUANT_LAZY value_id exact_weighted(layer_import& in, const weighted_node& target, value_id x) {
  const layer& source = in.layer;
  const stored_constant& stored = source.stored("weights");
  require(!source.has_constant("scale1") && !source.flag("with_winograd", false) && stored.format.bits <= 16,
          "only plain weights of up to 16 bits are supported");
  const bool fills_storage = stored.format.bits % 8 == 0;
  require(fills_storage || holds_all(stored.format.codes(), source.numbers("weights")),
          "the constant 'weights' holds numbers that are not ", stored.format.name);
  tensor weights = arranged(target, *stored.contents);
  const auto channels = static_cast<std::size_t>(weights.extents().front());
  const shape zps =
      zero_points_of(source, "weights", stored.contents->rank() > 0 ? stored.contents->extents().front() : 1);
  const quantization quantized = weight_quantization(source, zps, channels);
  std::vector<multiplier> scales = stored_multipliers(source);
  require(scales.size() == 1 || scales.size() == channels, scales.size(), " multipliers do not fit ", channels,
          " channels");

  const shape stored_biases = centred_constant(source, "biases");
  require(stored_biases.size() == channels, stored_biases.size(), " biases do not fit ", channels, " channels");
  require(source.bottom(0).format.bits <= 16 && qint<17>::codes.contains(source.bottom(0).zp),
          "its input must be codes of up to 16 bits");
  const shape sums = row_sums(*stored.contents, zps);
  const bool shifts_early =
      source.has("remain_shift") && std::max(stored.format.bits, source.bottom(0).format.bits) > 8;
  shape inner(channels);  // what the node adds to the sums of centred codes
  shape outer(channels);  // what joins them after an early shift
  for (std::size_t i = 0; i < channels; ++i) {
    const std::int64_t folded = source.bottom(0).zp * sums[i % sums.size()];
    inner[i] = stored_biases[i] - folded;
    if (shifts_early) outer[i] = target.op == ops::conv_transpose::name ? inner[i] : stored_biases[i];
    inner[i] -= outer[i];
  }

  const std::vector operands{x, in.named_constant("weights", std::move(weights), quantized),
                             bias_constant(in, inner, quantized)};
  if (has_plain_stage(source) && !shifts_early)
    return with_plain_stage(in, target.op, operands, target.attributes, scales);

  attribute_map attributes = target.attributes;
  attributes["keep_sums"] = std::int64_t{1};
  value_id total = in.plain(in.labelled(in.main(target.op, operands, attributes), {{affine{}}, qint<48>::codes}));
  if (shifts_early) {
    const std::int64_t shift = take_early_shift(source, scales);
    for (std::int64_t& bias : outer) {
      bias = shift > 0 ? qint<32>::codes.clamp(bias >> shift) : bias;
    }
    total = in(ops::add::name, {shifted_early(in, total, shift), in.integers(outer)});
  }
  return with_any_stage(in, total, scales);
}

/// `x` is the first bottom, or a rearrangement of it.
REQUANT_LAZY value_id weighted(layer_import& in, const weighted_node& target, value_id x) {
  return in.is_exact() ? exact_weighted(in, target, x) : float_weighted(in, target, x);
}

// ---- Writing ----

/// `KEY_scale` and `KEY_zp`.
REQUANT_LAZY void set_scales(layer& target, const std::string& key, const std::vector<affine>& maps) {
  std::vector<float> scales;
  std::vector<std::int32_t> zps;
  for (const affine& map : maps) {
    scales.push_back(reciprocal_scale(map.scale));
    zps.push_back(-map.zero_point);
  }
  if (maps.size() == 1) {
    target.set(key + "_scale", scales.front());
    target.set(key + "_zp", zps.front());
  } else {
    target.set_constant(key + "_scale", vector_tensor(scales));
    target.set_constant(key + "_zp", vector_tensor(zps));
  }
}

REQUANT_LAZY void set_integer_biases(layer& target, const tensor& biases) {
  const bool are_narrow = holds_all(qint<32>::codes, biases.values<std::int64_t>());
  target.set_constant("biases", biases, format_of(are_narrow ? dtype::int32 : dtype::int64));
}

/// The elements of a constant input as real numbers.
REQUANT_LAZY tensor real_constant(const node_export& out, std::size_t index) {
  const auto& quantized = out.input(index).quantized;
  return quantized ? dequantize_tensor(out.constant(index), *quantized)
                   : converted(out.constant(index), dtype::float32);
}

/// Input 2, in steps of the sums, whose scales are `maps`.
REQUANT_LAZY shape bias_steps(const node_export& out, const std::vector<affine>& maps) {
  if (!out.source.has_input(2)) return shape(maps.size());
  const auto& quantized = out.input(2).quantized;
  for (std::size_t i = 0; i < maps.size(); ++i) {
    const affine map = quantized ? quantized->of_channel(i) : maps[i];
    require(!is_floating(out.input(2).type) && map.zero_point == 0 && std::abs(map.scale / maps[i].scale - 1) < 1e-6,
            "its bias is not at the scale of its sums");
  }
  return out.integers(2);
}

/// `stored` holds the codes of input 1 in Compass's layout.
REQUANT_LAZY void write_integer_parameters(const node_export& out, layer& target, const tensor& stored) {
  require(out.input(0).quantized && out.input(1).quantized && out.output().quantized, "its operands must be codes");
  const quantization& weights = *out.input(1).quantized;
  require(weights.is_per_tensor() || (weights.block_size == 0 && weights.axis == 0),
          "its weights must have one scale, or one for each output channel");
  const affine x = out.input(0).quantized->per_tensor();
  const auto channels = static_cast<std::size_t>(out.constant(1).extents().front());
  const auto rows = static_cast<std::size_t>(stored.extents().front());

  const arithmetic_rules rules = rules_of(arithmetic_kind::compass, out.input(0).quantized->codes.bits());
  std::vector<multiplier> scales;
  std::vector<affine> sum_maps;
  shape zps(rows);
  for (std::size_t i = 0; i < channels; ++i) {
    const affine& map = weights.of_channel(i);
    require(map.zero_point == weights.of_channel(i % rows).zero_point, "its groups must share their zero points");
    zps[i % rows] = -map.zero_point;
    scales.push_back(rules.from_scales(x.scale, map.scale, out.output().quantized->per_tensor().scale));
    sum_maps.push_back({x.scale * map.scale});
  }
  harmonise_channels(arithmetic_kind::compass, scales);
  if (auto stated = multipliers_stated_by(out.source, channels); !stated.empty()) scales = std::move(stated);

  shape biases = bias_steps(out, sum_maps);
  const shape sums = row_sums(stored, zps);
  for (std::size_t i = 0; i < channels; ++i) {
    biases[i] -= x.zero_point * sums[i % rows];
  }
  if (weights.is_per_tensor()) sum_maps.resize(1);
  target.set_constant("weights", stored, format_of(weights.codes));
  set_integer_biases(target, vector_tensor(biases));
  const std::span row_maps = std::span(weights.maps).first(std::min(rows, weights.maps.size()));
  set_scales(target, "weights", {row_maps.begin(), row_maps.end()});
  set_scales(target, "biases", sum_maps);
  set_multipliers(target, scales);
}

/// Gives `target` the weights, biases and output stage of the node. `arrange` puts weights in Compass's layout.
template <class Arrange>
void write_parameters(node_export& out, layer& target, const Arrange& arrange) {
  const std::int64_t channels = out.constant(1).extents().front();
  target.set("num_output", channels);
  write_clamp(out, target);
  if (out.is_exact()) return write_integer_parameters(out, target, arrange(out.constant(1)));
  target.set_constant("weights", arrange(real_constant(out, 1)));
  target.set_constant("biases", out.source.has_input(2) ? real_constant(out, 2) : tensor(dtype::float32, {channels}));
}

}  // namespace requant::detail::compass
