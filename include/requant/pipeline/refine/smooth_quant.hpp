// SmoothQuant (Xiao et al., arXiv:2211.10438) and AWQ (Lin et al., arXiv:2306.00978).
//
// Both divide each channel of a normalisation's result by a factor, and multiply the weights that read it by the same.
// SmoothQuant does so to make the channels easy to round; AWQ, to round finely the weights that meet large channels.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include <requant/pipeline/refine/channel_profiles.hpp>
#include <requant/pipeline/refine/matrices.hpp>
#include <requant/pipeline/refine/weight_grid.hpp>

namespace requant::detail {

/// The matrix products after one normalisation, and what they read.
struct smoothing_site {
  std::span<node* const> products;
  const channel_profile& profile;
  const pattern_rewriter& edit;
  const recipe& choices;

  /// The squared error of the products once their inputs are multiplied by `factors`, and both operands are rounded.
  double error_with(const std::vector<float>& factors) const {
    constexpr matrix_index most_outputs = 512;
    const matrix by = matrix_of(factors, std::ssize(factors));
    const matrix exact = matrix_of(profile.rows, by.rows());
    const matrix inputs = exact.array().colwise() * by.col(0).array();
    const scheme of_inputs = choices.of_value(edit[products.front()->inputs[0]].name);
    const matrix rounded = on_grid(inputs, of_inputs.fit({inputs.minCoeff(), inputs.maxCoeff()}), of_inputs.codes());
    double squares = 0;
    for (const node* layer : products) {
      const std::span<const float> all = edit.constant(layer->inputs[1])->values<float>();
      const matrix weights =
          matrix_of(all.first(std::min<std::size_t>(all.size(), most_outputs * by.rows())), by.rows());
      const tensor moved = tensor_of(weights.array().colwise() / by.col(0).array(), {weights.cols(), weights.rows()});
      const quantization grid = settle_alone(choices.fit_weights_of(layer->name, moved), moved);
      const matrix rounded_weights = matrix_of(dequantize_tensor(quantize_tensor(moved, grid), grid));
      squares += (product(transpose(rounded_weights), rounded) - product(transpose(weights), exact)).squaredNorm();
    }
    return squares;
  }
};

/// Gives the factors of a site's channels for one strength.
using factor_rule = std::function<std::vector<float>(const smoothing_site&, float strength)>;

/// `count` numbers at equal steps, from `first` to `last`.
inline std::vector<float> equal_steps(double first, double last, std::size_t count) {
  std::vector<float> numbers(count);
  for (std::size_t i = 0; i < count; ++i) {
    numbers[i] = static_cast<float>(
        std::lerp(first, last, static_cast<double>(i) / static_cast<double>(std::max<std::size_t>(count - 1, 1))));
  }
  return numbers;
}

/// Smooths after each normalisation, with that of `strengths` which leaves least error. Returns how many there were.
inline std::size_t smooth_normalisations(refinement_job& job, const factor_rule& rule,
                                         std::span<const float> strengths) {
  constexpr std::size_t rows = 256;
  graph model = job.calibrated.reference();
  pattern_rewriter edit(model, job.calibrated.operators());
  std::vector<node*> normalisations;
  channel_profiles profiles;
  for (node& current : model.nodes) {
    const std::vector<node*> products = products_after(current, edit);
    const auto is_covered = [&](const node* layer) { return job.covers(*layer) || job.covers(current); };
    if (std::ranges::none_of(products, is_covered)) continue;
    normalisations.push_back(&current);
    profiles.try_emplace(edit[current.outputs[0]].name);
  }
  if (normalisations.empty()) return 0;

  profile_channels(job, profiles, rows);
  for (node* normalisation : normalisations) {
    const std::vector<node*> products = products_after(*normalisation, edit);
    const smoothing_site site{products, profiles.at(edit[normalisation->outputs[0]].name), edit, job.choices};
    if (site.profile.rows.empty()) continue;
    std::vector<double> errors(strengths.size());
    if (strengths.size() > 1) {
      std::ranges::transform(strengths, errors.begin(),
                             [&](float tried) { return site.error_with(rule(site, tried)); });
    }
    const float strength = strengths[std::ranges::min_element(errors) - errors.begin()];
    move_into_weights(*normalisation, products, rule(site, strength), edit);
  }
  adopt_rewrite(job, edit);
  return normalisations.size();
}

/// s = peak of the channel^strength / peak of its weights^(1 - strength)
inline void smooth_quant(refinement_job& job, std::span<const float> strengths) {
  const auto rule = [](const smoothing_site& site, float strength) {
    return smoothing_factors(site.profile.peaks, weight_peaks(site.products, site.edit), strength);
  };
  job.notes.push_back(
      text("smoothed the channels after ", smooth_normalisations(job, rule, strengths), " normalisations"));
}

/// s = mean magnitude of the channel^strength, for the best of `steps` strengths from 0 to below 1. With a
/// `most_shrink` above 0, the scales of the weights may then clip that share of their range.
inline void awq(refinement_job& job, std::size_t steps) {
  const auto rule = [](const smoothing_site& site, float strength) {
    const column means = mean_column(matrix_of(site.profile.rows, std::ssize(site.profile.peaks)).cwiseAbs());
    return smoothing_factors({means.data(), site.profile.peaks.size()}, std::vector(site.profile.peaks.size(), 1.0F),
                             strength);
  };
  const std::vector<float> strengths = equal_steps(0, 1 - 1 / static_cast<double>(steps), steps);
  job.notes.push_back(
      text("scaled the weights after ", smooth_normalisations(job, rule, strengths), " normalisations by AWQ"));
}

}  // namespace requant::detail
