// The widths that follow from a graph's structure, before anything is measured.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>
#include <string>
#include <vector>

#include <requant/calibrate/statistics.hpp>
#include <requant/graph/structure.hpp>
#include <requant/passes/rotary.hpp>
#include <requant/pipeline/dataflow.hpp>
#include <requant/pipeline/recipe.hpp>

namespace requant::detail {

inline constexpr int wide_bits = 16;

/// Nothing reads a result that is only handed over, so it costs nothing to keep 16 bits of it.
inline void widen_outputs(const graph& model, recipe& choices) {
  const std::vector<bool> is_final = only_handed_over(model);
  for (std::size_t id = 0; id < is_final.size(); ++id) {
    if (is_final[id] && !model.values[id].constant) choices.value_bits[model.values[id].name] = wide_bits;
  }
}

/// Where an output joins parts of unlike ranges, such as boxes and scores, each part is dequantized on its own scale
/// and only then joined. Returns the names of those joins.
inline std::vector<std::string> keep_output_parts_apart(const graph& model, const model_statistics& statistics,
                                                        recipe& choices) {
  constexpr float unlike = 4;
  const std::vector<bool> is_final = only_handed_over(model);
  std::vector<bool> is_dequantized(model.values.size());
  const auto are_unlike = [&](const std::vector<value_id>& parts) {
    float least = std::numeric_limits<float>::infinity();
    float most = 0;
    for (const value_id id : parts) {
      const auto found = id == no_value ? statistics.end() : statistics.find(model.values[id].name);
      if (found == statistics.end() || !found->second.is_real) continue;
      const real_range range = found->second.extrema();
      least = std::min(least, std::max(-range.min, range.max));
      most = std::max({most, -range.min, range.max});
    }
    return most > unlike * least;
  };
  std::vector<std::string> joins;
  for (const node& current : model.nodes) {
    if (!only_moves_data(current) || !current.has_output(0) || !is_final[current.outputs[0]]) continue;
    const bool follows =
        std::ranges::any_of(current.inputs, [&](value_id id) { return id != no_value && is_dequantized[id]; });
    const bool starts = current.op == "Concat" && are_unlike(current.inputs);
    if (starts) joins.push_back(current.name);
    if (!starts && !follows) continue;
    choices.float_nodes.insert(current.name);
    for (const value_id id : current.outputs) {
      if (id != no_value) is_dequantized[id] = true;
    }
  }
  return joins;
}

/// The residual stream of a transformer carries a few channels that are many times larger than the rest, and a
/// normalisation then magnifies what rounding did to the rest. So its input, and the sums that lead to it, get 16 bits.
/// Returns how many values that makes.
inline std::size_t widen_residual_streams(const graph& model, recipe& choices) {
  std::size_t count = 0;
  for_each_graph(model, [&](const graph& part) {
    std::vector<bool> is_stream(part.values.size());
    for (const node& current : std::views::reverse(part.nodes)) {
      if (!current.has_input(0) || !current.has_output(0)) continue;
      if (is_normalisation(current)) is_stream[current.inputs[0]] = true;
      const value& result = part.values[current.outputs[0]];
      if (!is_stream[current.outputs[0]] || !is_floating(result.type)) continue;
      if (choices.value_bits.emplace(result.name, wide_bits).second) ++count;
      if (current.op != "Add" && !only_moves_data(current)) continue;
      for (const value_id id : current.inputs) {
        if (id != no_value) is_stream[id] = true;
      }
    }
  });
  return count;
}

/// A rotary embedding is one rotation, so its two products are kept wide and only their sum is rounded to 8 bits.
inline void widen_rotary_products(graph model, recipe& choices) {
  const rewriter links(model);
  for (const node& current : model.nodes) {
    if (!is_rotary_sum(current, links)) continue;
    for (const value_id product : current.inputs) {
      choices.value_bits[links[product].name] = wide_bits;
    }
  }
}

/// For each value, whether it is only rearranged on its way to the initial state of a recurrent layer.
inline std::vector<bool> leads_to_state(const graph& model) {
  std::vector<bool> is_state(model.values.size());
  for (const node& current : std::views::reverse(model.nodes)) {
    const auto is_marked = [&](value_id id) { return id != no_value && is_state[id]; };
    const bool moves_state = only_moves_data(current) && std::ranges::any_of(current.outputs, is_marked);
    for (std::size_t index = 0; index < current.inputs.size(); ++index) {
      const bool is_initial_state = is_recurrent(current) && (index == 5 || index == 6);
      if (current.has_input(index) && (moves_state || is_initial_state)) is_state[current.inputs[index]] = true;
    }
  }
  return is_state;
}

/// Whether a recurrent layer, at any depth, starts from a state that its graph is handed.
inline bool carries_state(const graph& model) {
  bool found = false;
  for_each_graph(model, [&](const graph& part) {
    const std::vector<bool> is_state = leads_to_state(part);
    found = found || std::ranges::any_of(part.inputs, [&](value_id id) { return is_state[id]; });
  });
  return found;
}

/// A recurrent layer's state is rounded again at every step, and its cell state dwarfs the rest. So what leads to the
/// initial state gets 16 bits, as the final state has.
inline void widen_recurrent_states(const graph& model, recipe& choices) {
  for_each_graph(model, [&](const graph& part) {
    const std::vector<bool> is_state = leads_to_state(part);
    for (std::size_t id = 0; id < is_state.size(); ++id) {
      if (is_state[id]) choices.value_bits[part.values[id].name] = wide_bits;
    }
  });
}

}  // namespace requant::detail
