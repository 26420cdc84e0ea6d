// Mixed precision: meeting a budget of accuracy or of bytes with as few wide layers as will do.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/analysis/summary.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/quantize/precision/default_widths.hpp>
#include <requant/quantize/precision/widening.hpp>

namespace requant::detail {

inline bool limits_accuracy(const quantize_budget& budget) noexcept { return budget.max_drop || budget.min_sqnr_db; }

REQUANT_LAZY bool fits_bytes(const quantize_budget& budget, const graph& model) {
  return !budget.max_bytes || weight_bytes(model) <= *budget.max_bytes;
}

REQUANT_LAZY void check_budget(const quantize_budget& budget, bool has_samples) {
  require(!budget.max_drop || (std::isfinite(*budget.max_drop) && *budget.max_drop >= 0),
          "the drop that a budget allows must be 0 or more");
  require(!budget.max_drop || budget.score, "a budget for the drop in a score needs that score");
  require(std::isfinite(budget.min_sqnr_db.value_or(0)), "the SQNR that a budget asks for must be a number");
  require(!budget.min_sqnr_db || budget.samples != nullptr || has_samples,
          "a budget for the SQNR needs samples, and not only their statistics");
}

/// `made` if it fits the budget's bytes. If not, the same with no weights widened, or else with the widest of 4, 3 and
/// 2 bits that fits.
REQUANT_LAZY trial narrowed_to_fit(const calibration& calibrated, trial made) {
  const quantize_budget& budget = calibrated.options().budget;
  if (fits_bytes(budget, made.model)) return made;
  std::size_t least_bytes = 0;
  for (const int bits : {made.choices.weights.bits, 4, 3, 2}) {
    recipe choices = made.choices;
    choices.weight_bits.clear();
    choices.weights.bits = std::min(bits, choices.weights.bits);
    std::erase_if(choices.tuned_layers, [&](const auto& tuned) {
      return choices.of_weights(tuned.first) != made.choices.of_weights(tuned.first);
    });
    least_bytes = weight_bytes(calibrated.convert(choices));
    if (least_bytes <= *budget.max_bytes) return trial::of(calibrated, std::move(choices));
  }
  fail("the budget of ", *budget.max_bytes, " bytes cannot be met: with 2-bit weights the model still takes ",
       least_bytes);
}

/// Runs an integer model on all the budget's samples.
class budget_judge {
 public:
  struct verdict {
    std::optional<double> drop;
    std::optional<double> sqnr_db;
    bool is_met = true;

    REQUANT_LAZY std::string figures() const {
      const std::string of_drop = drop ? text("a drop of ", static_cast<float>(std::round(1e4 * *drop) / 1e4)) : "";
      const std::string of_sqnr = sqnr_db ? text(std::floor(10 * *sqnr_db) / 10, " dB") : "";
      return text(of_drop, drop && sqnr_db ? " and " : "", of_sqnr);
    }
  };

  REQUANT_LAZY budget_judge(const calibration& calibrated, data_source* data)
      : calibrated_(calibrated),
        budget_(calibrated.options().budget),
        samples_(budget_.samples != nullptr ? budget_.samples : data),
        in_float_(calibrated.runner_of(calibrated.reference())),
        float_score_(budget_.max_drop ? budget_.score(calibrated.with_own_outputs(calibrated.reference())) : 0) {
    require(std::isfinite(float_score_), "the float model's score is ", float_score_, ", so no drop can be measured");
  }

  REQUANT_LAZY verdict operator()(const graph& model) {
    constexpr double slack = 1e-9;  // percentages that are equal on paper may differ in their last bits
    verdict found;
    if (budget_.max_drop) {
      found.drop = float_score_ - budget_.score(calibrated_.with_own_outputs(model));
      found.is_met = *found.drop <= *budget_.max_drop + slack;
    }
    if (budget_.min_sqnr_db) {
      found.sqnr_db = sqnr_db_of(model);
      found.is_met = found.is_met && *found.sqnr_db >= *budget_.min_sqnr_db;
    }
    return found;
  }

 private:
  REQUANT_LAZY double sqnr_db_of(const graph& model) {
    require(samples_->size() > 0, samples_->name(), ": there are no samples");
    runner in_integers = calibrated_.runner_of(model);
    in_float_.reset();
    noise_meter meter;
    for (std::size_t index = 0; index < samples_->size(); ++index) {
      const std::vector<tensor> inputs = checked_sample(*samples_, index, model);
      calibration::compare(in_float_.run(inputs), in_integers.run(inputs), meter);
      calibrated_.report("judging the budget", index + 1, samples_->size());
    }
    return meter.sqnr_db();
  }

