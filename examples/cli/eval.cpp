// requant eval
#include <algorithm>
#include <cstddef>
#include <iomanip>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <requant/evaluate/evaluate.hpp>

#include "clipping.hpp"
#include "commands.hpp"
#include "data.hpp"
#include "folders.hpp"
#include "labels.hpp"
#include "machine.hpp"
#include "models.hpp"
#include "words.hpp"

namespace cli {
namespace {

/// The parser has cut the list at every comma, also at those between a metric's arguments.
std::vector<std::string> metric_names(const arguments& given) {
  std::string list;
  for (const std::string& piece : given.eval.metrics) {
    list += (list.empty() ? "" : ",") + piece;
  }
  return as_usage("--metric", [&] { return split(list); });
}

[[noreturn]] void refuse_without_labels(const std::string& metric) {
  throw usage_error("--metric " + metric + " needs --labels, or class folders");
}

std::vector<std::unique_ptr<requant::metric>> make_metrics(const arguments& given) {
  std::vector<std::unique_ptr<requant::metric>> metrics;
  for (const std::string& name : metric_names(given)) {
    metrics.push_back(as_usage("--metric", [&] { return requant::make_metric(name); }));
    if (!given.data.labels.empty()) continue;
    if (metrics.back()->needs_labels()) {
      if (std::ranges::none_of(given.data.paths, is_folder)) refuse_without_labels(name);
      continue;
    }
    if (given.eval.reference.empty()) throw usage_error("--metric " + name + " needs --reference or --labels");
  }
  if (metrics.empty()) throw usage_error("--metric: expected the name of a metric");
  return metrics;
}

void print(const std::string& name, const requant::metric& scored) {
  const double figure = within(name, [&] { return scored.result(); });
  const bool has_unit = !scored.unit().empty();
  std::cout << std::left << std::setw(10) << name << ' ' << std::fixed << std::setprecision(has_unit ? 2 : 6) << figure
            << (has_unit ? " " : "") << scored.unit() << '\n';
}

}  // namespace

void eval(const arguments& given) {
  const auto metrics = make_metrics(given);
  const machine cpu(given.machine);
  requant::evaluate_options options{.carried = carried(given.data)};

  // A quantized model has usually lost the inputs that --set names, while its float reference still has them.
  std::optional<requant::session> reference;
  if (!given.eval.reference.empty()) {
    options.reference = &reference.emplace(load({given.eval.reference, given.model.constants}), cpu.options());
  }
  requant::session model(load(given.model, {.skips_absent_constants = reference.has_value()}), cpu.options());

  const std::vector<std::string> names = metric_names(given);
  sample_set samples(given.data, model.model(), "scoring");
  sample_labels labels;
  const auto labelled = std::ranges::find_if(metrics, &requant::metric::needs_labels);
  if (!given.data.labels.empty() || labelled != metrics.end()) {
    labels =
        open_labels(given.data, samples, model.model(), std::ranges::all_of(metrics, &requant::metric::reads_text));
    if (!labels.are_given()) refuse_without_labels(names[static_cast<std::size_t>(labelled - metrics.begin())]);
  }
  requant::clipping_meter clipping(model.model());
  options.labels = labels.array();
  options.label_source = labels.by_sample.get();
  options.clipping = &clipping;
  requant::evaluate(model, samples, metrics, options);
  warn_of_clipping(clipping);
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    print(names[i], *metrics[i]);
  }
}

}  // namespace cli
