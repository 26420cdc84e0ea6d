// requant eval
#include <cstddef>
#include <iomanip>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <requant/io/numpy.hpp>
#include <requant/pipeline/evaluate.hpp>

#include "commands.hpp"
#include "data.hpp"
#include "machine.hpp"
#include "models.hpp"

namespace cli {
namespace {

/// The parser has cut the list at every comma, also at those between a metric's arguments.
std::vector<std::string> metric_names(const arguments& given) {
  std::string list;
  for (const std::string& piece : given.eval.metrics) {
    list += (list.empty() ? "" : ",") + piece;
  }
  return as_usage("--metric", [&] { return requant::detail::spelling::split(list); });
}

std::vector<std::unique_ptr<requant::metric>> make_metrics(const arguments& given) {
  std::vector<std::unique_ptr<requant::metric>> metrics;
  for (const std::string& name : metric_names(given)) {
    metrics.push_back(as_usage("--metric", [&] { return requant::make_metric(name); }));
    if (!given.eval.labels.empty()) continue;
    if (metrics.back()->needs_labels()) throw usage_error("--metric " + name + " needs --labels");
    if (given.eval.reference.empty()) throw usage_error("--metric " + name + " needs --reference or --labels");
  }
  if (metrics.empty()) throw usage_error("--metric: expected the name of a metric");
  return metrics;
}

void print(const std::string& name, const requant::metric& scored) {
  const double figure = requant::detail::within(name, [&] { return scored.result(); });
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

  requant::tensor labels;
  if (!given.eval.labels.empty()) {
    labels = requant::load_array(given.eval.labels, "labels");
    options.labels = &labels;
  }
  requant::evaluate(model, *open_data(given.data, model.model(), "scoring"), metrics, options);
  const std::vector<std::string> names = metric_names(given);
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    print(names[i], *metrics[i]);
  }
}

}  // namespace cli
