// Bias correction (Nagel et al., arXiv:1906.04721): each layer's bias makes up for the mean error of its sums, whether
// that comes from its own weights or from the layers before it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <requant/quantize/refine/layer_sweep.hpp>

namespace requant::detail {

/// The bias with which `rounded_weights` give, on average, what the float layer gives.
REQUANT_LAZY std::vector<float> corrected_bias(const swept_layer& layer, const layer_patches& patches,
                                               const matrix& rounded_weights) {
  const matrix wanted = patches.response(matrix_of(*layer.weights), mean_column(patches.exact));
  const matrix found = patches.response(rounded_weights, mean_column(patches.rounded));
  std::vector<float> bias = layer.bias;
  add_multiple(bias, subtracted(wanted, found).numbers, 1);
  return bias;
}

REQUANT_LAZY void correct_bias(const swept_layer& layer, const layer_patches& patches, recipe& choices) {
  tuned_layer& tuned = choices.tuned_layers[layer.source->name];
  if (!tuned.weights) tuned.weights = layer.weights;
  if (!tuned.grid) tuned.grid = first_grid(layer, *tuned.weights, choices);
  const tensor rounded = dequantize_tensor(*layer.codes->constant, *layer.codes->quantized);
  tuned.bias = corrected_bias(layer, patches, matrix_of(rounded));
}

REQUANT_LAZY void correct_biases(refinement_job& job) {
  const std::size_t count =
      layer_sweep(job).run([&](const layer_patches& patches, std::span<const swept_layer> layers) {
        std::ranges::for_each(layers, [&](const swept_layer& layer) { correct_bias(layer, patches, job.choices); });
      });
  job.notes.push_back(text("corrected the biases of ", count, " layers"));
}

}  // namespace requant::detail
