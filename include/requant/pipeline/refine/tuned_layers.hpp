// Where the tuning of a layer starts.
#pragma once

#include <cstddef>
#include <vector>

#include <requant/pipeline/refinement_job.hpp>

namespace requant::detail {

/// Whether a layer's scales may be any number, and may clip its weights.
inline bool has_free_scales(const node& layer, const recipe& choices) {
  return choices.bounded_group == 0 && !choices.of_weights(layer.name).power_of_two;
}

/// A layer of the fused model with its own constant parameters, and the scales that the recipe gives them.
inline tuned_layer untuned(const node& layer, const refinement_job& job) {
  const graph& model = job.calibrated.fused();
  const shared_tensor& weights = model.values[layer.inputs[1]].constant;
  return {weights,
          layer.has_input(2) ? to_vector<float>(*model.values[layer.inputs[2]].constant)
                             : std::vector<float>(static_cast<std::size_t>(weights->extents().front())),
          job.choices.fit_weights_of(layer.name, *weights)};
}

}  // namespace requant::detail
