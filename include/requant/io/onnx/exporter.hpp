// From a graph to an ONNX file's bytes.
#pragma once

#include <string>

#include <requant/io/onnx/export_rules.hpp>
#include <requant/runtime/missing_operators.hpp>

namespace requant::detail::onnx {

inline void write_nodes(graph_writer& out, const registry& operators) {
  for (const node& current : out.model.nodes) {
    const export_rule& rule = *find_export_rule(current.op);
    node_export subject(out, current, operators);
    subject.need_opset(rule.opset);
    within(describe(current), [&] { rule.write(subject); });
  }
}

/// An input or output that is quantized is declared as its codes.
inline message<model_field> export_model(const graph& model, const registry& operators) {
  check_structure(model);
  missing_operators missing;
  for_each_graph(model, [&](const graph& part) {
    for (const node& current : part.nodes) {
      require(!current.outputs.empty(), describe(current), " has no output");
      if (find_export_rule(current.op) == nullptr) missing.add(current.op, current.name);
    }
  });
  within("cannot be written as ONNX", [&] { missing.report(); });

  file_state file;
  message<graph_field> contents;
  contents.add(graph_field::name, "requant");
  graph_writer out(model, file, contents);
  const auto declare = [&](graph_field role, const value& declared) {
    contents.add(role, encode_value_info(declared.name, declared.type, declared.extents));
    file.value_names.claim(declared.name);
  };
  for (const value_id id : model.inputs) {
    declare(graph_field::input, model.values[id]);
    out.set_stored(id, {model.values[id].name});
  }
  for (const value_id id : model.outputs) {
    declare(graph_field::output, model.values[id]);
  }
  write_nodes(out, operators);
  for (const value_id id : model.outputs) {
    const std::string& name = model.values[id].name;
    const std::string result = out.stored(id);
    if (result != name)
      contents.add(graph_field::node, encode_node(file.node_names.claim(name), "Identity", {result}, {name}));
  }
  return encode_model(contents, file.opset);
}

}  // namespace requant::detail::onnx
