// Counting a model's float nodes and bytes.
#pragma once

#include <algorithm>
#include <optional>
#include <unordered_set>

#include <requant/analysis/annotate.hpp>
#include <requant/analysis/dataflow.hpp>
#include <requant/analysis/summary.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/rq_tensor.hpp>

namespace requant {
namespace detail {

/// For each node, whether it converts or rearranges the graph's own inputs or outputs.
REQUANT_LAZY std::vector<bool> boundary_nodes(const graph& model, const std::vector<bool>& is_planned,
                                              const registry& operators) {
  const std::vector<bool> is_final = only_handed_over(model, operators);
  std::vector<bool> is_given(model.values.size());  // an input, at most rearranged
  for (const value_id id : model.inputs) {
    is_given[id] = true;
  }
  std::vector<bool> is_boundary;
  for (const node& current : model.nodes) {
    const bool reads_given = std::ranges::all_of(
        current.inputs, [&](value_id id) { return id == no_value || is_planned[id] || is_given[id]; });
    const bool writes_final =
        std::ranges::all_of(current.outputs, [&](value_id id) { return id == no_value || is_final[id]; });
    const bool moves = only_moves_data(current, operators);
    is_boundary.push_back((reads_given && (moves || operators.has(current, trait::quantizes))) ||
                          (writes_final && (moves || operators.has(current, trait::dequantizes))));
    for (const value_id id : current.outputs) {
      if (id != no_value) is_given[id] = reads_given && moves;
    }
  }
  return is_boundary;
}

/// Whether planning a node works with the scales of its operands. One that only moves, picks or counts codes does not.
REQUANT_LAZY bool plans_with_scales(const node& subject, const graph& model, const registry& operators) {
  if (!subject.bodies.empty()) {
    return std::ranges::any_of(subject.bodies, [&](const graph& body) {
      return std::ranges::any_of(body.nodes,
                                 [&](const node& inner) { return plans_with_scales(inner, body, operators); });
    });
  }
  const auto is_codes = [&](value_id id) { return id != no_value && model.values[id].quantized; };
  if (std::ranges::none_of(subject.inputs, is_codes) && std::ranges::none_of(subject.outputs, is_codes)) return false;
  if (only_moves_data(subject, operators) || operators.has(subject, trait::reads_shape)) return false;
  const operator_entry* entry = operators.find(subject.op);
  return entry != nullptr && entry->rule != quantize_rule::pass_through && entry->rule != quantize_rule::index;
}

/// For each node, whether its shapes depend on data, and it or a node that follows from it is planned with scales.
REQUANT_LAZY std::vector<bool> replanning_nodes(const graph& model, const std::vector<bool>& is_boundary,
                                                const registry& operators) {
  std::vector<bool> leads_to_scales(model.nodes.size());
  std::vector<bool> is_read_so(model.values.size());  // by a node that leads to scales
  for (std::size_t position = model.nodes.size(); position-- > 0;) {
    const node& current = model.nodes[position];
    leads_to_scales[position] =
        (!is_boundary[position] && plans_with_scales(current, model, operators)) ||
        std::ranges::any_of(current.outputs, [&](value_id id) { return id != no_value && is_read_so[id]; });
    for (const value_id id : current.inputs) {
      if (id != no_value && leads_to_scales[position]) is_read_so[id] = true;
    }
  }
  std::vector<bool> replans(model.nodes.size());
  if (std::ranges::count(leads_to_scales, true) == 0) return replans;
  for (const std::size_t position : data_dependent_nodes(model, operators)) {
    replans[position] = leads_to_scales[position];
  }
  return replans;
}

/// Adds the float nodes of a graph and its bodies to `names`: all, or those of the reason `wanted`. A body whose shapes
/// depend on data makes its owner plan again, so it is the owner that counts for that.
REQUANT_LAZY void list_float_nodes(const graph& model, bool is_body, std::optional<float_use> wanted,
                                   const registry& operators, std::vector<std::string>& names) {
  const std::vector<bool> is_planned = known_when_planned(model, operators);
  const std::vector<bool> is_boundary = boundary_nodes(model, is_planned, operators);
  std::vector<bool> replans(model.nodes.size());
  if (!is_body && (!wanted || wanted == float_use::replanning))
    replans = replanning_nodes(model, is_boundary, operators);

  const auto is_live = [&](value_id id) { return id != no_value && !is_planned[id]; };
  const auto is_float = [&](value_id id) { return is_live(id) && is_floating(model.values[id].type); };
  const auto is_codes = [&](value_id id) { return id != no_value && model.values[id].quantized; };
  const auto reason_for = [&](std::size_t position) -> std::optional<float_use> {
    const node& current = model.nodes[position];
    if (std::ranges::none_of(current.outputs, is_live)) return std::nullopt;
    const bool touches_floats =
        std::ranges::any_of(current.inputs, is_float) || std::ranges::any_of(current.outputs, is_float);
    if (touches_floats && !is_boundary[position]) return float_use::operands;
    const operator_entry* entry = operators.find(current.op);
    if (entry != nullptr && entry->uses_floats != nullptr && entry->uses_floats(current, model))
      return float_use::inside;
    if (replans[position]) return float_use::replanning;
    return std::nullopt;
  };
  for (std::size_t position = 0; position < model.nodes.size(); ++position) {
    const node& current = model.nodes[position];
    const std::optional<float_use> reason = reason_for(position);
    if (reason && (!wanted || reason == wanted)) names.push_back(current.name);
    if (current.is<ops::table>() && std::ranges::all_of(current.outputs, is_codes)) continue;
    if (std::ranges::none_of(current.outputs, is_live)) continue;  // the planner folds it, bodies and all
    for (const graph& body : current.bodies) {
      list_float_nodes(body, true, wanted, operators, names);
    }
  }
}

REQUANT_LAZY std::size_t constant_bytes(const value& held, std::optional<int> least_bits = {}) {
  constexpr std::size_t multiplier_bytes = 5;
  if (!held.constant) return 0;
  const std::size_t multipliers = held.quantized && size_of(held.type) <= 2 ? held.quantized->maps.size() : 0;
  std::size_t bytes = stored_bytes(*held.constant, held.quantized);
  if (const std::optional<int> width = packed_width(held.type, held.quantized); width && least_bits) {
    const unsigned rounded = std::bit_ceil(static_cast<unsigned>(std::max(*width, *least_bits)));
    bytes = static_cast<std::size_t>(packed_bytes(held.constant->size(), static_cast<int>(rounded)));
  }
  return bytes + multiplier_bytes * multipliers;
}

REQUANT_LAZY std::size_t attribute_bytes(const node& subject) {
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

REQUANT_API std::size_t weight_bytes_in_file(const graph& model, std::optional<int> least_bits) {
  std::size_t bytes = 0;
  for_each_graph(model, [&](const graph& part) {
    std::unordered_set<const tensor*> counted;
    for (const value& held : part.values) {
      if (held.constant && counted.insert(held.constant.get()).second) bytes += constant_bytes(held, least_bits);
    }
    for (const node& current : part.nodes) {
      bytes += attribute_bytes(current);
    }
  });
  return bytes;
}

}  // namespace detail

REQUANT_API std::vector<std::string> float_nodes(const graph& model, const registry& operators) {
  std::vector<std::string> names;
  detail::list_float_nodes(model, false, std::nullopt, operators, names);
  return names;
}

REQUANT_API std::vector<std::string> float_nodes(const graph& model, float_use reason, const registry& operators) {
  std::vector<std::string> names;
  detail::list_float_nodes(model, false, reason, operators, names);
  return names;
}

REQUANT_API std::size_t weight_bytes(const graph& model) { return detail::weight_bytes_in_file(model, std::nullopt); }

}  // namespace requant
