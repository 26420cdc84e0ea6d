// The normalisation correction, after the Compass Optimizer's `mvn_correction`.
//
// A normalisation magnifies the rounding of its input by about the ratio of the input's step to the output's. Where
// that ratio is large, a few outliers have stretched the input's range, and clipping them gives the rest a finer step.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/convert/range_owner.hpp>
#include <requant/quantize/refine/refinement_job.hpp>

namespace requant::detail {

REQUANT_LAZY bool is_corrected(const node& layer, const refinement_job& job) {
  const bool normalises_rows = job.calibrated.operators().has(layer, trait::normalises);
  return (normalises_rows || layer.is<ops::group_normalization>()) && job.covers(layer);
}

/// The input's step becomes min(input step, sqrt(input step * output step) / alpha). An `alpha` of 0 changes nothing.
REQUANT_LAZY void correct_normalisations(refinement_job& job, double alpha) {
  const graph integer = job.calibrated.convert(job.choices);
  const std::vector<std::string> owners = range_owners(integer);
  std::size_t count = 0;
  for (const node& layer : job.calibrated.fused().nodes) {
    if (!is_corrected(layer, job)) continue;
    const node& twin = *std::ranges::find(integer.nodes, layer.name, &node::name);
    const std::optional<quantization>& input = integer.values[twin.inputs[0]].quantized;
    const std::optional<quantization>& output = integer.values[twin.outputs[0]].quantized;
    if (!input || !output) continue;
    const double magnification = std::sqrt(double{input->per_tensor().scale} / output->per_tensor().scale);
    const std::string& owner = owners[twin.inputs[0]];
    if (alpha * magnification <= 1 || owner.empty()) continue;
    job.choices.tuned_ranges[owner] = scaled(range_of(*input), static_cast<float>(1 / (alpha * magnification)));
    ++count;
  }
  job.notes.push_back(text("narrowed the input of ", count, " normalisations"));
}

/// The layers from the one that computes a normalisation's input to the normalisation itself, and some on either side.
struct wide_stretch {
  std::size_t before = 0;
  std::size_t after = 0;
  int activation_bits = 16;
  int weight_bits = 16;
};

REQUANT_LAZY void widen_around_normalisations(refinement_job& job, const wide_stretch& stretch) {
  const graph& model = job.calibrated.fused();
  const std::vector<std::size_t> producers = find_producers(model);
  for (std::size_t position = 0; position < model.nodes.size(); ++position) {
    if (!is_corrected(model.nodes[position], job)) continue;
    std::size_t first = position;
    do {
      const value_id input = model.nodes[first].inputs[0];
      job.choices.value_bits[model.values[input].name] = stretch.activation_bits;
      if (producers[input] == no_node) break;
      first = producers[input];
    } while (only_moves_data(model.nodes[first], job.calibrated.operators()));

    const std::size_t end = std::min(position + stretch.after + 1, model.nodes.size());
    for (std::size_t index = first - std::min(first, stretch.before); index < end; ++index) {
      const node& layer = model.nodes[index];
      if (layer.has_output(0)) job.choices.value_bits[model.values[layer.outputs[0]].name] = stretch.activation_bits;
      job.choices.weight_bits[layer.name] = stretch.weight_bits;
      job.choices.tuned_layers.erase(layer.name);
    }
  }
}

}  // namespace requant::detail
