// From a graph to an ONNX file's bytes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <requant/files/output_file.hpp>
#include <requant/formats/common/wide_as_float.hpp>
#include <requant/formats/onnx/consumers.hpp>
#include <requant/formats/onnx/export_rules.hpp>
#include <requant/formats/onnx/spell_out.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY void write_nodes(graph_writer& out, const registry& operators) {
  for (const node& current : out.model.nodes) {
    node_export subject(out, current, operators);
    within(describe(current), [&] { find_export_rule(current.op)->action(subject); });
  }
}

/// A model that is encoded, but for its large constants.
class exported_model {
 public:
  REQUANT_LAZY exported_model(message<graph_field> contents, file_state file)
      : contents_(std::move(contents)), file_(std::move(file)) {}

  /// About what it takes in one file.
  REQUANT_LAZY std::uint64_t bytes() const noexcept {
    std::uint64_t total = contents_.bytes().size();
    for (const large_constant& constant : file_.large_constants) {
      total += constant.started.bytes().size() + constant.raw_data.size();
    }
    return total;
  }

  REQUANT_LAZY message<model_field> in_one_file() && {
    for (large_constant& constant : file_.large_constants) {
      large_constant taken = std::move(constant);
      contents_.add(graph_field::initializer, taken.started.add(tensor_field::raw_data, taken.raw_data));
    }
    return encode_model(contents_, file_.opset);
  }

  /// Writes the large constants to `data`, which the model calls `location`. Each starts a page, so it can be mapped.
  REQUANT_LAZY message<model_field> with_external_data(output_file& data, std::string_view location) && {
    constexpr std::uint64_t page = 4096;
    for (large_constant& constant : file_.large_constants) {
      const std::uint64_t offset = (data.size() + page - 1) / page * page;
      data.write(offset, std::as_bytes(std::span(constant.raw_data)));
      refer_to_external_data(constant.started, location, offset, constant.raw_data.size());
      contents_.add(graph_field::initializer, constant.started);
    }
    return encode_model(contents_, file_.opset);
  }

 private:
  message<graph_field> contents_;
  file_state file_;
};

/// An input or output that is quantized is declared as its codes.
REQUANT_LAZY exported_model export_model(const graph& source, onnx_consumer consumer, const registry& operators) {
  check_structure(source);
  graph spelt = spelt_out(with_wide_as_float(source), operators);
  const auto has_rule = [](const node& current) {
    require(!current.outputs.empty(), describe(current), " has no output");
    return find_export_rule(current.op) != nullptr;
  };
  missing_operators missing;
  note_missing_rules(spelt, has_rule, missing);
  within("cannot be written as ONNX", [&] { missing.report(); });

  const graph model = restated_for(consumer, std::move(spelt), operators);
  file_state file;
  file.value_names.claim("");  // which stands for an input that is left out
  message<graph_field> contents;
  contents.add(graph_field::name, "requant");
  graph_writer out(model, file, contents, operators);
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
  return {std::move(contents), std::move(file)};
}

}  // namespace requant::detail::onnx
