#include "budget.hpp"

#include <array>
#include <cmath>
#include <memory>
#include <string>

#include <requant/io/numpy.hpp>
#include <requant/pipeline/evaluate.hpp>

#include "machine.hpp"

namespace cli {
namespace {

std::unique_ptr<requant::metric> metric_of(const arguments& given) {
  const std::string fallback = given.budget.labels.empty() ? "agreement" : "top1";
  return as_usage("--metric",
                  [&] { return requant::make_metric(given.budget.metric.empty() ? fallback : given.budget.metric); });
}

}  // namespace

void check_budget(const arguments& given) {
  const auto& budget = given.budget;
  const bool limits_accuracy = budget.max_drop || budget.min_sqnr;
  if (!budget.max_drop && !(budget.metric.empty() && budget.labels.empty())) {
    throw usage_error("--metric and --labels serve --max-drop, which is not given");
  }
  if (!limits_accuracy && !budget.data.empty()) throw usage_error("--data serves --max-drop or --min-sqnr");
  if (limits_accuracy && budget.data.empty() && given.data.paths.empty()) {
    throw usage_error("--max-drop and --min-sqnr need samples: --data or --calib");
  }
  if (!std::isfinite(budget.min_sqnr.value_or(0))) throw usage_error("--min-sqnr: expected a number of decibels");
  if (!budget.max_drop) return;
  if (!std::isfinite(*budget.max_drop) || *budget.max_drop < 0) throw usage_error("--max-drop: expected 0 or more");
  if (metric_of(given)->needs_labels() && budget.labels.empty()) {
    throw usage_error("--metric " + budget.metric + " needs --labels");
  }
}

requant::quantize_budget budget_of(const arguments& given, const requant::graph& model, requant::data_source* samples,
                                   const requant::plan_options& running) {
  requant::quantize_budget budget{.max_drop = given.budget.max_drop,
                                  .min_sqnr_db = given.budget.min_sqnr,
                                  .samples = samples,
                                  .max_bytes = given.budget.max_bytes};
  if (!budget.max_drop) return budget;
  const bool has_labels = !given.budget.labels.empty();
  const requant::tensor labels = has_labels ? requant::load_array(given.budget.labels, "labels") : requant::tensor{};
  budget.score = [&given, &model, samples, running, has_labels, labels](const requant::graph& candidate) {
    requant::session judged(candidate, running);
    requant::session in_float(model, running);
    const std::array metrics{metric_of(given)};
    requant::evaluate(judged, *samples, metrics,
                      {has_labels ? &labels : nullptr, has_labels ? nullptr : &in_float, carried(given.data)});
    return metrics[0]->lower_is_better() ? -metrics[0]->result() : metrics[0]->result();
  };
  return budget;
}

}  // namespace cli
