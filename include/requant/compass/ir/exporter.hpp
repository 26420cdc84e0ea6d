// From a graph to a document.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/rules.hpp>
#include <requant/compass/ir/translate_layer.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/missing_operators.hpp>

namespace requant::detail::compass {

inline bool holds_codes(const graph& model) {
  bool found = false;
  for_each_graph(model, [&](const graph& part) {
    found |= std::ranges::any_of(part.values, [](const value& held) { return held.quantized.has_value(); });
  });
  return found;
}

/// A Table that stayed in floating point becomes the nodes of its body.
inline void spell_out_float_tables(graph& model) {
  for (node& current : std::exchange(model.nodes, {})) {
    if (current.is<ops::table>() && current.bodies.size() == 1 && !current.attributes.contains("entries")) {
      require(current.inputs.size() == 1 && current.bodies[0].inputs.size() == 1, detail::describe(current),
              ": the body is not a function of one number");
      current.inputs = splice(model, std::move(current.bodies[0]), current.inputs);
      current = {current.name, "Identity", current.inputs, current.outputs};
    }
    model.nodes.push_back(std::move(current));
  }
}

/// `extents` with 1 for a symbolic first axis.
inline std::optional<shape> for_one_sample(std::optional<shape> extents) {
  if (extents && !extents->empty() && extents->front() == dynamic_extent) extents->front() = 1;
  return extents;
}

/// Gives every value the shape that it has for a batch of one, and folds what follows from those shapes.
inline void fix_shapes(graph& model, const registry& operators) {
  spell_out_float_tables(model);
  for (const value_id id : model.inputs) {
    value& input = model.values[id];
    input.extents = for_one_sample(input.extents);
    require(has_fixed_shape(input), "input '", input.name, "' needs a fixed shape, but for its first axis");
  }
  std::set<value_id> only_noted;  // a run may give these other shapes, so none is measured now
  for (const node& current : model.nodes) {
    const bool reads_note = std::ranges::any_of(current.inputs, [&](value_id id) { return only_noted.contains(id); });
    const bool measures_note = reads_note && (current.is<ops::shape_of, ops::size>());
    if (!measures_note && settle(model, current, operators) && !reads_note) continue;
    std::ranges::remove_copy(current.outputs, std::inserter(only_noted, only_noted.end()), no_value);
  }
  drop_idle_nodes(model);
}

/// The Quantize that alone reads a float input of the model, if there is one.
inline node* host_conversion_of(const rewriter& links, value_id id) {
  node* reader = links.sole_user(id);
  return reader != nullptr && reader->is<ops::quantize>() && links.is_input(id) && is_floating(links[id].type)
             ? reader
             : nullptr;
}

/// The host converts floats to a quantized model's inputs, and its outputs back to floats.
inline void leave_conversions_to_host(graph& model) {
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

/// Writes the layer that a CompassLayer node keeps, between the node's present operands.
inline void write_enclosed(node_export& out, network_writer& writer) {
  layer kept = enclosed_layer(out.source);
  require(kept.bottoms.size() == out.source.inputs.size() && kept.tops.size() == out.source.outputs.size(),
          "its layer has other operands");
  for (std::size_t i = 0; i < kept.bottoms.size(); ++i) {
    kept.bottoms[i] = out.bottom(i);
  }
  for (std::size_t i = 0; i < kept.tops.size(); ++i) {
    kept.tops[i].name = out.top(i).name;
    writer.set_port(out.source.outputs[i], kept.tops[i]);
  }
  layer& added = out.add(kept.type, kept.bottoms, kept.tops);
  added.entries = std::move(kept.entries);
  added.constants = std::move(kept.constants);
}

/// Why a node cannot be written, if it cannot. Its operands must have fixed shapes; its bodies are not looked at.
inline std::optional<std::string> refusal_of(const graph& model, const node& subject, const registry& operators) {
  if (subject.is<ops::compass_layer>()) return std::nullopt;
  const layer_rule* rule = rule_for_node(subject.op);
  if (rule == nullptr) return "Compass has no such layer";
  document file{.is_quantized = model.arithmetic == arithmetic_kind::compass};
  export_setting setting{operators, file};
  network_writer writer(model, setting);
  node_export out(writer, subject, [](const graph&, const auto&) { return "body"; });
  try {
    rule->write(out);
  } catch (const error& cause) {
    return cause.what();
  }
  if (!out.keeps_bits()) return "Compass would round it differently";
  return std::nullopt;
}

class exporter {
 public:
  explicit exporter(const registry& operators) : setting_{operators, file_} {}

  document run(graph model, const std::string& name) {
    check_structure(model);
    const bool has_codes = holds_codes(model);
    require(!has_codes || model.arithmetic == arithmetic_kind::compass, "the model is quantized for the arithmetic '",
            model.arithmetic, "', and Compass would compute other integers; quantize it for 'compass'");
    file_.is_quantized = has_codes || model.arithmetic == arithmetic_kind::compass;
    fix_shapes(model, setting_.operators);
    leave_conversions_to_host(model);
    require_rules(model);
    missing_.report();
    file_.main = write_network(model, safe_name(name));
    return std::move(file_);
  }

 private:
  void require_rules(const graph& model) {
    for (const node& current : model.nodes) {
      if (!current.is<ops::compass_layer>() && rule_for_node(current.op) == nullptr)
        missing_.add(current.op, current.name);
    }
  }

  network write_network(const graph& model, std::string name) {
    network_writer writer(model, setting_);
    writer.result.name = std::move(name);
    for (const value_id id : model.inputs) {
      const port& top = writer.port_for(id);
      writer.add(top.name, "Input", {}, {top});
      writer.result.inputs.push_back(top.name);
    }
    for (const value_id id : model.outputs) {
      writer.result.outputs.push_back(writer.port_for(id).name);
    }
    for (const node& current : model.nodes) {
      within(detail::describe(current), [&] { write_node(writer, current); });
    }
    return std::move(writer.result);
  }

  void write_node(network_writer& writer, const node& current) {
    node_export out(writer, current,
                    [this](const graph& body, const auto& inputs) { return write_body(body, inputs); });
    if (current.is<ops::compass_layer>()) return write_enclosed(out, writer);
    rule_for_node(current.op)->write(out);
    require(out.keeps_bits(), "Compass would round it differently");
  }

  std::string write_body(graph body, const std::vector<port>& inputs) {
    require(inputs.size() == body.inputs.size(), "a body takes ", body.inputs.size(), " inputs, not ", inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      body.values[body.inputs[i]].extents = inputs[i].extents;
    }
    fix_shapes(body, setting_.operators);
    require_rules(body);
    missing_.report();
    std::string name = text("subgraph_", ++body_count_);
    file_.subgraphs[name] = write_network(body, name);
    return name;
  }

  document file_;
  export_setting setting_;
  missing_operators missing_;
  std::size_t body_count_ = 0;
};

}  // namespace requant::detail::compass
