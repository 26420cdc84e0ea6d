// Cross-layer equalisation (Nagel et al., arXiv:1906.04721).
//
// Its factors even out the channels of the tensor between two layers, which share one scale, against the weights that
// read them, which share one for each output.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include <requant/quantize/calibrate/layer_links.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/refine/channel_profiles.hpp>

namespace requant::detail {

/// The greatest magnitude among the weights of each output channel.
REQUANT_LAZY std::vector<float> output_peaks(weighted_layer& layer) {
  std::vector<float> peaks(layer.outputs());
  layer.for_each_weight([&](float weight, std::size_t output, std::size_t) {
    peaks[output] = std::max(peaks[output], std::abs(weight));
  });
  return peaks;
}

/// Raises `shares[c]` to the greatest share of its scale's range that a weight which reads channel c takes.
REQUANT_LAZY void raise_weight_shares(std::span<float> shares, weighted_layer layer, bool has_one_scale) {
  std::vector<float> ranges = output_peaks(layer);
  if (has_one_scale) std::ranges::fill(ranges, std::ranges::max(ranges));
  layer.for_each_weight([&](float weight, std::size_t output, std::size_t input) {
    if (ranges[output] > 0) shares[input] = std::max(shares[input], std::abs(weight) / ranges[output]);
  });
}

/// Returns the factors, or none if it changes nothing.
REQUANT_LAZY std::vector<float> equalise_link(const layer_link& link, const channel_profile& profile, float strength,
                                              const recipe& choices, graph_editor& edit) {
  const auto has_one_scale = [&](const node* layer) {
    return choices.of_weights(layer->name).scales == granularity::per_tensor;
  };
  weighted_layer source(*link.source, edit);
  if (profile.peaks.size() != source.outputs()) return {};
  // Weights with one scale suffer more from unlike channels than the tensor that they compute.
  std::vector<float> reach = has_one_scale(link.source) ? output_peaks(source) : profile.peaks;

  // A channel that the samples barely woke may reach further on others, the more so the fewer they are.
  const float margin = std::ranges::max(reach) * (1.0F / 32 + 16 / static_cast<float>(profile.rows_seen));
  std::ranges::for_each(reach, [&](float& peak) { peak += margin; });

  std::vector<float> shares(reach.size());
  bool costs_nothing = true;  // a depthwise layer's own scales take up the factors
  for (const node* reader : link.readers) {
    raise_weight_shares(shares, weighted_layer(*reader, edit), has_one_scale(reader));
    costs_nothing = costs_nothing && edit.constant(reader->inputs[1])->extents().back() == 1 && !has_one_scale(reader);
  }
  std::vector<float> factors = smoothing_factors(reach, shares, costs_nothing ? std::sqrt(strength) : strength);

  source.for_each_weight([&](float& weight, std::size_t output, std::size_t) { weight *= factors[output]; });
  std::ranges::transform(source.bias, factors, source.bias.begin(), std::multiplies{});
  std::move(source).store(*link.source, edit);
  for (node* reader : link.readers) {
    weighted_layer layer(*reader, edit);
    layer.for_each_weight([&](float& weight, std::size_t, std::size_t input) { weight /= factors[input]; });
    std::move(layer).store(*reader, edit);
  }
  return factors;
}

/// Whether calibration has recorded the extremes of each channel of `links`, and nothing that cannot be rescaled.
REQUANT_LAZY bool has_channel_records(std::span<const layer_link> links, const graph_editor& edit,
                                      const calibration& calibrated) {
  const auto is_recorded = [&](value_id id) {
    const auto seen = calibrated.statistics().find(edit[id].name);
    return seen != calibrated.statistics().end() && !seen->second.channels.empty();
  };
  return !asks_for(calibrated.options(), calibrator_needs::histogram) &&
         std::ranges::all_of(links,
                             [&](const layer_link& link) { return std::ranges::all_of(link.between, is_recorded); });
}

/// The new ranges follow from those records, so no sample runs.
REQUANT_LAZY void equalise_by_records(refinement_job& job, std::span<const layer_link> links, float strength,
                                      graph_editor& edit) {
  model_statistics statistics = job.calibrated.statistics();
  for (const layer_link& link : links) {
    const value_statistics& evened = statistics.at(edit[link.evened].name);
    channel_profile profile{.rows_seen = static_cast<std::size_t>(evened.elements / evened.channels.size())};
    std::ranges::transform(evened.channels, std::back_inserter(profile.peaks), &float_summary::peak);
    const std::vector<float> factors = equalise_link(link, profile, strength, job.choices, edit);
    for (const value_id id : link.between) {
      value_statistics& seen = statistics.at(edit[id].name);
      if (seen.channels.size() == factors.size()) seen = scaled_by_channel(seen, factors);
    }
  }
  finish_rewrite(job, edit);
  job.calibrated.restore(edit.model(), std::move(statistics));
}

/// A `strength` of 1 makes every channel fill the tensor's range; 0 evens out the readers' weights instead. Unless it
/// `may_run` the samples, it does nothing where it would have to.
REQUANT_LAZY void equalise(refinement_job& job, double strength, bool may_run = true) {
  graph model = job.calibrated.reference();
  graph_editor edit(model, job.calibrated.operators());
  std::vector<layer_link> links = find_links(edit);
  std::erase_if(links, [&](const layer_link& link) { return !job.covers(*link.source); });
  job.notes.push_back(text("equalised the channels of ", links.size(), " layers"));
  if (links.empty()) return;
  if (job.work_limit && has_channel_records(links, edit, job.calibrated)) {
    equalise_by_records(job, links, static_cast<float>(strength), edit);
    return;
  }
  if (!may_run) return;

  channel_profiles profiles;
  for (const layer_link& link : links) {
    profiles.try_emplace(edit[link.evened].name);
  }
  profile_channels(job, profiles);
  for (const layer_link& link : links) {
    const channel_profile& profile = profiles.at(edit[link.evened].name);
    equalise_link(link, profile, static_cast<float>(strength), job.choices, edit);
  }
  adopt_rewrite(job, edit);
}

}  // namespace requant::detail
