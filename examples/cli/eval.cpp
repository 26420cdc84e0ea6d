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

bool needs_labels(const std::string& metric) { return metric.starts_with("top"); }

std::vector<std::unique_ptr<requant::metric>> make_metrics(const arguments& given) {
  std::vector<std::unique_ptr<requant::metric>> metrics;
  for (const std::string& name : given.eval.metrics) {
    metrics.push_back(as_usage("--metric", [&] { return requant::make_metric(name); }));
    if ((needs_labels(name) ? given.eval.labels : given.eval.reference).empty()) {
      throw usage_error("--metric " + name + " needs " + (needs_labels(name) ? "--labels" : "--reference"));
    }
  }
  return metrics;
}

void print(const std::string& name, double figure) {
  std::cout << std::left << std::setw(10) << name << ' ' << std::fixed;
  if (name == "cosine") {
    std::cout << std::setprecision(6) << figure << '\n';
  } else {
    std::cout << std::setprecision(2) << figure << (name == "sqnr" ? " dB\n" : " %\n");
  }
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
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    print(given.eval.metrics[i], metrics[i]->result());
  }
}

}  // namespace cli
