// Counting a model's float nodes and bytes.
#pragma once

#include <algorithm>
#include <iterator>

#include <requant/analysis/dataflow.hpp>
#include <requant/analysis/summary.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/rq_tensor.hpp>

namespace requant {

REQUANT_API std::vector<std::string> float_nodes(const graph& model, const registry& operators) {
  const std::vector<bool> is_planned = detail::known_when_planned(model, operators);
  const auto is_float = [&](value_id id) {
    return id != no_value && !is_planned[id] && is_floating(model.values[id].type);
  };
  const auto is_codes = [&](value_id id) { return id != no_value && model.values[id].quantized; };
  const auto is_live = [&](value_id id) { return id != no_value && !is_planned[id]; };
  const std::vector<bool> is_final = detail::only_handed_over(model, operators);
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
    const bool moves = detail::only_moves_data(current, operators);
    const bool is_boundary = (reads_given && (moves || operators.has(current, trait::quantizes))) ||
                             (writes_final && (moves || operators.has(current, trait::dequantizes)));
    const bool touches_floats =
        std::ranges::any_of(current.inputs, is_float) || std::ranges::any_of(current.outputs, is_float);
    if (touches_floats && !is_boundary && std::ranges::any_of(current.outputs, is_live)) names.push_back(current.name);
    for (const value_id id : current.outputs) {
      if (id != no_value) is_given[id] = reads_given && moves;
    }
    if (current.is<ops::table>() && std::ranges::all_of(current.outputs, is_codes)) continue;
    for (const graph& body : current.bodies) {
      std::ranges::move(float_nodes(body, operators), std::back_inserter(names));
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

REQUANT_API std::size_t parameter_bytes(const node& subject, const graph& model) {
  std::size_t bytes = attribute_bytes(subject);
  for (const value_id id : subject.inputs) {
    if (id != no_value) bytes += constant_bytes(model.values[id]);
  }
  return bytes;
}

}  // namespace detail

REQUANT_API std::size_t weight_bytes(const graph& model) {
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
