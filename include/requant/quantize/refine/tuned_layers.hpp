// Where the tuning of a layer starts.
#pragma once

#include <requant/quantize/refine/refinement_job.hpp>

namespace requant::detail {

/// Whether a layer's scales may be any number, and may clip its weights.
REQUANT_LAZY bool has_free_scales(const node& layer, const recipe& choices) {
  return choices.bounded_group == 0 && !choices.of_weights(layer.name).power_of_two;
}

/// The constant weights and bias of a layer of `model`, in float32.
REQUANT_LAZY tuned_layer own_parameters(const node& layer, const graph& model) {
  const shared_tensor& weights = model.values[layer.inputs[1]].constant;
  const tensor no_bias(dtype::float32, {weights->extents().front()});
  return {weights->type() == dtype::float32 ? weights : share(converted(*weights, dtype::float32)),
          to_vector<float>(layer.has_input(2) ? *model.values[layer.inputs[2]].constant : no_bias)};
}

/// The same for a layer of the job, with the scales that the recipe gives them.
REQUANT_LAZY tuned_layer untuned(const node& layer, const refinement_job& job) {
  tuned_layer own = own_parameters(layer, job.calibrated.fused());
  own.grid = job.choices.fit_weights_of(layer.name, *own.weights);
  return own;
}

}  // namespace requant::detail
