// Giving 16 bits to the few values and weights that do most of the damage.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include <requant/quantize/precision/survey.hpp>

namespace requant::detail {

/// A recipe, the model that it gives, and how well that model does.
struct trial {
  recipe choices;
  graph model;
  double sqnr_db = 0;
  double contrast_db = 0;  ///< the same without the offset that a row of scores shares
  std::vector<rounding_site> widened;

  REQUANT_API static trial of(const calibration& calibrated, recipe choices, std::vector<rounding_site> widened = {});

  REQUANT_API void measure(const calibration& calibrated);
};

/// At this output SQNR nothing is widened; below the next, speed no longer matters and the result is called poor.
inline constexpr double good_sqnr_db = 27;
inline constexpr double poor_sqnr_db = 15;

/// Each check of a streaming model starts from the float model's state, and so misses the error that builds up in its
/// own. It has to do this much better.
inline constexpr double streaming_margin_db = 15;

REQUANT_API double margin_db(const calibration& calibrated);

REQUANT_API std::string some_sites(std::span<const rounding_site> sites);

/// The sites whose widths the user has not fixed.
REQUANT_API std::vector<rounding_site> free_sites(std::span<const rounding_site> sites, const recipe& choices);

/// Also forgets what was tuned for the former width.
REQUANT_LAZY void set_width(recipe& choices, const rounding_site& site, int bits) {
  if (site.is_weights()) {
    choices.weight_bits[site.node] = bits;
    choices.tuned_layers.erase(site.node);
  } else {
    choices.value_bits[site.value] = bits;
    choices.tuned_ranges.erase(site.value);
  }
}

/// Which operands of layers have been widened. Sums of two wide operands take several times as long.
class wide_operands {
 public:
  /// `site` must outlive this.
  REQUANT_LAZY void add(const rounding_site& site) {
    if (site.is_weights()) {
      met_by_wide_weights_.insert(site.multiplies);
    } else {
      wide_values_.insert(site.value);
    }
  }

  REQUANT_LAZY bool would_both_be_wide(const rounding_site& site) const {
    return site.is_weights() ? wide_values_.contains(site.multiplies) : met_by_wide_weights_.contains(site.value);
  }

 private:
  std::unordered_set<std::string_view> wide_values_;
  std::unordered_set<std::string_view> met_by_wide_weights_;
};

/// Widens the worst 2, 4, 8, ... sites, judging each step on the real integer model, and keeps a step that gains half a
/// decibel. A poor result is worth any cost, and any number of steps that fail.
REQUANT_API trial widen_worst_sites(const calibration& calibrated, std::span<const rounding_site> ranked, trial best);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/precision/widening.ipp>
#endif
