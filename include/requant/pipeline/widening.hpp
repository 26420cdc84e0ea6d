// Giving 16 bits to the few values and weights that do most of the damage.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/pipeline/damage.hpp>
#include <requant/pipeline/default_widths.hpp>

namespace requant::detail {

/// A recipe, the model that it gives, and how well that model does.
struct trial {
  recipe choices;
  graph model;
  double sqnr_db = 0;
  std::vector<rounding_site> widened;

  static trial of(const calibration& calibrated, recipe choices, std::vector<rounding_site> widened = {}) {
    graph model = calibrated.convert(choices);
    const double sqnr_db = calibrated.output_noise(model, calibrated.checks()).sqnr_db();
    return {std::move(choices), std::move(model), sqnr_db, std::move(widened)};
  }
};

/// At this output SQNR nothing is widened; below the next, speed no longer matters and the result is called poor.
inline constexpr double good_sqnr_db = 27;
inline constexpr double poor_sqnr_db = 15;

/// Each check of a streaming model starts from the float model's state, and so misses the error that builds up in its
/// own. It has to do this much better.
inline constexpr double streaming_margin_db = 15;

inline double margin_db(const calibration& calibrated) {
  return carries_state(calibrated.fused()) ? streaming_margin_db : 0;
}

/// "'a', 'b', 'c' and 4 more"
inline std::string some_names(const std::vector<std::string>& names) {
  constexpr std::size_t most_shown = 8;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), most_shown); ++i) {
    list += text(i > 0 ? ", '" : "'", names[i], "'");
  }
  return names.size() > most_shown ? text(list, " and ", names.size() - most_shown, " more") : list;
}

inline std::string some_sites(std::span<const rounding_site> sites) {
  std::vector<std::string> names;
  for (const rounding_site& site : sites) {
    names.push_back(site.is_weights() ? site.node + " (weights)" : site.node);
  }
  return some_names(names);
}

/// The sites whose widths the user has not fixed.
inline std::vector<rounding_site> free_sites(std::span<const rounding_site> sites, const recipe& choices) {
  std::vector<rounding_site> free;
  std::ranges::copy_if(sites, std::back_inserter(free), [&](const rounding_site& site) {
    return site.is_weights() ? !choices.fixed_weight_bits.contains(site.node)
                             : !choices.fixed_value_bits.contains(site.value);
  });
  return free;
}

/// Also forgets what was tuned for the former width.
inline void set_width(recipe& choices, const rounding_site& site, int bits) {
  if (site.is_weights()) {
    choices.weight_bits[site.node] = bits;
    choices.tuned_layers.erase(site.node);
  } else {
    choices.value_bits[site.value] = bits;
    choices.tuned_ranges.erase(site.value);
  }
}

/// Whether widening `site` would give a layer two wide operands, whose sums take several times as long.
inline bool meets_wide_operand(const rounding_site& site, std::span<const rounding_site> widened) {
  return std::ranges::any_of(widened, [&](const rounding_site& other) {
    return site.is_weights() ? other.value == site.multiplies : other.multiplies == site.value;
  });
}

/// Widens the worst 2, 4, 8, ... sites, judging each step on the real integer model, and keeps a step that gains half a
/// decibel. While the result is better than poor, the widened sites may add only a small share to the work.
inline trial widen_worst_sites(const calibration& calibrated, std::span<const rounding_site> ranked, trial best) {
  constexpr double least_gain_db = 0.5;
  constexpr double affordable_share = 0.1;
  constexpr int most_failures = 2;

  const auto judged_db = [&best, margin = margin_db(calibrated)] { return best.sqnr_db - margin; };
  recipe choices = best.choices;
  std::vector<rounding_site> widened;
  std::vector<bool> is_taken(ranked.size());
  double spent = 0;
  for (int failures = 0; judged_db() < good_sqnr_db && (failures < most_failures || judged_db() < poor_sqnr_db);) {
    const std::size_t before = widened.size();
    for (std::size_t i = 0; i < ranked.size() && widened.size() < std::max<std::size_t>(2 * before, 2); ++i) {
      const rounding_site& site = ranked[i];
      const bool is_costly = spent + site.cost > affordable_share || meets_wide_operand(site, widened);
      if (is_taken[i] || (is_costly && judged_db() >= poor_sqnr_db + 3)) continue;
      set_width(choices, site, site.widest_bits);
      is_taken[i] = true;
      spent += site.cost;
      widened.push_back(site);
    }
    if (widened.size() == before) break;
    trial next = trial::of(calibrated, choices, widened);
    failures = next.sqnr_db >= best.sqnr_db + least_gain_db ? 0 : failures + 1;
    if (failures == 0) best = std::move(next);
  }
  return best;
}

}  // namespace requant::detail
