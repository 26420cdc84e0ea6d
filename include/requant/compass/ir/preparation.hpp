// Bringing a graph to the form that Compass IR has: fixed shapes, and codes at its ends.
#pragma once

#include <algorithm>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include <requant/analysis/infer.hpp>
#include <requant/compass/ir/translate_layer.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::compass {

REQUANT_LAZY bool holds_codes(const graph& model) {
  bool found = false;
  for_each_graph(model, [&](const graph& part) {
    found |= std::ranges::any_of(part.values, [](const value& held) { return held.quantized.has_value(); });
  });
  return found;
}

/// A Table that stayed in floating point becomes the nodes of its body.
REQUANT_LAZY void spell_out_float_tables(graph& model) {
  for (node& current : std::exchange(model.nodes, {})) {
    if (current.is<ops::table>() && current.bodies.size() == 1 && !current.attributes.contains("entries")) {
      require(current.inputs.size() == 1 && current.bodies[0].inputs.size() == 1, detail::describe(current),
              ": the body is not a function of one number");
      current.inputs = splice(model, std::move(current.bodies[0]), current.inputs);
      current = {current.name, std::string(ops::identity::name), current.inputs, current.outputs};
    }
    model.nodes.push_back(std::move(current));
  }
}

/// `extents` with 1 for a symbolic first axis.
REQUANT_LAZY std::optional<shape> for_one_sample(std::optional<shape> extents) {
  if (extents && !extents->empty() && extents->front() == dynamic_extent) extents->front() = 1;
  return extents;
}

/// Gives every value the shape that it has for a batch of one, and folds what follows from those shapes.
REQUANT_LAZY void fix_shapes(graph& model, const registry& operators) {
  spell_out_float_tables(model);
  for (const value_id id : model.inputs) {
    value& input = model.values[id];
    input.extents = for_one_sample(input.extents);
    require(has_static_shape(input), "input '", input.name, "' needs a fixed shape, but for its first axis");
  }
  std::set<value_id> only_noted;  // a run may give these other shapes, so none is measured now
  for (const node& current : model.nodes) {
    const bool reads_note = std::ranges::any_of(current.inputs, [&](value_id id) { return only_noted.contains(id); });
    const bool measures_note = reads_note && operators.has(current, trait::reads_shape);
    if (!measures_note && settle(model, current, operators) && !reads_note) continue;
    std::ranges::remove_copy(current.outputs, std::inserter(only_noted, only_noted.end()), no_value);
  }
  drop_idle_nodes(model);
}

/// The Quantize that alone reads a float input of the model, if there is one.
REQUANT_LAZY node* host_conversion_of(const rewriter& links, value_id id) {
  node* reader = links.sole_user(id);
  return reader != nullptr && reader->is<ops::quantize>() && links.is_input(id) && is_floating(links[id].type)
             ? reader
             : nullptr;
}

/// The host converts floats to a quantized model's inputs, and its outputs back to floats.
REQUANT_LAZY void leave_conversions_to_host(graph& model) {
  rewriter edit(model);
  for (value_id& output : model.outputs) {
    if (const node* conversion = edit.producer<ops::dequantize>(output)) {
      edit[conversion->inputs[0]].name = edit[output].name;
      output = conversion->inputs[0];
    }
  }
  for (value_id& input : model.inputs) {
    node* conversion = host_conversion_of(edit, input);
    if (conversion == nullptr) continue;
    edit[conversion->outputs[0]].name = edit[input].name;
    input = conversion->outputs[0];
    edit.erase(*conversion);
  }
  edit.finish();
}

}  // namespace requant::detail::compass
