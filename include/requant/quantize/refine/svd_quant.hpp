// Ranges from a tensor's singular values and from its spectrum, after the Compass Optimizer's `svd_quant`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numbers>
#include <span>

#include <requant/ops/builtin.hpp>
#include <requant/quantize/convert/activation_ranges.hpp>
#include <requant/quantize/convert/range_owner.hpp>
#include <requant/quantize/refine/channel_profiles.hpp>
#include <requant/quantize/refine/tuned_layers.hpp>
#include <requant/quantize/refine/weight_grid.hpp>

namespace requant::detail {

enum class svd_mode : std::uint8_t { spectrum, both, singular_values, weights };

/// Channels are decomposed, and numbers transformed, this many at a time, which keeps the work linear.
inline constexpr matrix_index decomposed_together = 64;

/// `rows`, a column for each, without the `dropped` share of their weakest singular directions.
REQUANT_LAZY matrix without_weak_directions(matrix rows, double dropped) {
  for (matrix_index first = 0; first < rows.rows; first += decomposed_together) {
    const matrix_index count = std::min(decomposed_together, rows.rows - first);
    const matrix_view part = rows.view().row_range(first, count);
    const matrix directions = left_singular_vectors(product(part, transpose(part)));
    const auto weak_count = static_cast<matrix_index>(dropped * static_cast<double>(count));
    const matrix_view weak = directions.view().col_range(count - weak_count, weak_count);
    rows.place(first, 0, subtracted(part, product(weak, product(transpose(weak), part))));
  }
  return rows;
}

/// The magnitudes of the Fourier transform of each run of `source`, the last filled with zeros.
REQUANT_LAZY matrix spectrum_of(const matrix& source) {
  constexpr matrix_index length = decomposed_together;
  constexpr matrix_index frequencies = length / 2 + 1;
  matrix waves{2 * frequencies, length};
  for (matrix_index frequency = 0; frequency < frequencies; ++frequency) {
    for (matrix_index place = 0; place < length; ++place) {
      const float angle = 2 * std::numbers::pi_v<float> * static_cast<float>(frequency * place) / length;
      waves(frequency, place) = std::cos(angle);
      waves(frequencies + frequency, place) = std::sin(angle);
    }
  }
  matrix runs{length, ceil_div(std::ssize(source.numbers), length)};
  std::ranges::copy(source.numbers, runs.numbers.begin());
  const matrix parts = product(waves, runs);
  matrix magnitudes{frequencies, runs.cols};
  for (matrix_index run = 0; run < runs.cols; ++run) {
    for (matrix_index frequency = 0; frequency < frequencies; ++frequency) {
      const float real = parts(frequency, run);
      const float imaginary = parts(frequencies + frequency, run);
      magnitudes(frequency, run) = std::sqrt(real * real + imaginary * imaginary);
    }
  }
  return magnitudes;
}

/// That of `factors` with which `rounded_with` stays closest to the spectrum of `exact`.
REQUANT_LAZY float best_for_spectrum(const matrix& exact, std::span<const float> factors,
                                     const std::function<matrix(float)>& rounded_with) {
  const matrix wanted = spectrum_of(exact);
  return cheapest(factors, [&](float factor) {
    return squared_norm(subtracted(spectrum_of(rounded_with(factor)), wanted).numbers);
  });
}

REQUANT_LAZY std::size_t fit_ranges_by_svd(refinement_job& job, svd_mode mode, std::span<const float> factors,
                                           double dropped) {
  constexpr std::size_t kept_elements = 100'000;
  const graph& model = job.calibrated.fused();
  channel_profiles profiles;
  for (const node& current : model.nodes) {
    if (!current.has_output(0) || only_moves_data(current, job.calibrated.operators()) || !job.covers(current))
      continue;
    const std::string& name = model.values[current.outputs[0]].name;
    if (job.choices.of_value(name).bits <= 8) profiles.try_emplace(name);
  }
  profile_channels(job, profiles, {kept_elements, true});

  std::size_t count = 0;
  for (const auto& named : profiles) {
    if (named.second.rows.empty()) continue;
    const matrix rows = matrix_of(named.second.rows, std::ssize(named.second.peaks));
    if (!is_all_finite(rows)) continue;
    real_range range = range_of(rows);
    if (mode != svd_mode::spectrum) {
      const real_range denoised = range_of(without_weak_directions(rows, dropped));
      range = {std::max(range.min, denoised.min), std::min(range.max, denoised.max)};
    }
    const auto rounded_with = [&](float factor) {
      const quantization codes = activation_ranges::fit(job.choices.of_value(named.first), scaled(range, factor));
      return on_grid(rows, codes.per_tensor(), codes.codes);
    };
    const float factor = mode == svd_mode::singular_values ? 1 : best_for_spectrum(rows, factors, rounded_with);
    job.choices.tuned_ranges[named.first] = scaled(range, factor);
    ++count;
  }
  return count;
}

REQUANT_LAZY std::size_t fit_weights_by_spectrum(refinement_job& job, std::span<const float> factors) {
  graph model = job.calibrated.fused();
  const graph_editor links(model, job.calibrated.operators());
  std::size_t count = 0;
  for (const node& layer : model.nodes) {
    if (!layer.is<ops::linear>() || !weighted_layer::matches(layer, links) || !job.covers(layer)) continue;
    if (job.choices.tuned_layers.contains(layer.name) || !has_free_scales(layer, job.choices)) continue;
    tuned_layer& tuned = job.choices.tuned_layers[layer.name] = untuned(layer, job);
    const matrix weights = matrix_of(*tuned.weights);
    const auto rounded_with = [&](float factor) {
      return rounded_to(weights, settle_alone(scaled(*tuned.grid, factor), *tuned.weights));
    };
    tuned.grid = scaled(*tuned.grid, best_for_spectrum(weights, factors, rounded_with));
    ++count;
  }
  return count;
}

REQUANT_LAZY void svd_quant(refinement_job& job, svd_mode mode, std::span<const float> factors, double dropped) {
  job.notes.push_back(mode == svd_mode::weights
                          ? text("fitted the weights' range of ", fit_weights_by_spectrum(job, factors), " layers")
                          : text("fitted the ranges of ", fit_ranges_by_svd(job, mode, factors, dropped), " tensors"));
}

}  // namespace requant::detail
