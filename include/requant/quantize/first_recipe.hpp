// The recipe that follows from the options and from the graph's structure, before anything is tried.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/core/some_names.hpp>
#include <requant/passes/weighted_layers.hpp>
#include <requant/quantize/layer_settings.hpp>
#include <requant/quantize/precision/range_analysis.hpp>
#include <requant/quantize/refine/tuned_layers.hpp>

namespace requant::detail {

/// The step of which all these weights are multiples of at most 8 bits, if there is one.
REQUANT_LAZY std::optional<float> common_step(std::span<const float> weights) {
  const float peak = summarise(weights).peak();
  for (int greatest = 128; greatest > 0 && peak > 0; --greatest) {
    const float step = peak / static_cast<float>(greatest);
    const auto is_code = [&](float weight) {
      return std::abs(std::remainder(weight, step)) < step / 256 && weight < 127.5F * step;
    };
    if (std::ranges::all_of(weights, is_code)) return step;
  }
  return peak == 0 ? std::optional(0.0F) : std::nullopt;
}

/// Training left the weights of such a model on a grid, which a batch norm that was folded in has only scaled.
REQUANT_LAZY void keep_stated_scales(const calibration& calibrated, recipe& choices) {
  if (calibrated.stated_scales().empty() || choices.arithmetic != arithmetic_kind::exact) return;
  choices.value_scales = calibrated.stated_scales();
  graph model = calibrated.fused();
  for_each_part(model, [&](graph& part) {
    const graph_editor links(part, calibrated.operators());
    for (const node& layer : part.nodes) {
      if (!weighted_layer::matches(layer, links) || choices.of_weights(layer.name).bits != 8) continue;
      tuned_layer own = own_parameters(layer, part);
      quantization grid{.codes = qint<8>::codes};
      const std::size_t row = own.weights->size() / own.bias.size();
      for (std::size_t first = 0; first < own.weights->size(); first += row) {
        if (const auto step = common_step(own.weights->values<float>().subspan(first, row)))
          grid.maps.push_back({*step});
      }
      own.grid = grid;
      if (grid.maps.size() == own.bias.size()) choices.tuned_layers[layer.name] = std::move(own);
    }
  });
}

/// What it does beyond the scheme goes into `notes`.
REQUANT_LAZY recipe first_recipe(const calibration& calibrated, const model_scheme& named,
                                 std::vector<std::string>& notes) {
  const quantize_options& options = calibrated.options();
  recipe choices{options.arithmetic, named.weights, named.activations};
  choices.activations.power_of_two = options.power_of_two;
  const graph& model = calibrated.fused();
  const registry& operators = calibrated.operators();
  apply_layer_settings(options, model, operators, choices);
  keep_stated_scales(calibrated, choices);

  const bool is_exact = options.arithmetic == arithmetic_kind::exact;
  const bool is_default = options.scheme.empty();
  const bool may_be_wide = is_exact && !options.target.takes_only_codes;
  if (is_exact) {
    widen_outputs(model, operators, choices);
    widen_coordinates(model, operators, choices);
    widen_spelt_layers(model, choices);
  }
  widen_recurrent_states(model, operators, choices);
  const std::vector<std::string> joins =
      options.target.joins_in_codes ? std::vector<std::string>{}
                                    : keep_output_parts_apart(model, operators, calibrated.statistics(), choices);
  if (!joins.empty()) notes.push_back(text("kept a scale for each part of ", some_names(joins)));
  if (const std::size_t count = is_default ? widen_residual_streams(model, operators, choices) : 0) {
    notes.push_back(text("gave 16 bits to the ", count, " tensors that lead into normalisations"));
  }
  if (is_exact && is_default) {
    widen_inner_terms(model, operators, choices);
    widen_loop_states(model, choices);
    choices.leaves_room_for_few = true;
  }
  analyse_ranges(calibrated, {.widens = is_exact && is_default, .leaves_wide = may_be_wide}, choices);
  return choices;
}

}  // namespace requant::detail
