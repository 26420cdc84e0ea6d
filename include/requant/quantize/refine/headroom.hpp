// Headroom: one factor on the calibrated ranges, chosen on samples that those ranges have not seen.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <utility>

#include <requant/quantize/refine/rehearsal.hpp>

namespace requant::detail {

/// Whether the greatest magnitude came up in more than one sample, as that of pixels or of a saturated function does.
REQUANT_LAZY bool has_hard_bound(const value_statistics& seen) {
  const real_range extrema = seen.extrema();
  const std::span<const float> records = (extrema.max >= -extrema.min ? seen.highs : seen.negated_lows).numbers();
  return records.size() > 1 && records[0] - records[1] <= 1e-4F * records[0];
}

/// `choices` with `factor` on the range of each narrow value that a layer of `job` computes.
REQUANT_LAZY recipe with_range_factor(const refinement_job& job, recipe choices, float factor) {
  const graph& model = job.calibrated.fused();
  for (const node& current : model.nodes) {
    if (!current.has_output(0) || !job.covers(current)) continue;
    const std::string& name = model.values[current.outputs[0]].name;
    const auto seen = job.calibrated.statistics().find(name);
    if (seen == job.calibrated.statistics().end() || has_hard_bound(seen->second)) continue;
    if (choices.of_value(name).bits <= 8) choices.range_factors[name] = factor;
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

REQUANT_LAZY void estimate_headroom(refinement_job& job) {
  rehearsal stage(job);
  double best_db = stage.sqnr_db(job.choices);
  const float factor = climb_range_factor(stage.judges(), [&](float tried) {
    const double tried_db = stage.sqnr_db(with_range_factor(job, job.choices, tried));
    return tried_db > std::exchange(best_db, std::max(best_db, tried_db));
  });
  job.choices = with_range_factor(job, job.choices, factor);
  job.notes.push_back(text("scaled the ranges by ", factor));
}

}  // namespace requant::detail
