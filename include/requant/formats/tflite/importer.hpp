// From a whole file to a graph.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/core/work_meter.hpp>
#include <requant/formats/tflite/import/arithmetic.hpp>
#include <requant/formats/tflite/import/circle.hpp>
#include <requant/formats/tflite/import/control.hpp>
#include <requant/formats/tflite/import/detection.hpp>
#include <requant/formats/tflite/import/functions.hpp>
#include <requant/formats/tflite/import/linear.hpp>
#include <requant/formats/tflite/import/movement.hpp>
#include <requant/formats/tflite/import/pooling.hpp>
#include <requant/formats/tflite/import/recurrent.hpp>
#include <requant/formats/tflite/import/shapes.hpp>
#include <requant/graph/structure.hpp>
#include <requant/runtime/missing_operators.hpp>

namespace requant::detail::tflite::reading {

/// Null if there is none.
REQUANT_LAZY const format_rule<operator_reader>* find_import_rule(std::string_view kind) {
  return find_rule({arithmetic_readers(), control_readers(), detection_readers(), function_readers(), linear_readers(),
                    movement_readers(), pooling_readers(), recurrent_readers(), shape_readers(), circle_readers()},
                   kind);
}

REQUANT_LAZY shape subgraphs_called_by(const table& operation) {
  const table options = operation[operator_fields::builtin_options];
  switch (operation[operator_fields::builtin_options_type]) {
    case if_options::type: return {options[if_options::then_subgraph_index], options[if_options::else_subgraph_index]};
    case while_options::type:
      return {options[while_options::cond_subgraph_index], options[while_options::body_subgraph_index]};
    case call_once_options::type: return {options[call_once_options::init_subgraph_index]};
    default: return {};
  }
}

/// Lists, in one error, the operators without a rule in subgraph 0 and in those that it calls.
REQUANT_LAZY void report_missing_rules(const destination& place) {
  missing_operators missing;
  std::set<std::int64_t> seen{0};
  for (shape waiting{0}; !waiting.empty();) {
    const table& subgraph = place.file.subgraph(waiting.back());
    waiting.pop_back();
    const subgraph_scope scope{place, subgraph[subgraph_fields::tensors]};
    const std::vector<table> operations = subgraph[subgraph_fields::operators];
    require_node_count(operations.size());
    for (std::size_t position = 0; position < operations.size(); ++position) {
      const std::string kind = place.file.kind_of(operations[position]);
      if (find_import_rule(kind) == nullptr) missing.add(kind, scope.operator_name(operations[position], position));
      for (const std::int64_t called : subgraphs_called_by(operations[position])) {
        if (seen.insert(called).second) waiting.push_back(called);
      }
    }
  }
  missing.report();
}

REQUANT_LAZY
std::vector<value_id> import_subgraph(destination place, std::int64_t index, const std::vector<value_id>& inputs) {
  require_nesting(++place.depth);
  const table& subgraph = place.file.subgraph(index);
  subgraph_scope scope{place, subgraph[subgraph_fields::tensors]};
  const std::vector<std::int32_t> parameters = subgraph[subgraph_fields::inputs];
  require(parameters.size() == inputs.size(), "subgraph ", index, " takes ", parameters.size(), " inputs, not ",
          inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const value declared = declared_value(numbered(scope.tensors, parameters[i], "tensor"));
    require(declared.type == place.model.values[inputs[i]].type, "input ", i, " of subgraph ", index, " is ",
            declared.type, ", not ", place.model.values[inputs[i]].type);
    settled_builder add(place.model, place.shared, declared.name);
    scope.values[parameters[i]] = add.relabel(inputs[i], declared.quantized);
  }

  const std::vector<table> operations = subgraph[subgraph_fields::operators];
  for (std::size_t position = 0; position < operations.size(); ++position) {
    require_node_count(++place.shared.nodes);
    const std::string kind = place.file.kind_of(operations[position]);
    const std::string name = scope.operator_name(operations[position], position);
    within(text("operator '", name, "' (", kind, ")"), [&] {
      const auto* rule = find_import_rule(kind);
      require(rule != nullptr, "it is not supported");
      operator_import in(scope, operations[position], name);
      rule->action(in);
    });
  }
  std::vector<value_id> outputs;
  for (const std::int32_t result : subgraph[subgraph_fields::outputs]) {
    outputs.push_back(scope.value_of(result));
  }
  return outputs;
}

/// The model's inputs or its outputs, named by the signature, or else by their tensors, or else by their places.
REQUANT_LAZY std::vector<value> ends_of(const model_file& file, bool are_inputs, name_pool& names) {
  const table& main = file.subgraph(0);
  const std::vector<table> tensors = main[subgraph_fields::tensors];
  const auto known_as = file.signature_names(are_inputs ? signature_fields::inputs : signature_fields::outputs);
  std::vector<value> ends;
  for (const std::int32_t index : main[are_inputs ? subgraph_fields::inputs : subgraph_fields::outputs]) {
    value end = declared_value(numbered(tensors, index, "tensor"));
    if (const auto found = known_as.find(index); found != known_as.end()) end.name = found->second;
    end.name = names.claim(end.name.empty() ? text(are_inputs ? "input_" : "output_", ends.size()) : end.name);
    require(!end.quantized || end.quantized->is_per_tensor(), "'", end.name, "' cannot have a scale for each channel");
    ends.push_back(std::move(end));
  }
  return ends;
}

REQUANT_LAZY graph import_model(const model_file& file, bool follows_micro, const registry& operators) {
  const work_meter meter;
  graph model;
  building shared{.operators = operators, .follows_micro = follows_micro};
  variable_map variables;
  const destination place{file, shared, model, &variables};
  report_missing_rules(place);

  name_pool names;
  std::vector<value_id> inputs;
  for (const value& end : ends_of(file, true, names)) {
    within(text("input '", end.name, "'"), [&] { element_count(end.extents.value()); });
    const value_id given = model.add_input(end.name, end.quantized ? dtype::float32 : end.type, end.extents);
    settled_builder add(model, shared, end.name);
    // The Identity keeps a QUANTIZE of the file's own from being taken for one of these conversions.
    inputs.push_back(add(end.quantized ? ops::quantize::name : ops::identity::name, {given}, {}, end.quantized));
  }
  const std::vector<value> ends = ends_of(file, false, names);
  require(!ends.empty(), "the model has no output");
  const std::vector<value_id> results = import_subgraph(place, 0, inputs);
  for (std::size_t i = 0; i < ends.size(); ++i) {
    settled_builder add(model, shared, ends[i].name);
    model.outputs.push_back(add(add[results[i]].quantized ? ops::dequantize::name : ops::identity::name, {results[i]}));
    model.values[model.outputs.back()].name = ends[i].name;
  }

  enclose_variables(model, variables);
  drop_idle_nodes(model);
  compact_values(model);
  bool has_codes = false;
  for_each_graph(model, [&](const graph& part) {
    has_codes =
        has_codes || std::ranges::any_of(part.values, [](const value& held) { return held.quantized.has_value(); });
  });
  if (has_codes) for_each_graph(model, [](graph& part) { part.arithmetic = arithmetic_kind::tflite; });
  make_names_unique(model);
  return model;
}

}  // namespace requant::detail::tflite::reading
