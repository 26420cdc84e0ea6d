// The one search for a better model. It serves the default scheme, budgets and `best`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/quantize/precision/steps.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant::detail {

/// What a search may do, and how hard it tries.
struct search_terms {
  layer_filter layers{};
  double effort = 1;     ///< times the default's work
  double thrift = 1;     ///< what time is worth, against what it is to the default scheme
  double ample_db = 35;  ///< no time is spent on getting beyond this
  int most_bits = in_floats;
  double most_time = std::numeric_limits<double>::infinity();  ///< as a factor on the time at the start
  std::optional<std::size_t> most_bytes{};
  bool keeps_weights = false;  ///< only values may be widened
};

/// The share of the model's time that it would be worth to be rid of all noise. An error of one percent is worth a
/// tenth. Towards a wrecked model, the price rises beyond anything that more bits cost.
REQUANT_LAZY double worth_of_noise(double sqnr_db, const search_terms& terms) {
  const auto error_at = [](double figure) { return std::pow(10, -figure / 20); };
  const double error = error_at(std::min(sqnr_db, terms.ample_db));
  return (10 * error + 2 * std::pow(error / error_at(poor_db), 4)) / terms.thrift;
}

/// It holds the best trial so far, and takes another only if the judge confirms its gain.
class precision_search {
 public:
  /// Changes the job's recipe, or rescales its float model.
  using remedy = std::function<void(refinement_job&)>;

  REQUANT_API precision_search(calibration& calibrated, recipe start);

  const trial& best() const noexcept { return best_; }
  judge& measure() noexcept { return *judge_; }
  const time_model& times() const noexcept { return *times_; }

  /// Whether the best trial's weights were fitted to samples.
  bool is_tuned() const noexcept { return !best_.choices.tuned_layers.empty(); }

  /// What it has done that the user should know, in order.
  REQUANT_API std::vector<std::string> notes() const;

  /// Goes on from `choices`, whatever they give.
  REQUANT_API void adopt(recipe choices);

  /// Free remedies first, then width.
  REQUANT_API void improve(const search_terms& terms, bool may_tune = true);

  // The parts of that. Each tells whether it gained.
  REQUANT_API bool try_rescaling(const remedy& rescale, const search_terms& terms);
  REQUANT_API bool try_tuning(const search_terms& terms);
  REQUANT_API bool try_headroom(const search_terms& terms);
  REQUANT_API bool try_tying(const search_terms& terms);
  REQUANT_API bool mend_ranges(const search_terms& terms);
  REQUANT_API bool buy_width(const search_terms& terms);

  /// Whether the model would not be wrecked if all of it had 16 bits.
  REQUANT_API bool holds_in_16_bits();

  /// Gives 8 bits to the narrower weights that gain most for each byte, within `terms.most_bytes`.
  REQUANT_API bool spend_bytes(const search_terms& terms);

  /// Takes the fewest steps that meet the options' budget, or throws. Returns a note on it.
  REQUANT_API std::string meet_budget(data_source* data);

  /// The sites of the best trial that may change, ranked.
  REQUANT_API std::vector<rounding_site> ranked_sites(const search_terms& terms);

  REQUANT_API trial attempt(recipe choices) const;

  /// Makes `tried` the best if it gains.
  REQUANT_API bool keeps(trial tried);

  REQUANT_API recipe with_steps(recipe choices, std::span<const widening_step> steps) const;

  /// The verdict on `choices` with ranges that have not seen the judge's samples; none if those make no difference.
  REQUANT_API std::optional<verdict> on_unseen(const recipe& choices);

 private:
  static constexpr double least_gain_db = 0.1;
  static constexpr double mending_db = 6;  ///< the least gain for which anything is left unrounded

  static constexpr double sound_db = 30;             ///< what 16 bits everywhere should reach
  static constexpr double roomy_db = sound_db + 12;  ///< and with two bits to spare

  REQUANT_API trial at_full_width(const trial& made, const search_terms& terms);
  REQUANT_API recipe with_unrounded_front_end(recipe choices, const trial& probe, const search_terms& terms);
  REQUANT_API void follow_reference();
  REQUANT_API trial made_from(recipe choices) const;
  REQUANT_API std::vector<rounding_site> ranked_sites(const trial& made, const search_terms& terms, int too_many_bits);
  REQUANT_API recipe tuned(recipe choices, const search_terms& terms);
  REQUANT_API std::vector<rounding_site> free_sites(const trial& made, const search_terms& terms, int too_many_bits);
  REQUANT_API widening_steps unrounding_steps(const trial& made, std::span<const rounding_site> sites,
                                              const search_terms& terms) const;
  REQUANT_API widening_steps worth_taking(widening_steps steps, const trial& made, double explained, double time_left,
                                          const search_terms& terms) const;
  REQUANT_API widening_steps within_bytes(widening_steps steps, std::size_t most_bytes) const;
  REQUANT_API void note_steps(std::span<const widening_step> steps);

  /// The work that one remedy, or one survey, may take.
  REQUANT_API double allowance(const search_terms& terms) const;
  REQUANT_API double trial_work() const;
  REQUANT_API double cost_of(const trial& made) const;

  /// What one node may take in wide numbers, in any model and in a wrecked one.
  double light_wide_node() const noexcept { return std::max(times_->unit() / 64, 1e8); }
  double heavy_wide_node() const noexcept { return std::max(4 * times_->unit(), 1e8); }

  calibration& calibrated_;
  std::optional<judge> judge_;
  std::optional<time_model> times_;
  trial best_;
  double run_work_ = 0;
  double time_unit_ = 1;
  double plain_bytes_ = 0;
  std::vector<std::string> rescalings_;
  std::string tuning_;
  float range_factor_ = 1;
  std::vector<std::pair<std::string, int>> widened_;  ///< the sites' names, and their rungs
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/precision/search.ipp>
#include <requant/quantize/precision/search_budgets.ipp>
#include <requant/quantize/precision/search_ranges.ipp>
#include <requant/quantize/precision/search_remedies.ipp>
#endif
