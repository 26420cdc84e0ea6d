// SmoothQuant (Xiao et al., arXiv:2211.10438) and AWQ (Lin et al., arXiv:2306.00978).
//
// Both divide each channel of a normalisation's result by a factor, and multiply the weights that read it by the same.
// SmoothQuant does so to make the channels easy to round; AWQ, to round finely the weights that meet large channels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <requant/quantize/convert/activation_ranges.hpp>
#include <requant/quantize/refine/channel_profiles.hpp>
#include <requant/quantize/refine/matrices.hpp>
#include <requant/quantize/refine/tuned_layers.hpp>
#include <requant/quantize/refine/weight_grid.hpp>

namespace requant::detail {

/// `operation(number, factor of its channel)` for whole rows of channels, with a column for each row.
template <class Operation>
matrix by_channel(std::span<const float> rows, std::span<const float> factors, Operation operation) {
  matrix result = matrix_of(rows, std::ssize(factors));
  for (matrix_index j = 0; j < result.cols; ++j) {
    std::ranges::transform(result.col(j), factors, result.col(j).begin(), operation);
  }
  return result;
}

/// The matrix products after one normalisation, and what they read.
struct smoothing_site {
  std::span<node* const> products;
  const channel_profile& profile;
  const graph_editor& edit;
  const recipe& choices;

  /// A column for each row of channels that was kept.
  REQUANT_LAZY matrix inputs_times(const std::vector<float>& factors) const {
    return by_channel(profile.rows, factors, std::multiplies{});
  }

  /// The squared error of the products once their inputs are multiplied by `factors`, and both operands are rounded.
  REQUANT_LAZY double error_with(const std::vector<float>& factors) const {
    constexpr matrix_index most_outputs = 512;
    const matrix_index channels = std::ssize(factors);
    const matrix exact = matrix_of(profile.rows, channels);
    const matrix inputs = inputs_times(factors);
    const quantization codes =
        activation_ranges::fit(choices.of_value(edit[products.front()->inputs[0]].name), range_of(inputs));
    const matrix rounded = on_grid(inputs, codes.per_tensor(), codes.codes);
    double squares = 0;
    for (const node* layer : products) {
      const std::span<const float> all = edit.constant(layer->inputs[1])->values<float>();
      const matrix weights = matrix_of(all.first(std::min<std::size_t>(all.size(), most_outputs * channels)), channels);
      const matrix moved = by_channel(weights.numbers, factors, std::divides{});
      const tensor as_tensor = tensor_of(moved, {moved.cols, moved.rows});
      const matrix rounded_weights =
          rounded_to(moved, settle_alone(choices.fit_weights_of(layer->name, as_tensor), as_tensor));
      const matrix errors =
          subtracted(product(transpose(rounded_weights), rounded), product(transpose(weights), exact));
      squares += squared_norm(errors.numbers);
    }
    return squares;
  }
};

/// Gives the factors of a site's channels for one strength.
using factor_rule = std::function<std::vector<float>(const smoothing_site&, float strength)>;

/// How much of each channel's energy is left once it is scaled, by the name of a layer that reads it.
using channel_energies = std::map<std::string, matrix, std::less<>>;

/// Scales what each normalisation hands to matrix products, with that of `strengths` which leaves least error. With
/// `everywhere`, the input of any other matrix product gets a Mul of its own.
REQUANT_LAZY channel_energies scale_inputs(refinement_job& job, const factor_rule& rule,
                                           std::span<const float> strengths, bool everywhere) {
  constexpr std::size_t kept_elements = 200'000;
  graph model = job.calibrated.reference();
  graph_editor edit(model, job.calibrated.operators());
  std::vector<node*> sources;
  channel_profiles profiles;
  for (node& current : model.nodes) {
    const auto is_covered = [&](const node* layer) { return job.covers(*layer) || job.covers(current); };
    if (!everywhere && !edit.has(current, trait::normalises)) continue;
    if (std::ranges::none_of(products_reading(current, edit), is_covered)) continue;
    sources.push_back(&current);
    profiles.try_emplace(edit[current.outputs[0]].name);
  }
  channel_energies energies;
  if (sources.empty()) return energies;

  profile_channels(job, profiles, {kept_elements});
  for (node* source : sources) {
    const std::vector<node*> products = products_reading(*source, edit);
    const smoothing_site site{products, profiles.at(edit[source->outputs[0]].name), edit, job.choices};
    if (site.profile.rows.empty()) continue;
    const float strength = cheapest(strengths, [&](float tried) { return site.error_with(rule(site, tried)); });
    const std::vector<float> factors = rule(site, strength);
    matrix squares = site.inputs_times(factors);
    std::ranges::for_each(squares.numbers, [](float& number) { number *= number; });
    const matrix energy = mean_column(squares);
    std::ranges::for_each(products, [&](const node* layer) { energies[layer->name] = energy; });
    move_into_weights(*source, products, factors, edit);
  }
  adopt_rewrite(job, edit);
  return energies;
}

/// s = peak of the channel^strength / peak of its weights^(1 - strength)
REQUANT_LAZY void smooth_quant(refinement_job& job, std::span<const float> strengths, bool everywhere = false) {
  const auto rule = [](const smoothing_site& site, float strength) {
    return smoothing_factors(site.profile.peaks, weight_peaks(site.products, site.edit), strength);
  };
  job.notes.push_back(
      text("smoothed the inputs of ", scale_inputs(job, rule, strengths, everywhere).size(), " layers"));
}

/// s = mean magnitude of the channel^strength, for the best of `steps` strengths from 0 to below 1. The scales of the
/// weights may then clip up to `most_shrink` of their range.
REQUANT_LAZY void awq(refinement_job& job, std::size_t steps, float most_shrink, bool everywhere) {
  const auto rule = [](const smoothing_site& site, float strength) {
    const std::vector<float> ones(site.profile.peaks.size(), 1);
    matrix magnitudes = site.inputs_times(ones);
    std::ranges::for_each(magnitudes.numbers, [](float& number) { number = std::abs(number); });
    return smoothing_factors(mean_column(magnitudes).numbers, ones, strength);
  };
  const channel_energies energies =
      scale_inputs(job, rule, equal_steps(0, 1 - 1 / static_cast<double>(steps), steps), everywhere);
  job.notes.push_back(text("scaled the weights of ", energies.size(), " layers by AWQ"));
  if (most_shrink == 0) return;

  for (const node& layer : job.calibrated.fused().nodes) {
    const auto energy = energies.find(layer.name);
    if (energy == energies.end() || !has_free_scales(layer, job.choices)) continue;
    tuned_layer& tuned = job.choices.tuned_layers[layer.name] = untuned(layer, job);
    clip_grid(*tuned.grid, matrix_of(*tuned.weights), energy->second, 1 - most_shrink);
  }
}

}  // namespace requant::detail
