// Cross-layer equalisation (Nagel et al., arXiv:1906.04721).
//
// ReLU and pooling commute with a positive factor. So a layer may multiply an output channel by any such factor if the
// layers that read it divide their weights by the same. The factors here even out the channels of the tensor between
// them, which share one scale, against the weights that read them, which share one for each output.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/quantize/refine/channel_profiles.hpp>

namespace requant::detail {

/// A layer, and all the layers that read its channels.
struct layer_link {
  node* source = nullptr;
  std::vector<node*> readers{};
};

/// Whether a fused clamp, if there is one, commutes with a positive factor: a ReLU does, a ReLU6 does not.
REQUANT_LAZY bool has_scalable_clamp(const node& subject) {
  const auto bounds = subject.as<layer_clamp>();
  return (bounds.min == 0 || std::isinf(bounds.min)) && std::isinf(bounds.max);
}

/// Adds the layers that read `id`, straight or through pools. False if anything else reads it.
REQUANT_LAZY bool find_readers(value_id id, const graph_editor& edit, std::vector<node*>& readers) {
  return !edit.is_output(id) && std::ranges::all_of(edit.users(id), [&](node* user) {
    if (user->is<ops::average_pool, ops::global_average_pool, ops::global_max_pool, ops::max_pool>()) {
      return find_readers(user->outputs[0], edit, readers);
    }
    readers.push_back(user);
    return sums_input_channels(*user) && weighted_layer::matches(*user, edit);
  });
}

REQUANT_LAZY std::vector<layer_link> find_links(const refinement_job& job, const graph_editor& edit) {
  std::vector<layer_link> links;
  for (node& current : edit.model().nodes) {
    if (!weighted_layer::matches(current, edit) || !has_scalable_clamp(current) || !job.covers(current)) continue;
    layer_link link{&current};
    if (find_readers(current.outputs[0], edit, link.readers) && !link.readers.empty()) links.push_back(std::move(link));
  }
  return links;
}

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

REQUANT_LAZY void equalise_link(const layer_link& link, const channel_profile& profile, float strength,
                                const recipe& choices, graph_editor& edit) {
  const auto has_one_scale = [&](const node* layer) {
    return choices.of_weights(layer->name).scales == granularity::per_tensor;
  };
  weighted_layer source(*link.source, edit);
  if (profile.peaks.size() != source.outputs()) return;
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
  const std::vector<float> factors = smoothing_factors(reach, shares, costs_nothing ? std::sqrt(strength) : strength);

  source.for_each_weight([&](float& weight, std::size_t output, std::size_t) { weight *= factors[output]; });
  std::ranges::transform(source.bias, factors, source.bias.begin(), std::multiplies{});
  std::move(source).store(*link.source, edit);
  for (node* reader : link.readers) {
    weighted_layer layer(*reader, edit);
    layer.for_each_weight([&](float& weight, std::size_t, std::size_t input) { weight /= factors[input]; });
    std::move(layer).store(*reader, edit);
  }
}

/// A `strength` of 1 makes every channel fill the tensor's range; 0 evens out the readers' weights instead.
REQUANT_LAZY void equalise(refinement_job& job, double strength) {
  graph model = job.calibrated.reference();
  graph_editor edit(model, job.calibrated.operators());
  const std::vector<layer_link> links = find_links(job, edit);
  job.notes.push_back(text("equalised the channels of ", links.size(), " layers"));
  if (links.empty()) return;

  channel_profiles profiles;
  for (const layer_link& link : links) {
    profiles.try_emplace(edit[link.source->outputs[0]].name);
  }
  profile_channels(job, profiles);
  for (const layer_link& link : links) {
    const channel_profile& profile = profiles.at(edit[link.source->outputs[0]].name);
    equalise_link(link, profile, static_cast<float>(strength), job.choices, edit);
  }
  adopt_rewrite(job, edit);
}

}  // namespace requant::detail
