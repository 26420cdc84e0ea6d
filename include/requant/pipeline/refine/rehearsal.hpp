// Trying things out on part of the samples, and judging the integer model on samples held aside.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <requant/pipeline/damage.hpp>
#include <requant/pipeline/refine/samples.hpp>
#include <requant/pipeline/refinement_job.hpp>

namespace requant::detail {

/// A quarter of the samples, or as many as a few seconds allow, and the rest. A lone sample has to serve as both.
struct sample_split {
  sample_subset aside;
  sample_subset rest;

  explicit sample_split(const refinement_job& job)
      : aside(job.data,
              std::min(ceil_div(job.data.size(), std::size_t{4}), count_within(4e10 / work_of(job.calibrated), 4, 64)),
              job.seed),
        rest(job.data.size() > 1 ? aside.others() : aside) {}
};

/// What the float model of `calibrated` makes of each of `samples`.
inline std::vector<calibration::check> float_results(const calibration& calibrated, data_source& samples) {
  const plan_options& running = calibrated.options().running;
  runner engine(calibrated.reference(), settings_for(running, calibrated.operators()), running.threads);
  std::vector<calibration::check> results(samples.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    results[index].inputs = samples.sample(index);
    results[index].outputs = engine.run(results[index].inputs);
  }
  return results;
}

/// A last Softmax hides the error on every sample that the model is sure of, which leaves too few to judge by.
inline graph without_last_softmax(graph model) {
  const std::vector<std::size_t> producers = find_producers(model);
  for (value_id& output : model.outputs) {
    if (producers[output] == no_node || model.nodes[producers[output]].op != "Softmax") continue;
    const value_id logits = model.nodes[producers[output]].inputs[0];
    if (producers[logits] != no_node && std::ranges::count(model.outputs, logits) == 0) output = logits;
  }
  sort_nodes(model);
  compact_values(model);
  return model;
}

/// A copy of a job's model, calibrated without the samples that judge it.
class rehearsal {
 public:
  explicit rehearsal(const refinement_job& real)
      : real_(real),
        split_(real),
        fitting_(split_.rest, count_within(affordable_work / work_of(real.calibrated), 6, 512), real.seed),
        calibrated_(real.calibrated, without_last_softmax(real.calibrated.reference()), fitting_),
        judges_(float_results(calibrated_, split_.aside)) {}

  calibration& calibrated() noexcept { return calibrated_; }
  data_source& fitting() noexcept { return fitting_; }
  std::size_t judges() const noexcept { return judges_.size(); }

  /// A job like the real one, on this copy. Its notes are not shown.
  refinement_job job(recipe& choices, data_source& samples) {
    return {calibrated_, samples, choices, notes_, real_.layers, real_.seed};
  }

  double sqnr_db(const recipe& choices) const {
    return calibrated_.output_noise(calibrated_.convert(choices), judges_).sqnr_db();
  }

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
