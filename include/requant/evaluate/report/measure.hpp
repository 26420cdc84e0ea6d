// Filling in a report.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/analysis/summary.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/evaluate/layer_comparison.hpp>
#include <requant/evaluate/report/contents.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/session.hpp>

namespace requant::detail {

/// The milliseconds that each layer takes, by name: the least of a few runs.
class layer_timings {
 public:
  REQUANT_LAZY layer_timings(const graph& model, std::span<const tensor> inputs, const plan_options& options,
                             const registry& operators) {
    constexpr int runs = 4;
    session timed(model, options, operators);
    for (int run = 0; run < runs; ++run) {
      std::map<std::string, double> this_run;  // the nodes of a loop's body come several times
      for (const layer_time& line : timed.profile(inputs)) {
        this_run[line.name] += 1e3 * line.seconds;
      }
      for (const auto& [name, time] : this_run) {
        double& least = milliseconds_.try_emplace(name, time).first->second;
        least = std::min(least, time);
      }
    }
  }

  double of(const std::string& layer) const { return milliseconds_.contains(layer) ? milliseconds_.at(layer) : 0; }

  REQUANT_LAZY double total() const {
    double sum = 0;
    for (const auto& named : milliseconds_) {
      sum += named.second;
    }
    return sum;
  }

 private:
  std::map<std::string, double> milliseconds_;
};

/// Turns comparisons into the rows of a report. It must be given them in order.
class layer_describer {
 public:
  layer_describer(const graph& quantized, const registry& operators) : model_(quantized), operators_(operators) {}

  REQUANT_LAZY layer_report operator()(const layer_comparison& compared) {
    const node& layer = *compared.layer.source;
    const auto elements = static_cast<double>(compared.elements);
    layer_report row{.name = layer.is<ops::quantize>() ? compared.layer.value : layer.name,
                     .op = layer.op,
                     .position = position_++,
                     .accumulated_sqnr_db = compared.accumulated.sqnr_db(),
                     .cosine = compared.cosine(),
                     .clipped_share = static_cast<double>(compared.clipped) / elements,
                     .activation_bits = compared.layer.codes.codes.bits(),
                     .weight_bits = weight_bits_of(layer),
                     .bytes = parameter_bytes(layer, model_),
                     .range = compared.range(),
                     .histogram_range = compared.histogram_range(),
                     .histogram = {compared.histogram.begin(), compared.histogram.end()}};

    const bool passes_codes_on = model_.values[layer.inputs[0]].quantized == compared.layer.codes &&
                                 (only_moves_data(layer, operators_) || rule_of(layer) == quantize_rule::pass_through);
    if (!passes_codes_on) row.own_sqnr_db = compared.own.sqnr_db();
    return row;
  }

 private:
  REQUANT_LAZY quantize_rule rule_of(const node& layer) const { return operators_.at(layer).rule; }

  REQUANT_LAZY int weight_bits_of(const node& layer) const {
    if (!layer.has_input(1)) return 0;
    const value& operand = model_.values[layer.inputs[1]];
    const bool is_matrix = operand.constant && operand.quantized && operand.constant->rank() >= 2;
    return is_matrix && rule_of(layer) != quantize_rule::rescale ? operand.quantized->codes.bits() : 0;
  }

  const graph& model_;
  const registry& operators_;
  std::size_t position_ = 0;
};

REQUANT_LAZY void sort_worst_first(std::vector<layer_report>& layers) {
  sort_stably(layers, {}, [](const layer_report& layer) {
    return layer.own_sqnr_db.value_or(std::numeric_limits<double>::infinity());
  });
}

}  // namespace requant::detail
