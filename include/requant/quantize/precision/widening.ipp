// Trials, and the search for the sites to widen.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include <requant/core/some_names.hpp>
#include <requant/quantize/precision/default_widths.hpp>
#include <requant/quantize/precision/widening.hpp>

namespace requant::detail {

REQUANT_API trial trial::of(const calibration& calibrated, recipe choices, std::vector<rounding_site> widened) {
  graph model = calibrated.convert(choices);
  trial made{.choices = std::move(choices), .model = std::move(model), .widened = std::move(widened)};
  made.measure(calibrated);
  return made;
}

REQUANT_API void trial::measure(const calibration& calibrated) {
  const noise_meter noise = calibrated.output_noise(model, calibrated.checks());
  sqnr_db = noise.sqnr_db();
  contrast_db = noise.contrast().sqnr_db();
}

REQUANT_API double margin_db(const calibration& calibrated) {
  return carries_state(calibrated.fused(), calibrated.operators()) ? streaming_margin_db : 0;
}

REQUANT_API std::string some_sites(std::span<const rounding_site> sites) {
  std::vector<std::string> names;
  for (const rounding_site& site : sites) {
    names.push_back(site.is_weights() ? site.node + " (weights)" : site.node);
  }
  return some_names(names);
}

REQUANT_API std::vector<rounding_site> free_sites(std::span<const rounding_site> sites, const recipe& choices) {
  std::vector<rounding_site> free;
  std::ranges::copy_if(sites, std::back_inserter(free), [&](const rounding_site& site) {
    return site.is_weights() ? !choices.fixed_weight_bits.contains(site.node)
                             : !choices.fixed_value_bits.contains(site.value);
  });
  return free;
}

/// How many sites to widen first. Each step converts and runs the whole model, so a large one takes fewer steps: the
/// first takes 2 of up to a thousand sites, and an eighth of 64,000 or more.
REQUANT_LAZY std::size_t first_step_among(std::size_t sites) {
  const std::size_t parts = std::max<std::size_t>(512'000 / (sites + 1), 8);
  return std::max<std::size_t>(sites / parts, 2);
}

/// A recipe in which ever more of the `ranked` sites are wide.
struct widening {
  std::span<const rounding_site> ranked;
  recipe choices;
  std::vector<rounding_site> widened{};
  std::vector<bool> is_taken = std::vector<bool>(ranked.size());
  wide_operands operands{};
  double spent = 0;

  /// Widens the next worst sites until there are `count`, and tells whether it found any. Unless `at_any_cost`, they
  /// may add only a small share to the work.
  REQUANT_LAZY bool extend_to(std::size_t count, bool at_any_cost) {
    constexpr double affordable_share = 0.1;
    const std::size_t before = widened.size();
    for (std::size_t i = 0; i < ranked.size() && widened.size() < count; ++i) {
      const rounding_site& site = ranked[i];
      const bool is_costly = spent + site.cost > affordable_share || operands.would_both_be_wide(site);
      if (is_taken[i] || (is_costly && !at_any_cost)) continue;
      set_width(choices, site, site.widest_bits);
      operands.add(site);
      is_taken[i] = true;
      spent += site.cost;
      widened.push_back(site);
    }
    return widened.size() > before;
  }
};

REQUANT_API trial widen_worst_sites(const calibration& calibrated, std::span<const rounding_site> ranked, trial best) {
  constexpr double least_gain_db = 0.5;
  constexpr int most_failures = 2;
  const double margin = margin_db(calibrated);

  widening wider{ranked, best.choices};
  int failures = 0;
  while (best.sqnr_db - margin < good_sqnr_db) {
    const double judged_db = best.sqnr_db - margin;
    if (failures >= most_failures && judged_db >= poor_sqnr_db) break;
    const std::size_t count = std::max(2 * wider.widened.size(), first_step_among(ranked.size()));
    const bool at_any_cost = judged_db < poor_sqnr_db + 3;
    if (!wider.extend_to(count, at_any_cost)) break;

    trial next = trial::of(calibrated, wider.choices, wider.widened);
    failures = next.sqnr_db >= best.sqnr_db + least_gain_db ? 0 : failures + 1;
    if (failures == 0) best = std::move(next);
  }
  return best;
}

}  // namespace requant::detail
