// Which sites repay more bits: narrow weights within a budget of bytes, and the rest within one of time.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/precision/widening.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant::detail {

inline bool has_narrow_weights(const recipe& choices) { return choices.weights.bits < 8; }
REQUANT_LAZY bool has_narrow_weights(const rounding_site& site) {
  return site.is_weights() && site.rounds_to.codes.bits() < 8;
}

/// A model with narrow weights is to stay within 0.7 of the bytes that it takes at 8 bits. Others have no limit.
class byte_budget {
 public:
  REQUANT_LAZY explicit byte_budget(const refinement_job& job) : calibrated_(job.calibrated) {
    if (!has_narrow_weights(job.choices)) return;
    recipe eight_bits = job.choices;
    eight_bits.weights.bits = 8;
    if (eight_bits.weights.scales == granularity::per_block) eight_bits.weights.scales = granularity::per_channel;
    const double narrow = bytes_of(job.choices);
    const double share = 0.695 * bytes_of(eight_bits);  // a rewrite may add a few constants
    // A model that starts out above that share may still have the longer biases and tables of a few 16-bit tensors.
    limit_ = share > narrow ? share : 1.01 * narrow;
  }

  /// What may still be added to the model that `choices` gives; negative if it is too large.
  REQUANT_LAZY double room_beside(const recipe& choices) const {
    return limit_ ? *limit_ - bytes_of(choices) : std::numeric_limits<double>::infinity();
  }

 private:
  REQUANT_LAZY double bytes_of(const recipe& choices) const {
    return static_cast<double>(weight_bytes(calibrated_.convert(choices)));
  }

  const calibration& calibrated_;
  std::optional<double> limit_;
};

/// The sites whose width the job may change.
REQUANT_LAZY std::vector<rounding_site> open_sites(std::span<const rounding_site> sites, const refinement_job& job) {
  const std::deque<node>& nodes = job.calibrated.fused().nodes;
  std::vector<rounding_site> open;
  std::ranges::copy_if(free_sites(sites, job.choices), std::back_inserter(open), [&](const rounding_site& site) {
    const auto found = std::ranges::find(nodes, site.node, &node::name);
    return job.covers(found == nodes.end() ? node{site.node, std::string(input_as_layer::name)} : *found);
  });
  return open;
}

/// The narrow weights to leave at 8 bits: those that remove most noise for each byte, while there is `room`.
REQUANT_LAZY std::vector<rounding_site> sites_to_spare(std::span<const rounding_site> sites, double room) {
  const auto extra_bytes = [](const rounding_site& site) {
    return static_cast<double>(site.elements) * (8 - site.rounds_to.codes.bits()) / 8;
  };
  std::vector<rounding_site> layers;  // a recurrent layer's two matrices share one width
  for (const rounding_site& site : sites) {
    if (!has_narrow_weights(site)) continue;
    const auto same = std::ranges::find(layers, site.node, &rounding_site::node);
    if (same == layers.end()) {
      layers.push_back(site);
    } else {
      same->elements += site.elements;
      same->output_noise += site.output_noise;
    }
  }
  sort_stably(layers, std::greater{}, [&](const rounding_site& site) { return site.output_noise / extra_bytes(site); });
  std::vector<rounding_site> chosen;
  for (const rounding_site& site : layers) {
    if (extra_bytes(site) > room) continue;
    room -= extra_bytes(site);
    chosen.push_back(site);
  }
  return chosen;
}

/// The other sites to widen: those that remove most noise for the time they cost, up to `share` of the model's work.
REQUANT_LAZY std::vector<rounding_site> sites_to_widen(std::span<const rounding_site> sites, double share) {
  constexpr double least_cost = 0.002;  // even a tiny node has its overhead
  constexpr double least_noise_share = 0.005;
  std::vector<rounding_site> ranked;
  std::ranges::remove_copy_if(sites, std::back_inserter(ranked),
                              [](const rounding_site& site) { return has_narrow_weights(site); });
  const auto cost = [&](const rounding_site& site) { return site.cost + least_cost; };
  sort_stably(ranked, std::greater{}, [&](const rounding_site& site) { return site.output_noise / cost(site); });
  double all_noise = 0;
  std::ranges::for_each(ranked, [&](const rounding_site& site) { all_noise += site.output_noise; });

  std::vector<rounding_site> chosen;
  wide_operands operands;
  const bool may_be_slow = std::isinf(share);
  for (const rounding_site& site : ranked) {
    if (site.output_noise < least_noise_share * all_noise || cost(site) > share) continue;
    if (!may_be_slow && operands.would_both_be_wide(site)) continue;
    share -= cost(site);
    operands.add(site);
    chosen.push_back(site);
  }
  return chosen;
}

REQUANT_LAZY recipe with_wider(recipe choices, std::span<const rounding_site> sites) {
  for (const rounding_site& site : sites) {
    set_width(choices, site, has_narrow_weights(site) ? 8 : site.widest_bits);
  }
  return choices;
}

}  // namespace requant::detail
