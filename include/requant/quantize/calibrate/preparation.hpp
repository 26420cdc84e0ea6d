// Bringing a float model into the form that is calibrated.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/graph/structure.hpp>
#include <requant/passes/dynamic_quantization.hpp>
#include <requant/passes/embeddings.hpp>
#include <requant/passes/known_functions.hpp>
#include <requant/passes/masks.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/rotary.hpp>
#include <requant/quantize/calibrate/observers.hpp>
#include <requant/quantize/calibrate/partly_quantized.hpp>
#include <requant/quantize/calibrate/shard_origin.hpp>
#include <requant/quantize/calibrate/smoothing.hpp>
#include <requant/runtime/planner.hpp>

namespace requant::detail {

/// Whether an input is zero in every sample, but for any numbers that hide.
REQUANT_LAZY bool holds_masks(data_source& data, std::size_t input, hiding_test hiding) {
  const auto is_mask = [&](float number) { return number == 0 || hiding(number); };
  for (std::size_t index = 0; index < data.size(); ++index) {
    if (!std::ranges::all_of(to_vector<float>(data.sample(index).at(input)), is_mask)) return false;
  }
  return true;
}

/// With `data`, this fills in `facts`; without, it goes by them.
REQUANT_LAZY float_model prepared(graph given, data_source* data, input_facts& facts, const registry& operators) {
  check_structure(given);
  undo_dynamic_quantization(given, operators);
  float_model result = restated_in_float(std::move(given), operators);
  graph& model = result.model;
  if (data != nullptr) {
    require(data->size() > 0, data->name(), ": there are no samples");
    for (const tensor& input : checked_sample(*data, 0, model)) {
      facts.example.push_back(input.extents());
    }
  }
  require(facts.example.size() == model.inputs.size(), "the samples do not have the model's inputs");
  for (std::size_t i = 0; i < model.inputs.size(); ++i) {
    check_input_shape(model.values[model.inputs[i]], facts.example[i]);
  }
  optimize_graph(model, operators, facts.example);
  extract_masks(model, operators, [&](const std::string& name, hiding_test hiding) {
    std::vector<std::string>& known = hiding == hides ? facts.masks : facts.infinite_masks;
    if (std::ranges::count(known, name) > 0) return true;
    const auto input = std::ranges::find(model.inputs, name, [&](value_id id) { return model.values[id].name; });
    if (data == nullptr || !holds_masks(*data, static_cast<std::size_t>(input - model.inputs.begin()), hiding))
      return false;
    known.push_back(name);
    return true;
  });
  optimize_graph(model, operators, facts.example);
  if (apply_patterns(model, operators,
                     std::array<pattern, 3>{scale_embedding_rows, move_rotary_sign, reshape_after_product<>})) {
    annotate(model, operators, facts.example);
  }
  make_names_unique(model);
  if (recognise_functions(model, operators, facts.example)) {
    optimize_graph(model, operators, facts.example);
    make_names_unique(model);
  }
  return result;
}

}  // namespace requant::detail
