// Operators that run subgraphs, and resource variables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tflite/import/movement.hpp>
#include <requant/formats/tflite/operator_import.hpp>

namespace requant::detail::tflite::reading {

REQUANT_LAZY value_id as_condition(settled_builder& add, const std::vector<value_id>& results) {
  require(results.size() == 1 && add[results.front()].type == dtype::boolean, "a condition must be one bool");
  return add.reshape(results.front(), {});
}

REQUANT_LAZY std::vector<value_id> body_inputs(settled_builder& inner, const operator_import& in,
                                               const std::vector<value_id>& operands) {
  std::vector<value_id> inputs;
  for (const value_id id : operands) {
    inputs.push_back(inner.input_like(in[id]));
  }
  return inputs;
}

/// Adds the nodes of a subgraph to the graph that `add` builds.
REQUANT_LAZY std::vector<value_id> call(settled_builder& add, const destination& place, std::int64_t index,
                                        const std::vector<value_id>& inputs) {
  std::vector<value_id> results = import_subgraph(place, index, inputs);
  add.skip_added_nodes();
  return results;
}

REQUANT_LAZY graph finished_body(graph body) {
  drop_idle_nodes(body);
  compact_values(body);
  return body;
}

REQUANT_LAZY void import_if(operator_import& in) {
  const table options = in.options<if_options>();
  const std::vector<value_id> operands = in.inputs_from(1);
  std::vector<std::optional<quantization>> codes;
  for (std::size_t index = 0; index < in.output_count(); ++index) {
    codes.push_back(in.output(index).quantized);
  }
  require(!codes.empty(), "it has no output");
  node choice{.op = std::string(ops::branch::name), .inputs = {as_condition(in, {in.input(0)})}};
  choice.inputs.insert(choice.inputs.end(), operands.begin(), operands.end());
  for (const auto branch : {if_options::then_subgraph_index, if_options::else_subgraph_index}) {
    graph body;
    settled_builder inner = in.inside(body);
    body.outputs = call(inner, in.scope.place.within_body(body), options[branch], body_inputs(inner, in, operands));
    require(body.outputs.size() == codes.size(), "a branch has ", body.outputs.size(), " outputs, not ", codes.size());
    for (std::size_t index = 0; index < codes.size(); ++index) {
      body.outputs[index] = inner.relabel(body.outputs[index], codes[index]);
    }
    choice.bodies.push_back(finished_body(std::move(body)));
  }
  finish_all(in, in.several(std::move(choice), codes));
}

/// The condition is computed once before the loop, and then at the end of each trip.
REQUANT_LAZY void import_while(operator_import& in) {
  const std::int64_t test = in.options<while_options>()[while_options::cond_subgraph_index];
  const std::int64_t trip = in.options<while_options>()[while_options::body_subgraph_index];
  const std::vector<value_id> states = in.inputs_from(0);
  require(!states.empty(), "it has no input");

  graph body;
  const destination inside = in.scope.place.within_body(body);
  settled_builder inner = in.inside(body);
  inner.input_like({in.make.name() + "/trip", dtype::int64, shape{}});
  inner.input_like({in.make.name() + "/goes_on", dtype::boolean, shape{}});
  std::vector<value_id> next = call(inner, inside, trip, body_inputs(inner, in, states));
  require(next.size() == states.size(), "its body has ", next.size(), " outputs, not ", states.size());
  std::vector<std::optional<quantization>> codes;
  for (std::size_t i = 0; i < next.size(); ++i) {
    require(inner[next[i]].type == in[states[i]].type && inner.extents(next[i]) == in.extents(states[i]), "state ", i,
            " changes its type or its shape");
    next[i] = inner.relabel(next[i], codes.emplace_back(in[states[i]].quantized));
  }
  body.outputs = {as_condition(inner, call(inner, inside, test, next))};
  body.outputs.insert(body.outputs.end(), next.begin(), next.end());

  node loop{.op = std::string(ops::loop::name),
            .inputs = {no_value, as_condition(in, call(in, in.scope.place.within_body(in.model), test, states))},
            .attributes = {{"states", static_cast<std::int64_t>(states.size())}},
            .bodies = {finished_body(std::move(body))}};
  loop.inputs.insert(loop.inputs.end(), states.begin(), states.end());
  finish_all(in, in.several(std::move(loop), codes));
}

// ---- Variables ----

REQUANT_LAZY void import_call_once(operator_import& in) {
  destination place = in.scope.place;
  place.variables = &in.variables();
  place.sets_first_values = true;
  call(in, place, in.options<call_once_options>()[call_once_options::init_subgraph_index], {});
}

REQUANT_LAZY void import_var_handle(operator_import& in) {
  const table options = in.options<var_handle_options>();
  const std::string container = options[var_handle_options::container];
  in.scope.handles[in.output_tensor(0)] =
      text("'", container, container.empty() ? "" : "/", options[var_handle_options::shared_name], "'");
}

REQUANT_LAZY const std::string& variable_name(const operator_import& in) {
  const auto found = in.scope.handles.find(in.input_tensor(0));
  require(found != in.scope.handles.end(), "input 0 does not come from a VAR_HANDLE");
  return found->second;
}

REQUANT_LAZY void import_read_variable(operator_import& in) {
  const auto found = in.variables().find(variable_name(in));
  require(found != in.variables().end(), "variable ", variable_name(in), " is read before it has a value");
  in.finish(in.scope.place.sets_first_values ? found->second.first : found->second.current);
}

REQUANT_LAZY void import_assign_variable(operator_import& in) {
  const std::string& name = variable_name(in);
  const value_id given = in.input(1);
  if (in.scope.place.sets_first_values) {
    require(in[given].constant && !in.variables().contains(name), "the first value of variable ", name,
            " must be one constant");
    in.variables()[name] = variable::starting_as(in.model, given);
    return;
  }
  variable& held = in.variables()[name];
  if (held.first == no_value) {
    held.current = given;
    return;
  }
  require(in[given].type == in[held.first].type && in.extents(given) == in.extents(held.first), "variable ", name,
          " changes its type or its shape");
  held.current = in.relabel(given, in[held.first].quantized);
}

REQUANT_LAZY rule_table<operator_reader> control_readers() {
  static constexpr format_rule<operator_reader> rules[] = {
      {"ASSIGN_VARIABLE", import_assign_variable}, {"CALL_ONCE", import_call_once},   {"IF", import_if},
      {"READ_VARIABLE", import_read_variable},     {"VAR_HANDLE", import_var_handle}, {"WHILE", import_while},
  };
  return rules;
}

}  // namespace requant::detail::tflite::reading
