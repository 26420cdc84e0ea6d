// From a document to a graph.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <requant/compass/ir/importer.hpp>
#include <requant/compass/ir/parse.hpp>
#include <requant/compass/ir/translate_layer.hpp>
#include <requant/core/work_meter.hpp>
#include <requant/files/file.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/missing_operators.hpp>

namespace requant::detail::compass {

/// One error lists all the layers that have no rule.
REQUANT_LAZY void require_rules(const document& source) {
  missing_operators missing;
  for_each_layer(source, [&](const layer& current) {
    if (current.is_input()) return;
    const std::optional<reader_rule> rule = reader_for(current.type);
    const bool is_exact = source.is_quantized && !current.is_float();
    if (!rule) {
      missing.add(current.type, current.name);
    } else if (is_exact && rule->action.import_exact == nullptr) {
      missing.add(text("quantized ", *rule->names.begin()), current.name);
    }
  });
  missing.report();
}

/// Makes a model take and give floats where its own inputs and outputs are codes.
REQUANT_LAZY void add_conversions(graph& model) {
  std::set<value_id> converted_codes;
  const auto floats_for = [&](value_id codes) {
    converted_codes.insert(codes);
    return model.add_value({.name = model.values[codes].name, .extents = model.values[codes].extents});
  };
  for (value_id& output : model.outputs) {
    if (!model.values[output].quantized) continue;
    const value_id codes = std::exchange(output, floats_for(output));
    model.nodes.push_back(
        {model.values[output].name + "/Dequantize", std::string(ops::dequantize::name), {codes}, {output}});
  }
  for (value_id& input : model.inputs) {
    if (!model.values[input].quantized || size_of(model.values[input].type) > 2) continue;
    const value_id codes = std::exchange(input, floats_for(input));
    model.nodes.push_front(
        {model.values[input].name + "/Quantize", std::string(ops::quantize::name), {input}, {codes}});
  }
  for (const value_id codes : converted_codes) {
    model.values[codes].name += ":codes";
  }
}

REQUANT_LAZY class importer {
 public:
  importer(const document& source, const registry& operators) : source_(source), operators_(operators) {}

  graph run() {
    const work_meter shared_by_all_layers;
    require_rules(source_);
    graph model = import_network(source_.main);
    add_conversions(model);
    compact_values(model);
    make_names_unique(model);
    return model;
  }

 private:
  graph import_network(const network& part) {
    layer_count_ += part.layers.size();
    require_node_count(layer_count_);
    const import_setting setting{operators_, source_.is_quantized,
                                 [this](const std::string& name) { return import_subgraph(name); }};
    graph model{.arithmetic = source_.is_quantized ? arithmetic_kind::compass : arithmetic_kind::exact};
    std::unordered_map<std::string_view, value_id> tensors;
    for (const layer& current : part.layers) {
      std::vector<value_id> operands;
      for (const port& bottom : current.bottoms) {
        operands.push_back(tensors.at(bottom.name));
      }
      const std::size_t first_new = model.nodes.size();
      const auto tops = within(describe(current), [&] { return import_layer(model, current, operands, setting); });
      count_nodes(model, first_new);
      for (std::size_t i = 0; i < tops.size(); ++i) {
        tensors[current.tops[i].name] = tops[i];
      }
    }
    for (const std::string& name : part.inputs) {
      model.inputs.push_back(tensors.at(name));
    }
    for (const std::string& name : part.outputs) {
      model.outputs.push_back(tensors.at(name));
    }
    sort_nodes(model);
    return model;
  }

  /// A layer of a few lines may be spelt out in thousands of nodes.
  void count_nodes(const graph& model, std::size_t first) {
    for (std::size_t position = first; position < model.nodes.size(); ++position) {
      const node& added = model.nodes[position];
      node_count_ += 1 + (added.is<ops::compass_layer>() ? added.bodies.front().nodes.size() : 0);
    }
    require_node_count(node_count_);
  }

  static std::vector<value_id> import_layer(graph& model, const layer& current, const std::vector<value_id>& operands,
                                            const import_setting& setting) {
    if (current.is_input()) {
      require(current.bottoms.empty() && current.tops.size() == 1, "it must have one output and no input");
      return {model.add_value(declared_value(current.top(), setting.is_quantized))};
    }
    const reader_rule rule = *reader_for(current.type);
    layer respelt = current;
    respelt.type = *rule.names.begin();
    return translate_layer(model, respelt, rule.action, operands, setting);
  }

  graph import_subgraph(const std::string& name) {
    const auto found = source_.subgraphs.find(name);
    require(found != source_.subgraphs.end(), "there is no subgraph '", name, "'");
    require(std::ranges::count(open_subgraphs_, name) == 0, "subgraph '", name, "' contains itself");
    require_nesting(open_subgraphs_.size() + 1);
    open_subgraphs_.push_back(name);
    graph body = import_network(found->second);
    open_subgraphs_.pop_back();
    return body;
  }

  const document& source_;
  const registry& operators_;
  std::vector<std::string> open_subgraphs_;
  std::size_t layer_count_ = 0;
  std::size_t node_count_ = 0;
};

REQUANT_API document read_document(const std::filesystem::path& text_path, const std::filesystem::path& binary_path) {
  const mapped_file contents(text_path);
  std::optional<mapped_file> constants;
  constant_reader binary([&] { return (constants ? *constants : constants.emplace(binary_path)).bytes(); });
  return within(text_path.string(), [&] { return parse_document(contents.text(), binary); });
}

REQUANT_API graph import_document(const document& source, const registry& operators) {
  return importer<>(source, operators).run();
}

}  // namespace requant::detail::compass
