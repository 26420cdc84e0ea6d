// EasyQuant (Wu et al., arXiv:2006.16669): the scales of a layer's weights, then that of its input, are searched for
// the greatest cosine between its result and the float model's.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <span>
#include <vector>

#include <requant/quantize/refine/layer_sweep.hpp>
#include <requant/quantize/refine/weight_grid.hpp>

namespace requant::detail {

/// The sums of a cosine with a fixed vector, whose own length is left out.
struct cosine_sums {
  double dot = 0;
  double squares = 0;

  cosine_sums operator+(cosine_sums other) const { return {dot + other.dot, squares + other.squares}; }
  cosine_sums operator-(cosine_sums other) const { return {dot - other.dot, squares - other.squares}; }
  double cosine() const { return squares > 0 ? dot / std::sqrt(squares) : 0; }
};

class scale_search {
 public:
  /// Starts from what an earlier refinement made of the layer, and then leaves its weights as they are.
  REQUANT_LAZY scale_search(const swept_layer& layer, const layer_patches& patches, const recipe& choices)
      : layer_(&layer),
        patches_(&patches),
        may_change_(!choices.tuned_layers.contains(layer.source->name) && has_free_scales(*layer.source, choices)),
        first_grid_(first_grid(layer, *layer.weights, choices)),
        grid_(first_grid_),
        rounded_(matrix_of(dequantize_tensor(*layer.codes->constant, *layer.codes->quantized))),
        wanted_(result_of(matrix_of(*layer.weights), patches.exact)) {}

  /// Each scale in turn takes the factor that is best for the whole layer. Blocks follow their output.
  REQUANT_LAZY void search_weights(const matrix& inputs, std::span<const float> factors) {
    if (!may_change_) return;
    const matrix weights = matrix_of(*layer_->weights);
    const grid_layout layout(first_grid_, weights.rows);
    const std::size_t parts = layout.is_shared ? 1 : static_cast<std::size_t>(weights.cols);
    std::vector<std::vector<cosine_sums>> tried;
    for (const float factor : factors) {
      tried.push_back(sums_of(rounded_to(weights, layer_->settled(scaled(first_grid_, factor))), inputs, parts));
    }
    cosine_sums total = std::accumulate(tried[0].begin(), tried[0].end(), cosine_sums{});
    for (std::size_t part = 0; part < parts; ++part) {
      const cosine_sums others = total - tried[0][part];
      const auto best =
          std::ranges::max_element(tried, {}, [&](const auto& sums) { return (others + sums[part]).cosine(); });
      total = others + (*best)[part];
      for (matrix_index block = 0; block < layout.blocks; ++block) {
        const std::size_t index = layout.map_of(static_cast<matrix_index>(part), block);
        grid_.maps[index].scale = first_grid_.maps[index].scale * factors[best - tried.begin()];
      }
    }
    rounded_ = rounded_to(weights, layer_->settled(grid_));
  }

  REQUANT_LAZY double cosine_on(const matrix& inputs) const {
    return sums_of(rounded_, inputs, 1)[0].cosine() / std::max<double>(std::sqrt(squared_norm(wanted_.numbers)), 1e-30);
  }

  REQUANT_LAZY void store(recipe& choices) const {
    if (may_change_) choices.tuned_layers[layer_->source->name] = {layer_->weights, layer_->bias, grid_};
  }

 private:
  REQUANT_LAZY matrix result_of(const matrix& weights, const matrix& inputs) const {
    matrix result = patches_->response(weights, inputs);
    for (matrix_index position = 0; position < result.cols; ++position) {
      add_multiple(result.col(position), layer_->bias, 1);
    }
    return result;
  }

  /// For each output, or for all together if `parts` is 1.
  REQUANT_LAZY std::vector<cosine_sums> sums_of(const matrix& weights, const matrix& inputs, std::size_t parts) const {
    const matrix result = result_of(weights, inputs);
    std::vector<cosine_sums> sums(parts);
    for (matrix_index position = 0; position < result.cols; ++position) {
      for (matrix_index output = 0; output < result.rows; ++output) {
        cosine_sums& sum = sums[parts == 1 ? 0 : output];
        const double found = result(output, position);
        sum = sum + cosine_sums{found * wanted_(output, position), found * found};
      }
    }
    return sums;
  }

  const swept_layer* layer_;
  const layer_patches* patches_;
  bool may_change_;
  quantization first_grid_;
  quantization grid_;
  matrix rounded_;
  matrix wanted_;
};

/// As many of the float model's patches, evenly spaced, as a search of `trials` can afford for `layer`.
REQUANT_LAZY layer_patches affordable_patches(const layer_patches& all, const swept_layer& layer, std::size_t trials) {
  constexpr double affordable_work = 1e10;
  const double work = static_cast<double>(trials) * static_cast<double>(layer.weights->size());
  const auto count =
      static_cast<matrix_index>(count_within(affordable_work / work, 128, static_cast<std::size_t>(all.exact.cols)));
  layer_patches few{.exact = {all.exact.rows, count}, .groups = all.groups};
  for (matrix_index j = 0; j < count; ++j) {
    few.exact.place(0, j, all.exact.view().col_range(j * all.exact.cols / count, 1));
  }
  return few;
}

/// `factors` starts with 1.
REQUANT_LAZY void easy_quant(refinement_job& job, std::size_t epochs, std::span<const float> factors) {
  const auto tune = [&](const layer_patches& all, std::span<const swept_layer> layers) {
    const swept_layer& first = layers.front();
    const layer_patches patches = affordable_patches(all, first, 2 * epochs * factors.size());
    const auto inputs_with = [&](float factor) {
      return on_grid(patches.exact, scaled(first.input, factor).per_tensor(), first.input.codes);
    };
    std::vector<scale_search> searches;
    for (const swept_layer& layer : layers) {
      searches.emplace_back(layer, patches, job.choices);
    }
    const auto mismatch = [&](float factor) {
      const matrix inputs = inputs_with(factor);
      const auto add = [&](double sum, const scale_search& search) { return sum - search.cosine_on(inputs); };
      return std::accumulate(searches.begin(), searches.end(), 0.0, add);
    };
    // The spare range of a wide input is there on purpose, and costs nothing that a cosine could show.
    const bool has_input_scale = !first.input_owner.empty() && first.input.codes.bits() <= 8;
    float input_factor = 1;
    for (std::size_t epoch = 0; epoch < epochs; ++epoch) {
      std::ranges::for_each(searches,
                            [&](scale_search& search) { search.search_weights(inputs_with(input_factor), factors); });
      if (has_input_scale) input_factor = cheapest(factors, mismatch);
    }
    std::ranges::for_each(searches, [&](const scale_search& search) { search.store(job.choices); });
    if (input_factor != 1) job.choices.tuned_ranges[first.input_owner] = scaled(range_of(first.input), input_factor);
  };
  job.notes.push_back(text("searched the scales of ", layer_sweep(job).run(tune), " layers by EasyQuant"));
}

}  // namespace requant::detail
