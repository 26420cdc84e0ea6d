// Nodes that run bodies.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <requant/formats/cpp/body_writer.hpp>
#include <requant/ops/control/body_operands.hpp>
#include <requant/ops/control/family.hpp>
#include <requant/ops/lines.hpp>

namespace requant::detail::cpp {

/// Whether the node has to compute an output.
REQUANT_LAZY bool is_computed(const layer_writer& layer, std::size_t index) {
  return layer.source.has_output(index) && !layer.context.output(index).constant &&
         layer.context.output(index).size() > 0;
}

/// Runs a body on the node's inputs from `first_input` on. Its outputs are the node's.
REQUANT_LAZY void write_run(layer_writer& layer, body_writer& body, std::size_t first_input,
                            std::string_view indent = "") {
  for (std::size_t i = first_input; i < layer.source.inputs.size(); ++i) {
    body.bind(i - first_input, i);
  }
  body.write_calls(indent);
  for (std::size_t i = 0; i < layer.source.outputs.size(); ++i) {
    if (!is_computed(layer, i)) continue;
    const std::string result = body.output(i);
    write_copy(layer, result, layer.output_span(i), indent);
  }
}

/// A CompassLayer, or a Table of wide numbers.
REQUANT_LAZY void write_only_body(layer_writer& layer) {
  const operand& x = layer.context.input(0);
  body_writer body(layer, 0, {{x.type, x.extents}});  // only a Table's is not planned yet
  body_writer::share_memory(layer, {&body});
  write_run(layer, body, 0);
}

REQUANT_LAZY void write_branch(layer_writer& layer) {
  if (const shared_tensor& condition = layer.context.input(0).constant) {
    body_writer taken(layer, is_true(condition->bytes()) ? 0 : 1);
    body_writer::share_memory(layer, {&taken});
    return write_run(layer, taken, 1);
  }
  body_writer if_true(layer, 0);
  body_writer if_false(layer, 1);
  body_writer::share_memory(layer, {&if_true, &if_false});
  layer.statement("if (", layer.input_span(0), "[0]) {");
  write_run(layer, if_true, 1, "  ");
  layer.statement("} else {");
  write_run(layer, if_false, 1, "  ");
  layer.statement("}");
}

/// Runs a body on `states`, which are its inputs from `first_input` on and take its outputs from `first_output` on.
/// They lie apart from the body, whose outputs may be its inputs in another order. Its later inputs are the node's.
REQUANT_LAZY void write_step(layer_writer& layer, body_writer& body, const std::vector<std::string>& states,
                             std::size_t first_input, std::size_t first_output, std::string_view indent) {
  for (std::size_t i = first_input + states.size(); i < layer.source.inputs.size(); ++i) {
    body.bind(i, i);
  }
  for (std::size_t i = 0; i < states.size(); ++i) {
    write_copy(layer, states[i], body.input(first_input + i), indent);
  }
  body.write_calls(indent);
  for (std::size_t i = 0; i < states.size(); ++i) {
    write_copy(layer, body.output(first_output + i), states[i], indent);
  }
}

REQUANT_LAZY void write_with_state(layer_writer& layer) {
  body_writer body(layer, 0);
  body_writer::share_memory(layer, {&body});
  const std::string has_run = layer.state(dtype::boolean, 1);
  std::vector<std::string> states(static_cast<std::size_t>(layer.as<ops::with_state>().states));
  layer.statement("if (!", has_run, "[0]) {");
  for (std::size_t i = 0; i < states.size(); ++i) {
    states[i] = layer.state(layer.context.input(i).type, layer.context.input(i).size());
    write_copy(layer, layer.input_span(i), states[i], "  ");
  }
  layer.statement("  ", has_run, "[0] = true;");
  layer.statement("}");
  write_step(layer, body, states, 0, 0, "");
  for (std::size_t i = 0; i < layer.source.outputs.size(); ++i) {
    if (!is_computed(layer, i)) continue;
    const std::string result = body.output(states.size() + i);
    write_copy(layer, result, layer.output_span(i));
  }
}

/// Copies a trip's slice to its place in output `index`, which stacks them along `axis`.
REQUANT_LAZY void write_stacking(layer_writer& layer, const std::string& slice, std::size_t index, std::int64_t axis) {
  const line_shape stack = split_operand(layer.context.output(index), axis);
  layer.statement("  for (std::size_t i = 0; i < ", stack.outer, "; ++i) {");
  layer.statement("    std::copy_n(&", slice, "[i * ", stack.inner, "], ", stack.inner, ", &", layer.output_span(index),
                  "[(i * ", stack.extent, " + static_cast<std::size_t>(trip)) * ", stack.inner, "]);");
  layer.statement("  }");
}

REQUANT_LAZY void write_loop_node(layer_writer& layer) {
  const auto op = layer.as<ops::loop>();
  body_writer body(layer, 0);
  body_writer::share_memory(layer, {&body});
  std::vector<std::string> states(static_cast<std::size_t>(op.states));
  for (std::size_t i = 0; i < states.size(); ++i) {
    states[i] = layer.temporary(layer.context.input(2 + i).type, layer.context.input(2 + i).size());
    write_copy(layer, layer.input_span(2 + i), states[i]);
  }

  const bool has_condition = layer.source.has_input(1);
  std::string goes_on = has_condition ? "goes_on" : "";
  if (has_condition) layer.statement("bool goes_on = ", layer.input_span(1), "[0];");
  if (layer.source.has_input(0)) goes_on += text(has_condition ? " && " : "", "trip < ", layer.input_span(0), "[0]");
  layer.statement("for (std::int64_t trip = 0; ", goes_on, "; ++trip) {");
  layer.statement("  ", body.input(0), "[0] = trip;");
  write_step(layer, body, states, 2, 1, "  ");
  for (std::size_t i = states.size(); i < layer.source.outputs.size(); ++i) {
    const std::int64_t axis = op.scan_output_axes.empty() ? 0 : op.scan_output_axes[i - states.size()];
    if (is_computed(layer, i)) write_stacking(layer, body.output(1 + i), i, axis);
  }
  if (has_condition) layer.statement("  goes_on = ", body.output(0), "[0];");
  layer.statement("}");

  for (std::size_t i = 0; i < states.size(); ++i) {
    if (is_computed(layer, i)) write_copy(layer, states[i], layer.output_span(i));
  }
}

}  // namespace requant::detail::cpp
