// The integers of a weighted layer, for a format that stores multipliers and no scales.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <vector>

#include <requant/formats/common/export_context.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quant/elementwise_recipes.hpp>

namespace requant::detail {

/// They are those that the planner derives. Each list has an entry for each output channel.
struct integer_layer {
  tensor weights;  ///< int8, with no zero point
  std::vector<std::int64_t> bias{};
  std::vector<multiplier> scales{};
  std::vector<std::int64_t> reaches{};  ///< the largest magnitude that a sum can have

  REQUANT_LAZY static integer_layer of(const export_context& layer) {
    const quantization& x = quantization_of(layer.input(0));
    const quantization& w = quantization_of(layer.input(1));
    const auto stated = layer.as<stated_stage>();
    require(!stated.keep_sums && stated.multipliers.empty() && !stated.rounds, "it states its own rescaling");
    require(w.block_size == 0 && (w.is_per_tensor() || w.axis == 0), "its weights have a scale for each block");
    require(layer.constant(1).type() == dtype::int8, "its weights are ", layer.constant(1).type());

    integer_layer made{layer.constant(1)};
    const arithmetic_rules rules = rules_of(layer.model.arithmetic, x.codes.bits());
    const affine& y = quantization_of(layer.output()).per_tensor();
    const auto channels = static_cast<std::size_t>(made.weights.extents().front());
    const std::size_t terms = made.weights.size() / channels;
    const std::vector<double> offsets =
        layer.source.has_input(2) ? to_vector<double>(layer.constant(2)) : std::vector<double>{};
    for (std::size_t channel = 0; channel < channels; ++channel) {
      const affine& map = w.of_channel(channel);
      require(map.zero_point == 0, "its weights have a zero point");
      const double unit = double{x.per_tensor().scale} * map.scale;
      made.bias.push_back(offsets.empty() ? 0 : in_units(offsets[channel], layer.input(2), channel, unit));
      made.scales.push_back(rules.from_scales(x.per_tensor().scale, map.scale, y.scale));
      std::int64_t total = 0;
      for (const std::int8_t weight : made.weights.values<std::int8_t>().subspan(channel * terms, terms)) {
        total += std::abs(weight);
      }
      made.reaches.push_back(total * reach_of({x.per_tensor(), x.codes}) + std::abs(made.bias.back()));
    }
    return made;
  }

 private:
  /// A bias is nearly always counted in units of the sums already.
  REQUANT_LAZY static std::int64_t in_units(double stored, const value& bias, std::size_t channel, double unit) {
    const affine map = bias.quantized ? bias.quantized->of_channel(channel) : affine{};
    const double ratio = bias.quantized || is_floating(bias.type) ? map.scale / unit : 1;
    return round_half_even((stored - map.zero_point) * (std::abs(ratio - 1) < 1e-6 ? 1 : ratio));
  }
};

}  // namespace requant::detail
