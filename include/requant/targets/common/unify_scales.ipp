// Choosing the shared scale, and the values that take it.
#pragma once

#include <algorithm>
#include <iterator>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/recode.hpp>
#include <requant/targets/common/unify_scales.hpp>
#include <requant/targets/target.hpp>

namespace requant::detail {

/// The values that must change along with `start`, because nodes that keep their codes lead from one to another. None
/// if there are any more than `depth` nodes away.
REQUANT_LAZY std::optional<std::set<value_id>> values_sharing_codes(const rewriter& edit, value_id start, int depth) {
  std::set<value_id> found{start};
  for (std::vector<value_id> latest{start}; !latest.empty(); --depth) {
    if (depth < 0) return std::nullopt;
    std::vector<const node*> neighbours;
    for (const value_id id : std::exchange(latest, {})) {
      neighbours.insert(neighbours.end(), edit.users(id).begin(), edit.users(id).end());
      if (edit.producer(id) != nullptr) neighbours.push_back(edit.producer(id));
    }
    const auto has_same_codes = [&](value_id id) {
      return id != no_value && edit[id].quantized == edit[start].quantized;
    };
    for (const node* neighbour : neighbours) {
      if (std::ranges::none_of(neighbour->inputs, has_same_codes) ||
          std::ranges::none_of(neighbour->outputs, has_same_codes))
        continue;
      for (const auto* ids : {&neighbour->inputs, &neighbour->outputs}) {
        std::ranges::copy_if(*ids, std::back_inserter(latest),
                             [&](value_id id) { return has_same_codes(id) && found.insert(id).second; });
      }
    }
  }
  return found;
}

REQUANT_LAZY std::optional<float> scale_to_share(const node& subject, const graph_editor& edit,
                                                 const unified_scales& rule) {
  std::vector<float> scales;
  for (const value_id id : subject.inputs) {
    if (id == no_value || !edit[id].quantized) continue;
    if (!has_one_scale(edit[id])) return std::nullopt;
    scales.push_back(edit[id].quantized->per_tensor().scale);
  }
  const std::optional<quantization>& y = edit[subject.outputs[0]].quantized;
  if (scales.size() < 2 || edit.has(subject, trait::weighted)) return std::nullopt;
  const auto [smallest, largest] = std::ranges::minmax(scales);
  if (largest <= smallest * rule.threshold) return std::nullopt;
  switch (rule.choice) {
    case shared_scale::smallest: return smallest;
    case shared_scale::mean: return std::reduce(scales.begin(), scales.end()) / static_cast<float>(scales.size());
    case shared_scale::output: return y && y->is_per_tensor() ? std::optional(y->per_tensor().scale) : std::nullopt;
    case shared_scale::largest: break;
  }
  return largest;
}

/// `subject` is a node of `model`.
REQUANT_LAZY bool unify_inputs(graph& model, const registry& operators, const node& subject,
                               const unified_scales& rule) {
  const graph_editor links(model, operators);
  const std::optional<float> scale = scale_to_share(subject, links, rule);
  if (!scale) return false;
  std::set<value_id> changed;
  for (const value_id id : subject.inputs) {
    if (id == no_value || !links[id].quantized) continue;
    if (auto group = values_sharing_codes(links, id, rule.depth)) changed.merge(*group);
  }
  const std::vector<value_id> inputs = subject.inputs;
  const auto choose = [&](const node& reader, value_id id, const rewriter& edit) {
    quantization codes = *edit[id].quantized;
    if (changed.contains(id) || (&reader == &subject && std::ranges::count(inputs, id) > 0))
      codes.maps[0].scale = *scale;
    return codes;
  };
  return recode(model, operators, choose);
}

REQUANT_API pass unifying_pass(std::vector<unified_scales> rules) {
  const auto apply = [given = std::move(rules)](graph& model, const registry& operators) {
    std::vector<std::pair<std::string, const unified_scales*>> picked;
    for (const node& current : model.nodes) {
      const auto picks = [&](const unified_scales& rule) { return !rule.layers || rule.layers(current); };
      const auto rule = std::ranges::find_if(given, picks);
      if (rule != given.end() && current.has_input(1) && current.has_output(0))
        picked.emplace_back(current.name, &*rule);
    }
    bool changed = false;
    for (const auto& [name, rule] : picked) {
      const auto found = std::ranges::find(model.nodes, name, &node::name);
      if (found != model.nodes.end()) changed |= unify_inputs(model, operators, *found, *rule);
    }
    return changed;
  };
  return once(inexact({"unify-scales", 0, apply}));
}

}  // namespace requant::detail
