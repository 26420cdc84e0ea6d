// Trying things out on part of the samples, and judging the integer model on samples held aside.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/precision/sensitivity.hpp>
#include <requant/quantize/refine/refinement_job.hpp>
#include <requant/quantize/refine/samples.hpp>

namespace requant::detail {

/// One sample in `ratio`, or as many as a few seconds allow, and the rest. A lone sample has to serve as both.
struct sample_split {
  sample_subset aside;
  sample_subset rest;

  REQUANT_LAZY sample_split(const refinement_job& job, std::size_t ratio)
      : aside(job.data, std::min(ceil_div(job.data.size(), ratio), count_within(4e10 / work_of(job.calibrated), 4, 64)),
              job.seed),
        rest(job.data.size() > 1 ? aside.others() : aside) {}
};

/// What the float model of `calibrated` makes of each of `samples`.
REQUANT_LAZY std::vector<calibration::check> float_results(const calibration& calibrated, data_source& samples) {
  runner engine = calibrated.runner_of(calibrated.reference());
  std::vector<calibration::check> results(samples.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    results[index].inputs = samples.sample(index);
    results[index].outputs = engine.run(results[index].inputs);
  }
  return results;
}

/// A last Softmax hides the error on every sample that the model is sure of, which leaves too few to judge by.
REQUANT_LAZY graph without_last_softmax(graph model) {
  const std::vector<std::size_t> producers = find_producers(model);
  for (value_id& output : model.outputs) {
    if (producers[output] == no_node || !model.nodes[producers[output]].is<ops::softmax>()) continue;
    const value_id logits = model.nodes[producers[output]].inputs[0];
    if (producers[logits] != no_node && std::ranges::count(model.outputs, logits) == 0) output = logits;
  }
  sort_nodes(model);
  compact_values(model);
  return model;
}

/// The energy that the errors in the input of the last matrix product would have in its result, were they independent:
/// the sum of (error[k] * weight[n, k])^2. It is 0 if there is no such layer.
REQUANT_LAZY double noise_into_last_layer(const calibration& calibrated, graph integer,
                                          std::span<const calibration::check> samples) {
  graph exact = calibrated.reference();
  const auto layers = std::views::reverse(exact.nodes);
  const auto last = std::ranges::find_if(layers, [](const node& layer) { return layer.is<ops::linear, ops::conv>(); });
  if (last == layers.end() || !last->template is<ops::linear>() || !exact.values[last->inputs[1]].constant) return 0;
  const std::vector<float> weights = to_vector<float>(*exact.values[last->inputs[1]].constant);
  const auto depth = static_cast<std::size_t>(exact.values[last->inputs[1]].constant->extents().back());
  std::vector<double> gains(depth);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    gains[i % depth] += weights[i] * weights[i];
  }

  exact.outputs = {last->inputs[0]};
  integer.outputs = {std::ranges::find(integer.nodes, last->name, &node::name)->inputs[0]};
  const std::optional<quantization> codes = integer.values[integer.outputs[0]].quantized;
  if (!codes) return 0;
  runner in_float = calibrated.runner_of(std::move(exact));
  runner in_integers = calibrated.runner_of(std::move(integer));
  double noise = 0;
  for (const calibration::check& sample : samples) {
    const std::vector<float> wanted = to_vector<float>(in_float.run(sample.inputs)[0]);
    const std::vector<float> found = to_vector<float>(dequantize_tensor(in_integers.run(sample.inputs)[0], *codes));
    for (std::size_t i = 0; i < std::min(wanted.size(), found.size()); ++i) {
      noise += gains[i % depth] * std::pow(found[i] - wanted[i], 2);
    }
  }
  return noise;
}

/// The SQNR of the integer model's outputs on `judges`. Where those are a handful of numbers, chance would decide
/// between recipes, so the figure then leans on what reaches the last layer.
REQUANT_LAZY double judged_db(const calibration& calibrated, const recipe& choices,
                              std::span<const calibration::check> judges) {
  constexpr double enough_numbers = 64;
  const graph model = calibrated.convert(choices);
  const noise_meter measured = calibrated.output_noise(model, judges).contrast();
  double numbers = 0;
  for (const calibration::check& judge : judges) {
    std::ranges::for_each(judge.outputs, [&](const tensor& output) { numbers += static_cast<double>(output.size()); });
  }
  const double expected = numbers < enough_numbers ? noise_into_last_layer(calibrated, model, judges) : 0;
  if (expected <= 0) return measured.sqnr_db();
  return std::lerp(noise_meter{measured.signal, expected}.sqnr_db(), measured.sqnr_db(), numbers / enough_numbers);
}

/// A copy of a job's model, calibrated without the samples that judge it.
class rehearsal {
 public:
  REQUANT_LAZY explicit rehearsal(const refinement_job& real)
      : real_(real),
        split_(real, 4),
        fitting_(split_.rest, count_within(affordable_work / work_of(real.calibrated), 6, 512), real.seed),
        calibrated_(real.calibrated, without_last_softmax(real.calibrated.reference()), fitting_),
        judges_(float_results(calibrated_, split_.aside)) {}

  calibration& calibrated() noexcept { return calibrated_; }
  data_source& fitting() noexcept { return fitting_; }
  std::size_t judges() const noexcept { return judges_.size(); }

  /// A job like the real one, on this copy. Its notes are not shown.
  REQUANT_LAZY refinement_job job(recipe& choices, data_source& samples) {
    return {calibrated_, samples, choices, notes_, real_.layers, real_.seed};
  }

  REQUANT_LAZY double sqnr_db(const recipe& choices) const { return judged_db(calibrated_, choices, judges_); }

 private:
  static constexpr double affordable_work = 1e11;

  const refinement_job& real_;
  sample_split split_;
  sample_subset fitting_;
  calibration calibrated_;
  std::vector<calibration::check> judges_;
  std::vector<std::string> notes_;
};

}  // namespace requant::detail
