// Headroom: one factor on the calibrated ranges, chosen on samples that those ranges have not seen.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <utility>

#include <requant/quantize/calibrate/calibration.hpp>
#include <requant/quantize/layer_settings.hpp>

namespace requant::detail {

/// Whether the greatest magnitude came up in more than one sample, as that of pixels or of a saturated function does.
REQUANT_LAZY bool has_hard_bound(const value_statistics& seen) {
  const real_range extrema = seen.extrema();
  const std::span<const float> records = (extrema.max >= -extrema.min ? seen.highs : seen.negated_lows).numbers();
  return records.size() > 1 && records[0] - records[1] <= 1e-4F * records[0];
}

/// `choices` with `factor` on the range of each narrow value that one of `layers` computes.
REQUANT_LAZY recipe with_range_factor(const calibration& calibrated, const layer_filter& layers, recipe choices,
                                      float factor) {
  const graph& model = calibrated.fused();
  const auto scale_range = [&](const node& source, const std::string& name) {
    const auto seen = calibrated.statistics().find(name);
    if ((layers && !layers(source)) || seen == calibrated.statistics().end() || has_hard_bound(seen->second)) return;
    if (choices.of_value(name).bits <= 8) choices.range_factors[name] = factor;
  };
  for (const value_id id : model.inputs) {
    scale_range(node{model.values[id].name, std::string(input_as_layer::name)}, model.values[id].name);
  }
  for (const node& current : model.nodes) {
    if (current.has_output(0)) scale_range(current, model.values[current.outputs[0]].name);
  }
  return choices;
}

/// Climbs from 1 for as long as `is_better` finds a factor better than all before it. Clipping is rare and costly, so
/// it takes many judges to show that narrower ranges are safe.
REQUANT_LAZY float climb_range_factor(std::size_t judges, const std::function<bool(float)>& is_better) {
  constexpr std::size_t enough_to_narrow = 16;
  const auto climb = [&](std::span<const float> factors) {
    float reached = 1;
    for (const float factor : factors) {
      if (!is_better(factor)) break;
      reached = factor;
    }
    return reached;
  };
  const float wider = climb(std::array{1.15F, 1.3F, 1.5F, 2.0F});
  return wider > 1 || judges < enough_to_narrow ? wider : climb(std::array{0.85F, 0.7F, 0.6F, 0.5F, 0.4F});
}

}  // namespace requant::detail
