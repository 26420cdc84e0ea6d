// Quantization-aware training: a float graph and training samples in, an integer-only graph out.
#pragma once

#include <utility>

#include <requant/quantize/finetune_options.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/quantize/refinements.hpp>

namespace requant {
namespace detail {

/// The refinement "finetune", which also gets the labels.
inline refinement finetuning(const finetune_options& options) {
  require(options.epochs > 0 && options.batch_size > 0, "the epochs and the batch size must be at least 1");
  require(options.learning_rate > 0 && options.learning_rate <= highest_learning_rate,
          "the learning rate must be above 0 and at most ", highest_learning_rate, ", not ", options.learning_rate);
  refinement training = refinement_called(
      "finetune", {static_cast<double>(options.epochs), static_cast<double>(options.batch_size), options.learning_rate},
      options.layers);
  training.apply = [run = training.apply, labels = options.labels](refinement_job& job) {
    job.labels = labels;
    run(job);
  };
  return training;
}

}  // namespace detail

/// Quantizes `model` as `options` say, and then trains its weights and ranges on `data`, of which an eighth is held
/// aside. The result is the integer model that did best on those samples, and its notes say how well.
inline quantize_result finetune(graph model, data_source& data, quantize_options options,
                                const finetune_options& training = {},
                                const registry& operators = builtin_operators()) {
  options.refine.push_back(detail::finetuning(training));
  return quantize(std::move(model), data, options, operators);
}

}  // namespace requant
