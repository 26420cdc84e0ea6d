// Facts about a model as a whole.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

#include <requant/analysis/dataflow.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/boundary.hpp>
#include <requant/runtime/rq_tensor.hpp>

namespace requant {

/// The names of the nodes that compute in floating point while the model runs. Converting and rearranging the model's
/// own inputs and outputs does not count, nor does what the planner folds. A model with none is integer-only.
inline std::vector<std::string> float_nodes(const graph& model) {
  const std::vector<bool> is_planned = detail::known_when_planned(model);
  const auto is_float = [&](value_id id) {
    return id != no_value && !is_planned[id] && is_floating(model.values[id].type);
  };
  const auto is_codes = [&](value_id id) { return id != no_value && model.values[id].quantized; };
  const auto is_live = [&](value_id id) { return id != no_value && !is_planned[id]; };
  const std::vector<bool> is_final = detail::only_handed_over(model);
  std::vector<bool> is_given(model.values.size());  // an input, at most rearranged
  for (const value_id id : model.inputs) {
    is_given[id] = true;
  }

  std::vector<std::string> names;
  for (const node& current : model.nodes) {
    const bool reads_given =
        std::ranges::all_of(current.inputs, [&](value_id id) { return !is_live(id) || is_given[id]; });
    const bool writes_final =
        std::ranges::all_of(current.outputs, [&](value_id id) { return id == no_value || is_final[id]; });
    const bool moves = detail::only_moves_data(current);
    const bool is_boundary = (reads_given && (moves || detail::quantizes(current))) ||
                             (writes_final && (moves || detail::dequantizes(current)));
    const bool touches_floats =
        std::ranges::any_of(current.inputs, is_float) || std::ranges::any_of(current.outputs, is_float);
    if (touches_floats && !is_boundary && std::ranges::any_of(current.outputs, is_live)) names.push_back(current.name);
    for (const value_id id : current.outputs) {
      if (id != no_value) is_given[id] = reads_given && moves;
    }
    if (current.is<ops::table>() && std::ranges::all_of(current.outputs, is_codes)) continue;
    for (const graph& body : current.bodies) {
      std::ranges::move(float_nodes(body), std::back_inserter(names));
    }
  }
  return names;
}

namespace detail {

inline std::size_t constant_bytes(const value& held) {
  constexpr std::size_t multiplier_bytes = 5;
  if (!held.constant) return 0;
  const std::size_t multipliers = held.quantized && size_of(held.type) <= 2 ? held.quantized->maps.size() : 0;
  return stored_bytes(*held.constant, held.quantized) + multiplier_bytes * multipliers;
}

inline std::size_t attribute_bytes(const node& subject) {
  std::size_t bytes = 0;
  for (const auto& setting : subject.attributes) {
    if (const auto* contents = std::get_if<shared_tensor>(&setting.second)) bytes += (*contents)->bytes().size();
  }
  return bytes;
}

/// The part of `weight_bytes` that one node reads.
inline std::size_t parameter_bytes(const node& subject, const graph& model) {
  std::size_t bytes = attribute_bytes(subject);
  for (const value_id id : subject.inputs) {
    if (id != no_value) bytes += constant_bytes(model.values[id]);
  }
  return bytes;
}

}  // namespace detail

/// What the parameters take once packed: weights at their width, biases, tables, and a 32-bit multiplier with its shift
/// for each scale of a weight.
inline std::size_t weight_bytes(const graph& model) {
  std::size_t bytes = 0;
  detail::for_each_graph(model, [&](const graph& part) {
    for (const value& held : part.values) {
      bytes += detail::constant_bytes(held);
    }
    for (const node& current : part.nodes) {
      bytes += detail::attribute_bytes(current);
    }
  });
  return bytes;
}

}  // namespace requant
