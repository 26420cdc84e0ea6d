// Training as the last refinement.
#pragma once

#include <utility>

#include <requant/quantize/finetune.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant {

REQUANT_API refinement finetuning(const finetune_options& options) {
  detail::require(options.epochs > 0 && options.batch_size > 0, "the epochs and the batch size must be at least 1");
  detail::require(options.learning_rate > 0 && options.learning_rate <= detail::highest_learning_rate,
                  "the learning rate must be above 0 and at most ", detail::highest_learning_rate, ", not ",
                  options.learning_rate);
  refinement training = refinement_called(
      "finetune", {static_cast<double>(options.epochs), static_cast<double>(options.batch_size), options.learning_rate},
      options.layers);
  training.apply = [run = training.apply, labels = options.labels](detail::refinement_job& job) {
    job.labels = labels;
    run(job);
  };
  return training;
}

REQUANT_API quantize_result finetune(graph model, data_source& data, quantize_options options,
                                     const finetune_options& training, const registry& operators) {
  const scoped_limits own;
  options.refine.push_back(finetuning(training));
  return quantize(std::move(model), data, options, operators);
}

}  // namespace requant
