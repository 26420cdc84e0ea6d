// The limits of accuracy and of bytes that a user may set.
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
#include <requant/evaluate/noise_meter.hpp>
#include <requant/quantize/calibrate/calibration.hpp>

namespace requant::detail {

inline bool limits_accuracy(const quantize_budget& budget) noexcept { return budget.max_drop || budget.min_sqnr_db; }

/// What counts against a budget of bytes.
REQUANT_LAZY std::size_t budgeted_bytes(const quantize_options& options, const graph& model) {
  return weight_bytes_in_file(model, options.target.least_stored_bits);
}

REQUANT_LAZY bool fits_bytes(const quantize_options& options, const graph& model) {
  return !options.budget.max_bytes || budgeted_bytes(options, model) <= *options.budget.max_bytes;
}

REQUANT_LAZY void check_budget(const quantize_budget& budget, bool has_samples) {
  require(!budget.max_drop || (std::isfinite(*budget.max_drop) && *budget.max_drop >= 0),
          "the drop that a budget allows must be 0 or more");
  require(!budget.max_drop || budget.score, "a budget for the drop in a score needs that score");
  require(std::isfinite(budget.min_sqnr_db.value_or(0)), "the SQNR that a budget asks for must be a number");
  require(!budget.min_sqnr_db || budget.samples != nullptr || has_samples,
          "a budget for the SQNR needs samples, and not only their statistics");
}

/// `choices` with no weights widened, or else with the widest of 4, 3 and 2 bits that fits the budget's bytes.
REQUANT_LAZY recipe narrowed_to_fit(const calibration& calibrated, const recipe& choices) {
  const std::size_t most_bytes = calibrated.options().budget.max_bytes.value();
  std::size_t least_bytes = 0;
  for (const int bits : {choices.weights.bits, 4, 3, 2}) {
    recipe narrow = choices;
    narrow.weight_bits.clear();
    narrow.weights.bits = std::min(bits, narrow.weights.bits);
    std::erase_if(narrow.tuned_layers,
                  [&](const auto& tuned) { return narrow.of_weights(tuned.first) != choices.of_weights(tuned.first); });
    least_bytes = budgeted_bytes(calibrated.options(), calibrated.convert(narrow));
    if (least_bytes <= most_bytes) return narrow;
  }
  const std::optional<int> stored_bits = calibrated.options().target.least_stored_bits;
  fail("the budget of ", most_bytes, " bytes cannot be met: ",
       stored_bits ? text("the file stores each weight in at least ", *stored_bits, " bits, so the model takes ")
                   : "with 2-bit weights the model still takes ",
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
  /// Of the worst output that is not silent.
  REQUANT_LAZY double sqnr_db_of(const graph& model) {
    require(samples_->size() > 0, samples_->name(), ": there are no samples");
    runner in_integers = calibrated_.runner_of(model);
    in_float_.reset();
    std::vector<noise_meter> meters(model.outputs.size());
    for (std::size_t index = 0; index < samples_->size(); ++index) {
      const std::vector<tensor> inputs = checked_sample(*samples_, index, model);
      const std::vector<tensor> expected = in_float_.run(inputs);
      const std::vector<tensor> actual = in_integers.run(inputs);
      for (std::size_t output = 0; output < meters.size(); ++output) {
        meters[output].add({&expected[output], 1}, {&actual[output], 1});
      }
      calibrated_.report("judging the budget", index + 1, samples_->size());
    }
    double worst = noise_meter{}.sqnr_db();
    for (const noise_meter& meter : meters) {
      if (meter.signal > 0) worst = std::min(worst, meter.sqnr_db());
    }
    return worst;
  }

  const calibration& calibrated_;
  const quantize_budget& budget_;
  data_source* samples_;
  runner in_float_;
  double float_score_;
};

}  // namespace requant::detail
