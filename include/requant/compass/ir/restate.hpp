// Making a quantized graph compute what Compass will, where an operator's own integer form rounds in another way.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/epsilon.hpp>
#include <requant/compass/ir/preparation.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/compass/ir/writers.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/targets/common/host.hpp>

namespace requant::detail::compass {

/// Whether `shapes` are those that `fix_shapes` gives the inputs.
REQUANT_LAZY bool takes_fixed_shapes(const graph& model, std::span<const shape> shapes) {
  return std::ranges::equal(model.inputs, shapes, [&](value_id id, const shape& given) {
    return for_one_sample(model.values[id].extents) == given;
  });
}

REQUANT_LAZY class restater {
 public:
  restater(graph& model, const registry& operators) : model_(model), operators_(operators) {}

  /// Replaces the node at `position` if its layers round differently, and all have an exact import.
  bool replace(std::size_t position) {
    const node subject = model_.nodes[position];
    const node_writer write = writer_for(subject);
    if (write == nullptr) return false;
    document file{.is_quantized = true};
    export_setting names{operators_, file};
    network_writer writer(model_, names);
    node_export out(writer, subject, [](const graph&, const auto&) { return "body"; });
    try {
      write_with(write, out);
    } catch (const error&) {
      return false;  // writing the model reports it
    }
    if (out.keeps_bits() || !std::ranges::all_of(writer.result.layers, can_import)) return false;

    std::map<std::string, value_id, std::less<>> tensors;
    for (const value_id id : subject.inputs) {
      if (writer.has_port(id)) tensors[writer.port_for(id).name] = id;
    }
    for (const layer& current : writer.result.layers) {
      within(describe(current), [&] { append(current, tensors); });
    }
    model_.nodes[position].outputs.clear();
    for (const value_id id : subject.outputs) {
      if (id != no_value) take_over(tensors.at(writer.port_for(id).name), id, subject.name);
    }
    return true;
  }

 private:
  static bool can_import(const layer& subject) {
    const std::optional<reader_rule> rule = reader_for(subject.type);
    return rule && (subject.is_float() || rule->action.import_exact != nullptr);
  }

  void append(const layer& current, std::map<std::string, value_id, std::less<>>& tensors) {
    std::vector<value_id> operands;
    for (const port& bottom : current.bottoms) {
      operands.push_back(tensors.at(bottom.name));
    }
    const auto tops = translate_layer(model_, current, reader_for(current.type)->action, operands, {operators_, true});
    for (std::size_t i = 0; i < tops.size(); ++i) {
      tensors[current.tops[i].name] = tops[i];
    }
  }

  /// Has `original` hold what `computed` does. Its type or scale may be spelt otherwise.
  void take_over(value_id computed, value_id original, const std::string& name) {
    const value& wanted = model_.values[original];
    const bool keeps_type = model_.values[computed].type == wanted.type;
    std::vector<value_id>& last = model_.nodes.back().outputs;
    if (keeps_type && model_.values[computed].quantized == wanted.quantized && last == std::vector{computed}) {
      last.front() = original;
    } else if (keeps_type) {
      model_.nodes.push_back({name + "/Identity", std::string(ops::identity::name), {computed}, {original}});
    } else {
      model_.nodes.push_back({name + "/Cast",
                              std::string(ops::cast::name),
                              {computed},
                              {original},
                              {{"to", static_cast<std::int64_t>(wanted.type)}}});
    }
  }

  graph& model_;
  const registry& operators_;
};

/// The conversions at the inputs and outputs of a whole model stay with the host.
REQUANT_LAZY void restate_graph(graph& part, bool is_whole, const registry& operators,
                                std::vector<std::string>& replaced) {
  fix_shapes(part, operators);
  const auto keep_epsilon = [](node& root, graph_editor& edit) { return spell_out_epsilon(root, edit); };
  if (sweep_nodes(part, operators, keep_epsilon)) fix_shapes(part, operators);
  const auto share_codes = [&](node& root, graph_editor& edit) {
    if (!is_whole || !share_input_codes(root, edit)) return false;
    replaced.push_back(root.name);
    return true;
  };
  sweep_nodes(part, operators, share_codes);
  std::vector<bool> is_hosts;
  const rewriter links(part);
  for (const node& current : part.nodes) {
    const bool converts_input = current.is<ops::quantize>() && host_conversion_of(links, current.inputs[0]) == &current;
    const bool converts_output = current.is<ops::dequantize>() && links.users(current.outputs[0]).empty();
    is_hosts.push_back(is_whole && (converts_input || converts_output));
  }
  for (std::size_t position = 0; position < is_hosts.size(); ++position) {
    node& current = part.nodes[position];
    if (current.is<ops::branch, ops::loop>()) {
      for (graph& body : current.bodies) {
        for (std::size_t i = 2; current.is<ops::loop>() && i < std::min(body.inputs.size(), current.inputs.size());
             ++i) {
          body.values[body.inputs[i]].extents =
              part.values[current.inputs[i]].extents;  // in IR a state keeps its shape
        }
        const auto is_fixed = [&](value_id id) { return has_static_shape(body.values[id]); };
        if (std::ranges::all_of(body.inputs, is_fixed)) restate_graph(body, false, operators, replaced);
      }
    } else if (!is_hosts[position] && restater<>(part, operators).replace(position)) {
      replaced.push_back(current.name);
    }
  }
  sort_nodes(part);
  compact_values(part);
}

/// Replaces each node that Compass would round differently with the exact import of the layers that it is written as,
/// and returns their names. If there are any, the model's shapes become fixed.
REQUANT_LAZY std::vector<std::string> restate(graph& model, const registry& operators) {
  graph restated = model;
  std::vector<std::string> replaced;
  restate_graph(restated, true, operators, replaced);
  if (replaced.empty()) return {};
  make_names_unique(restated);
  model = std::move(restated);
  return replaced;
}

}  // namespace requant::detail::compass
