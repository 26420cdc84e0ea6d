// Inputs whose channels come in units of their own, as pascals beside volts do. One scale cannot serve them all, so
// each is centred and scaled before it is rounded, and the layers that read it take that back.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/core/some_names.hpp>
#include <requant/quantize/refine/channel_profiles.hpp>

namespace requant::detail {

/// The extremes of each channel of input `index`, along its last axis.
REQUANT_LAZY std::vector<float_summary> input_channels(const calibration& calibrated, std::size_t index,
                                                       std::size_t count) {
  value_statistics seen{.channels = std::vector<float_summary>(count)};
  for (const kept_sample& sample : calibrated.pool()) {
    seen.add_to_channels(to_vector<float>(sample.inputs[index]));
  }
  return std::move(seen.channels);
}

/// Whether a channel that varies would get fewer than an eighth of the codes.
REQUANT_LAZY bool are_unlike(std::span<const float_summary> channels) {
  float_summary whole{0, 0};
  std::ranges::for_each(channels, [&](const float_summary& channel) { whole.merge(channel); });
  return std::ranges::any_of(channels, [&](const float_summary& channel) {
    return channel.max > channel.min && 8 * (channel.max - channel.min) < whole.max - whole.min;
  });
}

REQUANT_LAZY void standardise_input(value_id input, std::span<const float_summary> channels, recipe& choices,
                                    graph_editor& edit) {
  std::vector<float> centres;
  std::vector<float> factors;
  for (const float_summary& channel : channels) {
    const float span = channel.max - channel.min;
    centres.push_back(channel.is_empty() ? 0 : channel.min + span / 2);
    factors.push_back(span > 0 ? 2 / span : 1 / std::max(channel.peak(), 1.0F));
  }
  const std::vector<node*> readers(edit.users(input).begin(), edit.users(input).end());
  const std::string& name = edit[input].name;
  const value_id centred =
      edit.add_node(ops::sub::name, {input, edit.add_constant(name + ":centres", vector_tensor(centres))}, {},
                    edit.like(input, ":centred"));
  const value_id scaled =
      edit.add_node(ops::mul::name, {centred, edit.add_constant(name + ":factors", vector_tensor(factors))}, {},
                    edit.like(input, ":standardised"));
  choices.wide_nodes.insert({edit.producer(centred)->name, edit.producer(scaled)->name});

  choices.value_bits[edit[scaled].name] = 16;  // every channel now reaches the ends of the range

  for (node* reader : readers) {
    weighted_layer layer(*reader, edit);
    std::vector<double> bias(layer.bias.begin(), layer.bias.end());
    layer.for_each_weight([&](float& weight, std::size_t output, std::size_t channel) {
      bias[output] += static_cast<double>(weight) * centres[channel];
      weight /= factors[channel];
    });
    std::ranges::transform(bias, layer.bias.begin(), [](double offset) { return static_cast<float>(offset); });
    std::move(layer).store(*reader, edit);
    edit.set_input(*reader, 0, scaled);
  }
}

/// For the inputs that only matrix products read.
REQUANT_LAZY void standardise_inputs(refinement_job& job) {
  graph model = job.calibrated.reference();
  graph_editor edit(model, job.calibrated.operators());
  std::vector<std::string> names;
  for (std::size_t index = 0; index < model.inputs.size(); ++index) {
    const value_id input = model.inputs[index];
    const auto is_product = [&](const node* reader) {
      return reader->is<ops::linear>() && weighted_layer::matches(*reader, edit);
    };
    const bool is_free = edit[input].type == dtype::float32 && !job.choices.fixed_value_bits.contains(edit[input].name);
    if (!is_free || edit.users(input).empty() || !std::ranges::all_of(edit.users(input), is_product)) continue;

    const auto count = static_cast<std::size_t>(edit.constant(edit.users(input).front()->inputs[1])->extents().back());
    const std::vector<float_summary> channels = input_channels(job.calibrated, index, count);
    if (!are_unlike(channels)) continue;
    standardise_input(input, channels, job.choices, edit);
    names.push_back(edit[input].name);
  }
  if (names.empty()) return;
  job.notes.push_back("gave each channel its own scale in " + some_names(names));
  adopt_rewrite(job, edit);
}

}  // namespace requant::detail
