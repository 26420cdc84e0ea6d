#include "budget.hpp"
#include "labels.hpp"

#include <array>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include <requant/evaluate/evaluate.hpp>

#include "machine.hpp"

namespace cli {
namespace {

std::unique_ptr<requant::metric> metric_of(const arguments& given, bool has_labels) {
  if (given.budget.make_metric) return given.budget.make_metric();
  const std::string fallback = has_labels ? "top1" : "agreement";
  return as_usage("--metric",
                  [&] { return requant::make_metric(given.budget.metric.empty() ? fallback : given.budget.metric); });
}

/// Tells how far a pass over the samples has come.
class watched_samples final : public requant::data_source {
 public:
  watched_samples(requant::data_source& samples, const progress_function& progress)
      : samples_(samples), progress_(progress) {}

  std::string name() const override { return samples_.name(); }
  std::size_t size() const override { return samples_.size(); }

  std::vector<requant::tensor> sample(std::size_t index) override {
    if (progress_) progress_("scoring", index + 1, size());
    return samples_.sample(index);
  }

 private:
  requant::data_source& samples_;
  const progress_function& progress_;
};

}  // namespace

void check_budget(const arguments& given, bool trains) {
  const auto& budget = given.budget;
  const bool limits_accuracy = budget.max_drop || budget.min_sqnr;
  const bool has_metric = !budget.metric.empty() || budget.make_metric;
  if (budget.score && (has_metric || given.data.has_labels())) {
    throw usage_error("a function that scores the model takes the place of --metric and --labels");
  }
  if (!budget.max_drop && (has_metric || budget.score || (given.data.has_labels() && !trains))) {
    throw usage_error("--metric and --labels serve --max-drop, which is not given");
  }
  if (!limits_accuracy && budget.has_samples()) throw usage_error("--data serves --max-drop or --min-sqnr");
  if (limits_accuracy && !budget.has_samples() && !given.data.has_samples()) {
    throw usage_error("--max-drop and --min-sqnr need samples: --data or --calib");
  }
  if (!std::isfinite(budget.min_sqnr.value_or(0))) throw usage_error("--min-sqnr: expected a number of decibels");
  if (!budget.max_drop) return;
  if (!std::isfinite(*budget.max_drop) || *budget.max_drop < 0) throw usage_error("--max-drop: expected 0 or more");
  metric_of(given, false);
}

requant::quantize_budget budget_of(const arguments& given, const requant::graph& model, calibration_samples* judged_on,
                                   const requant::plan_options& running, const progress_function& progress) {
  requant::data_source* samples = judged_on != nullptr ? &judged_on->source() : nullptr;
  requant::quantize_budget budget{.max_drop = given.budget.max_drop,
                                  .score = given.budget.score,
                                  .min_sqnr_db = given.budget.min_sqnr,
                                  .samples = samples,
                                  .max_bytes = given.budget.max_bytes};
  if (!budget.max_drop || budget.score || judged_on == nullptr) return budget;
  const bool wants_labels =
      given.data.has_labels() || given.budget.make_metric || metric_of(given, true)->needs_labels();
  const bool reads_text = metric_of(given, true)->reads_text();
  const sample_labels labels =
      wants_labels ? open_labels(given.data, judged_on->stored(), model, reads_text) : sample_labels{};
  if (!labels.are_given() && metric_of(given, false)->needs_labels()) {
    throw usage_error("--metric " + given.budget.metric + " needs --labels, or class folders");
  }
  budget.score = [&given, &model, &progress, samples, running, labels](const requant::graph& candidate) {
    requant::session judged(candidate, running);
    requant::session in_float(model, running);
    const std::array metrics{metric_of(given, labels.are_given())};
    watched_samples watched(*samples, progress);
    requant::evaluate(judged, watched, metrics,
                      {.labels = labels.array(),
                       .reference = labels.are_given() ? nullptr : &in_float,
                       .carried = carried(given.data),
                       .label_source = labels.by_sample.get()});
    return metrics[0]->lower_is_better() ? -metrics[0]->result() : metrics[0]->result();
  };
  return budget;
}

}  // namespace cli