  const calibration& calibrated_;
  const quantize_budget& budget_;
  data_source* samples_;
  runner in_float_;
  double float_score_;
};

/// One site going up one rung of the ladder 8 bits, as many as keep its sums fast, 16 bits.
struct widening_step {
  const rounding_site* site;
  int bits;
  double gain;   ///< the noise that it takes from the outputs, where each bit leaves a quarter
  double bytes;  ///< what it adds to the weights
};

using widening_steps = std::vector<widening_step>;

REQUANT_LAZY widening_steps steps_up_to(int most_bits, std::span<const rounding_site> sites) {
  widening_steps steps;
  for (const rounding_site& site : sites) {
    int bits = site.rounds_to.codes.bits();
    double noise = site.output_noise;
    for (const int wider : {8, site.widest_bits, wide_bits}) {
      if (wider <= bits || wider > most_bits) continue;
      const double left = noise * std::exp2(2 * (bits - wider));
      steps.push_back({&site, wider, noise - left, static_cast<double>(site.elements) * (wider - bits) / 8});
      bits = wider;
      noise = left;
    }
  }
  return steps;
}

/// What refinements fitted to a site's narrow codes does not suit its wide ones.
REQUANT_LAZY recipe with_steps(recipe choices, std::span<const widening_step> steps) {
  for (const widening_step& rise : steps) {
    const rounding_site& site = *rise.site;
    int& bits = site.is_weights() ? choices.weight_bits[site.node] : choices.value_bits[site.value];
    bits = std::max(bits, rise.bits);
    if (site.is_weights()) choices.tuned_layers.erase(site.node);
    choices.tuned_ranges.erase(site.value);
    choices.range_factors.erase(site.value);
  }
  return choices;
}

/// The steps that the budget's bytes can pay for, taken by their gain for each byte.
REQUANT_LAZY widening_steps affordable(widening_steps steps, const calibration& calibrated, const trial& start) {
  const quantize_budget& budget = calibrated.options().budget;
  if (!budget.max_bytes) return steps;
  sort_stably(steps, std::greater{}, [](const widening_step& rise) { return rise.gain / (rise.bytes + 1); });
  double spare = static_cast<double>(*budget.max_bytes) - static_cast<double>(weight_bytes(start.model));
  widening_steps paid;
  std::vector<const rounding_site*> unpaid;
  for (const widening_step& rise : steps) {
    if (rise.bytes > spare || std::ranges::count(unpaid, rise.site) > 0) {
      unpaid.push_back(rise.site);
      continue;
    }
    spare -= rise.bytes;
    paid.push_back(rise);
  }
  // Biases and tables grow with wide operands too, which only a conversion shows.
  while (!paid.empty() && !fits_bytes(budget, calibrated.convert(with_steps(start.choices, paid)))) {
    paid.pop_back();
  }
  return paid;
}

/// The fewest of `steps`, which come best first, that satisfy `is_enough`; or none if all of them do not. It doubles
/// their number, bisects, and then tries to do without each of the last few.
REQUANT_LAZY std::optional<widening_steps> fewest_steps(const widening_steps& steps,
                                                        const std::function<bool(const widening_steps&)>& is_enough) {
  constexpr std::size_t most_removals = 8;
  const auto first = [&](std::size_t count) {
    return widening_steps(steps.begin(), steps.begin() + static_cast<std::ptrdiff_t>(count));
  };
  std::size_t least = 0;  // fewer are known to fail
  std::size_t enough = 0;
  while (!is_enough(first(enough))) {
    if (enough == steps.size()) return std::nullopt;
    least = enough + 1;
    enough = std::min(std::max<std::size_t>(2 * enough, 1), steps.size());
  }
  while (least < enough) {
    const std::size_t middle = (least + enough) / 2;
    if (is_enough(first(middle))) {
      enough = middle;
    } else {
      least = middle + 1;
    }
  }
  widening_steps kept = first(enough);
  for (std::size_t back = 2; back <= std::min(enough, most_removals + 1); ++back) {
    widening_steps fewer = kept;
    std::erase_if(fewer, [&removed = steps[enough - back]](const widening_step& rise) {
      return rise.site == removed.site && rise.bits >= removed.bits;
    });
    if (fewer.size() < kept.size() && is_enough(fewer)) kept = std::move(fewer);
  }
  return kept;
}

/// Widens some of the `ranked` sites of `start`, which fits the budget's bytes. A budget of bytes alone is spent on
/// bringing weights up to 8 bits. `figures` tells what the result measured.
REQUANT_LAZY trial meet_budget(const calibration& calibrated, data_source* data, std::span<const rounding_site> ranked,
                               const trial& start, std::string& figures) {
  const quantize_budget& budget = calibrated.options().budget;
  widening_steps steps = steps_up_to(limits_accuracy(budget) ? wide_bits : 8, ranked);
  if (!limits_accuracy(budget))
    std::erase_if(steps, [](const widening_step& rise) { return !rise.site->is_weights(); });
  steps = affordable(std::move(steps), calibrated, start);
  sort_stably(steps, std::greater{}, &widening_step::gain);

  if (limits_accuracy(budget)) {
    budget_judge judge(calibrated, data);
    budget_judge::verdict latest;
    const auto fewest = fewest_steps(steps, [&](const widening_steps& taken) {
      latest = judge(calibrated.convert(with_steps(start.choices, taken)));
      if (latest.is_met) figures = latest.figures();
      return latest.is_met;
    });
    require(fewest.has_value(), "the budget cannot be met: with every layer as wide as ",
            budget.max_bytes ? "the bytes allow" : "it may be", ", the model has ", latest.figures());
    steps = *fewest;
  }

  std::vector<rounding_site> widened;
  for (const rounding_site& site : ranked) {
    if (std::ranges::count(steps, &site, &widening_step::site) > 0) widened.push_back(site);
  }
  trial result = trial::of(calibrated, with_steps(start.choices, steps), std::move(widened));
  if (budget.max_bytes)
    figures += text(figures.empty() ? "" : " and ", weight_bytes(result.model), " bytes of weights");
  return result;
}

}  // namespace requant::detail
