// From a graph to a document.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <requant/compass/ir/exporter.hpp>
#include <requant/compass/ir/preparation.hpp>
#include <requant/compass/ir/recoding.hpp>
#include <requant/compass/ir/writers.hpp>
#include <requant/files/file_pair.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/missing_operators.hpp>

namespace requant::detail::compass {

/// Writes the layer that a CompassLayer node keeps, between the node's present operands.
REQUANT_LAZY void write_enclosed(node_export& out, network_writer& writer) {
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

REQUANT_API std::optional<std::string> refusal_of(const graph& model, const node& subject, const registry& operators) {
  if (subject.is<ops::compass_layer>()) return std::nullopt;
  const node_writer write = writer_for(subject);
  if (write == nullptr) return "Compass has no such layer";
  document file{.is_quantized = model.arithmetic == arithmetic_kind::compass};
  export_setting setting{operators, file};
  network_writer writer(model, setting);
  node_export out(writer, subject, [](const graph&, const auto&) { return "body"; });
  try {
    write_with(write, out);
  } catch (const error& cause) {
    return cause.what();
  }
  if (!out.keeps_bits()) return "Compass would round it differently";
  return std::nullopt;
}

REQUANT_LAZY class exporter {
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
      if (!current.is<ops::compass_layer>() && writer_for(current) == nullptr) missing_.add(current.op, current.name);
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
    write_with(writer_for(current), out);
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

REQUANT_API document export_document(graph model, const std::string& name, const registry& operators) {
  return exporter<>(operators).run(std::move(model), name);
}

REQUANT_API void write_document(const document& model, const std::filesystem::path& text_path,
                                const std::filesystem::path& binary_path) {
  printer out(model.is_quantized);
  out.print(model.main, "model_name");
  for (const auto& named : model.subgraphs) {
    out.print(named.second, "subgraph_name");
  }
  file_pair files(text_path, binary_path);
  files.model.append(out.lines);
  files.constants.append(out.constants);
  files.commit();
}

}  // namespace requant::detail::compass
