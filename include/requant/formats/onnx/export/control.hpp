// Export rules for the operators with bodies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/onnx/node_export.hpp>

namespace requant::detail::onnx {

/// A Table is written as the function that it stands for.
REQUANT_LAZY void export_table(node_export& out) {
  require(out.source.bodies.size() == 1, "a table that does not record its function cannot be written");
  const graph& body = out.source.bodies[0];
  require(body.inputs.size() == 1 && body.outputs.size() == 1, "the body is not a function of one number");
  graph_writer inner(body, out.writer.file, out.writer.contents, out.operators);
  inner.set_stored(body.inputs[0], {out.operands().at(0)});
  write_nodes(inner, out.operators);
  out.finish({inner.stored(body.outputs[0])});
}

/// The first `declared` inputs of a body are its own; the rest are the node's last inputs, which ONNX reads by name.
REQUANT_LAZY message<graph_field> encode_body(node_export& out, const graph& body, std::size_t declared) {
  require(declared <= body.inputs.size() && body.inputs.size() - declared <= out.source.inputs.size(),
          "a body has other inputs");
  message<graph_field> contents;
  contents.add(graph_field::name, out.writer.file.node_names.claim(out.source.name + "/body"));
  graph_writer inner(body, out.writer.file, contents, out.operators);
  for (std::size_t index = 0; index < body.inputs.size(); ++index) {
    const value& input = body.values[body.inputs[index]];
    const std::string name =
        index < declared ? out.writer.file.value_names.claim(input.name)
                         : out.writer.stored(out.input_id(out.source.inputs.size() - body.inputs.size() + index));
    const std::optional<shape> extents = index < 2 ? std::optional(shape{}) : std::nullopt;  // a trip and a condition
    if (index < declared) contents.add(graph_field::input, encode_value_info(name, input.type, extents));
    inner.set_stored(body.inputs[index], {name});
  }
  write_nodes(inner, out.operators);
  for (const value_id id : body.outputs) {
    const std::string name = inner.add(body.values[id].name, "Identity", {inner.stored(id)});
    contents.add(graph_field::output, message<value_info_field>().add(value_info_field::name, name));
  }
  return contents;
}

/// Codes pass into and out of bodies as they are. Returns the names of the results.
REQUANT_LAZY std::vector<std::string> add_control_flow(node_export& out, std::size_t passed,
                                                       const std::map<std::string_view, message<graph_field>>& bodies) {
  std::vector<std::string> inputs;
  for (std::size_t index = 0; index < passed; ++index) {
    inputs.push_back(out.source.has_input(index) ? out.writer.stored(out.input_id(index)) : "");
  }
  return out.add_main(out.source.op, inputs, bodies);
}

REQUANT_LAZY void finish_stored(const node_export& out, const std::vector<std::string>& results) {
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (out.source.has_output(index)) out.writer.set_stored(out.source.outputs[index], {results[index]});
  }
}

REQUANT_LAZY void export_if(node_export& out) {
  require(out.source.bodies.size() == 2, "expected two branches");
  finish_stored(out, add_control_flow(out, 1,
                                      {{"then_branch", encode_body(out, out.source.bodies[0], 0)},
                                       {"else_branch", encode_body(out, out.source.bodies[1], 0)}}));
}

/// ONNX's Loop stacks along axis 0, so a Transpose follows for any other.
REQUANT_LAZY void export_loop(node_export& out) {
  const auto op = out.as<ops::loop>();
  out.drop({"states", "scan_output_axes"});
  require(out.source.bodies.size() == 1 && op.states >= 0, "expected one body");
  const auto passed = static_cast<std::size_t>(2 + op.states);
  std::vector<std::string> results =
      add_control_flow(out, passed, {{"body", encode_body(out, out.source.bodies[0], passed)}});
  for (std::size_t stack = 0; stack < op.scan_output_axes.size(); ++stack) {
    const std::size_t index = static_cast<std::size_t>(op.states) + stack;
    if (op.scan_output_axes[stack] == 0 || !out.source.has_output(index)) continue;
    const std::optional<std::size_t> rank = out.writer.rank_of(out.output_id(index));
    require(rank.has_value(), "the rank of '", out.output(index).name, "' is not known");
    results[index] =
        out.add("Transpose", {results[index]}, {{"perm", order_moving(0, op.scan_output_axes[stack], *rank)}});
  }
  finish_stored(out, results);
}

REQUANT_LAZY rule_table<node_writer> control_writers() {
  static constexpr format_rule<node_writer> rules[] = {
      {ops::branch::name, export_if},
      {ops::loop::name, export_loop},
      {ops::table::name, export_table},
  };
  return rules;
}

}  // namespace requant::detail::onnx
