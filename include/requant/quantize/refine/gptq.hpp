// GPTQ (Frantar et al., arXiv:2210.17323), after a least-squares refit to the float model's result, and with a search
// for the scales. input_model.hpp has the mathematics.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <requant/quantize/refine/bias_correction.hpp>
#include <requant/quantize/refine/input_model.hpp>
#include <requant/quantize/refine/layer_sweep.hpp>
#include <requant/quantize/refine/weight_grid.hpp>

namespace requant::detail {

/// A layer's weights on a grid, and the error that each output is left with.
struct rounded_layer {
  quantization grid;
  matrix weights;
  std::vector<float> loss;

  REQUANT_LAZY rounded_layer(quantization asked, matrix free, const swept_layer& layer,
                             std::span<const input_model> groups)
      : grid(std::move(asked)), weights(std::move(free)), loss(static_cast<std::size_t>(weights.cols)) {
    constexpr matrix_index panel = 256;  // outputs that are rounded together, and whose sums stay in the cache
    const quantization settled = layer.settled(grid);
    const matrix_index outputs = weights.cols / std::ssize(groups);
    for (matrix_index first = 0; first < weights.cols;) {
      const matrix_index count = std::min(panel, outputs - first % outputs);
      std::ranges::copy(groups[first / outputs].round(weights, first, count, settled), loss.begin() + first);
      first += count;
    }
  }

  /// Clipping shrinks weights, and GPTQ makes up for that only along the inputs that it has seen. This raises each
  /// output's scale by `part` of what gives its weights their full length along `exact`.
  REQUANT_LAZY void restore_gains(const matrix& exact, float part) {
    if (grid.is_per_tensor() || grid.block_size > 0) return;
    for (matrix_index output = 0; output < weights.cols; ++output) {
      const float along = scalar_product(weights.col(output), exact.col(output));
      if (along <= 0) continue;
      const float gain = std::lerp(1.0F, std::clamp(squared_norm(exact.col(output)) / along, 0.9F, 1.1F), part);
      std::ranges::for_each(weights.col(output), [&](float& weight) { weight *= gain; });
      grid.maps[static_cast<std::size_t>(output)].scale *= gain;
    }
  }

  /// Takes from `other` the outputs that it serves better.
  REQUANT_LAZY void keep_better(rounded_layer other) {
    const grid_layout layout(grid, weights.rows);
    if (layout.is_shared) {
      if (sum_of_all(other.loss) < sum_of_all(loss)) *this = std::move(other);
      return;
    }
    for (matrix_index output = 0; output < weights.cols; ++output) {
      if (other.loss[output] >= loss[output]) continue;
      loss[output] = other.loss[output];
      weights.place(0, output, other.weights.view().col_range(output, 1));
      const std::size_t first = layout.map_of(output, 0);
      std::copy_n(&other.grid.maps[first], layout.blocks, &grid.maps[first]);
    }
  }
};

/// Rounds on `grid`, and on as many grids near it as a small layer can afford, and gives each output its best.
REQUANT_LAZY rounded_layer round_on_best_grid(const quantization& grid, const matrix& free, const swept_layer& layer,
                                              std::span<const input_model> groups, double layer_work) {
  const double affordable_work = std::min(1e9, layer_work / 16);
  constexpr auto offsets = std::to_array<float>({2, -2, 4, 1, -1, -4, 3, 6, -3, 5, -6, 8});
  const float spacing = grid.codes.bits() <= 6 ? 0.03F : 0.004F;
  const double work = static_cast<double>(free.numbers.size()) * (static_cast<double>(free.rows) / 2 + 100);
  rounded_layer best(grid, free, layer, groups);
  for (const float offset : std::span(offsets).first(count_within(affordable_work / work, 0, offsets.size()))) {
    best.keep_better({scaled(grid, 1 + offset * spacing), free, layer, groups});
  }
  return best;
}

REQUANT_LAZY tuned_layer tune_by_gptq(const swept_layer& layer, const layer_patches& patches,
                                      std::span<const input_model> groups, const recipe& choices, double layer_work) {
  matrix free = matrix_of(*layer.weights);
  matrix variances{free.rows, patches.groups};
  const matrix_index outputs = free.cols / patches.groups;
  for (matrix_index group = 0; group < patches.groups; ++group) {
    free.place(0, group * outputs, groups[group].refitted(free.view().col_range(group * outputs, outputs)));
    std::ranges::copy(groups[group].variances(), variances.col(group).begin());
  }

  const auto earlier = choices.tuned_layers.find(layer.source->name);
  const bool is_given = earlier != choices.tuned_layers.end() && earlier->second.grid;
  const bool may_search = !is_given && has_free_scales(*layer.source, choices);
  quantization grid =
      is_given ? *earlier->second.grid : first_grid(layer, tensor_of(free, layer.weights->extents()), choices);
  if (may_search && grid.codes.bits() <= 6) clip_grid(grid, free, variances, 0.5F);
  rounded_layer best = may_search ? round_on_best_grid(grid, free, layer, groups, layer_work)
                                  : rounded_layer(std::move(grid), std::move(free), layer, groups);
  const float scarcity = std::min(groups.front().scarcity(), 1.0F);
  if (may_search) best.restore_gains(matrix_of(*layer.weights), scarcity * scarcity);
  return {share(tensor_of(best.weights, layer.weights->extents())), corrected_bias(layer, patches, best.weights),
          std::move(best.grid)};
}

/// Where the job's work is limited, a layer that is too deep only has its bias corrected.
REQUANT_LAZY void gptq(refinement_job& job, const gptq_settings& settings = {}) {
  layer_sweep sweep(job);
  std::size_t too_deep = 0;
  const std::size_t count = sweep.run([&](const layer_patches& patches, std::span<const swept_layer> layers) {
    if (!sweep.affords_covariance(layers.front())) {
      std::ranges::for_each(layers, [&](const swept_layer& layer) { correct_bias(layer, patches, job.choices); });
      too_deep += layers.size();
      return;
    }
    within(describe(*layers.front().source), [&] {
      std::vector<input_model> groups;
      for (matrix_index group = 0; group < patches.groups; ++group) {
        groups.emplace_back(patches.exact_of(group), patches.rounded_of(group), settings);
      }
      for (const swept_layer& layer : layers) {
        job.choices.tuned_layers[layer.source->name] =
            tune_by_gptq(layer, patches, groups, job.choices, sweep.layer_work());
      }
    });
  });
  job.notes.push_back(text("rounded ", count - too_deep, " layers by GPTQ",
                           too_deep > 0 ? text(", and corrected the biases of ", too_deep) : ""));
}

}  // namespace requant::detail
