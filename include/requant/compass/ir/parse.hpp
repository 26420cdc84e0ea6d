// From the two files of Compass IR to a document whose layers are connected and in order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <iterator>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <requant/compass/ir/parse_layer.hpp>
#include <requant/graph/structure.hpp>

namespace requant::detail::compass {

/// Gives each bottom its producer's description, and puts producers first, moving as few layers as it can.
REQUANT_LAZY void connect_layers(network& part) {
  graph wiring;  // a node for each layer, with one more output that keeps it alive and tells which layer it is
  std::unordered_map<std::string_view, std::pair<value_id, const port*>> tensors;
  for (const layer& current : part.layers) {
    wiring.outputs.push_back(wiring.add_node(current.name, current.type, {}));
  }
  for (std::size_t i = 0; i < part.layers.size(); ++i) {
    for (const port& top : part.layers[i].tops) {
      const bool is_new = tensors.try_emplace(top.name, static_cast<value_id>(i), &top).second;
      if (!is_new) fail(describe(part.layers[i]), " writes '", top.name, "', which is already written");
    }
  }
  for (std::size_t i = 0; i < part.layers.size(); ++i) {
    for (port& bottom : part.layers[i].bottoms) {
      const auto found = tensors.find(bottom.name);
      if (found == tensors.end()) fail(describe(part.layers[i]), " reads '", bottom.name, "', which no layer writes");
      bottom = *found->second.second;
      wiring.nodes[i].inputs.push_back(found->second.first);
    }
  }
  for (const std::string& name : part.outputs) {
    require(tensors.contains(name), "'output_tensors' names '", name, "', which no layer writes");
  }
  sort_nodes(wiring);
  std::deque<layer> sorted;
  for (const node& current : wiring.nodes) {
    sorted.push_back(std::move(part.layers[current.outputs[0]]));
  }
  part.layers = std::move(sorted);
}

/// Without lists in the header, the inputs are the tops of Input layers, and the outputs those of layers nothing reads.
REQUANT_LAZY void complete_interface(network& part) {
  std::vector<std::string> given;
  std::set<std::string_view> read;
  for (const layer& current : part.layers) {
    if (current.is_input()) given.push_back(current.top().name);
    for (const port& bottom : current.bottoms) {
      read.insert(bottom.name);
    }
  }
  if (part.inputs.empty()) part.inputs = given;
  require(std::multiset(given.begin(), given.end()) == std::multiset(part.inputs.begin(), part.inputs.end()),
          "'input_tensors' is ", part.inputs, ", but the Input layers give ", given);
  if (!part.outputs.empty()) return;
  for (const layer& current : part.layers) {
    if (std::ranges::any_of(current.tops, [&](const port& top) { return read.contains(top.name); })) continue;
    std::ranges::transform(current.tops, std::back_inserter(part.outputs), &port::name);
  }
}

REQUANT_LAZY network parse_network(const section& header, std::string_view name_key, std::span<const section> sections,
                                   constant_reader& binary) {
  network part{.name = header.spelling(name_key)};
  require(!header.has("layer_id"), "a blank line must come between the header and the first layer");
  require(!sections.empty(), "there are no layers");
  if (header.has("input_tensors")) part.inputs = header.names("input_tensors");
  if (header.has("output_tensors")) part.outputs = header.names("output_tensors");
  if (header.has("dynamic_symbols")) part.symbols = header.names("dynamic_symbols");
  require_node_count(sections.size());
  for (const section& source : sections) {
    part.layers.push_back(parse_layer(source, binary));
  }
  complete_interface(part);
  connect_layers(part);
  require(!part.outputs.empty(), "there are no outputs");
  return part;
}

/// Nothing in the header tells. A float model may hold integer layers too, and a Quantize layer with its scale.
REQUANT_LAZY bool shows_quantization(const layer& subject) {
  const bool is_conversion = spelling::lower(subject.type) == "quantize";
  if (subject.is_float()) return is_conversion && subject.has("unquantifiable");
  const bool rescales = subject.has_constant("shift") || subject.word("shift_value", "0") != "0";
  return subject.has("unquantifiable") || subject.has_constant("lut") || rescales ||
         std::ranges::any_of(subject.tops, &port::is_scaled);
}

REQUANT_LAZY document parse_document(std::string_view contents, constant_reader& binary) {
  const std::vector<section> sections = split_sections(contents);
  require(!sections.empty() && sections.front().has("model_name"),
          "this is not Compass IR: it does not start with a header that has 'model_name'");
  require(!sections.front().flag("compat_quantized_model", false),
          "'compat_quantized_model' is not supported: such a model needs Arm China's library to convert it");

  document model;
  std::vector<section> main_layers;
  for (auto next = sections.begin() + 1; next != sections.end();) {
    const section& header = *next++;
    if (!header.has("subgraph_name") || header.has("layer_id")) {
      main_layers.push_back(header);
      continue;
    }
    const std::string& name = header.spelling("subgraph_name");
    within(text("subgraph '", name, "'"), [&] {
      const std::int64_t count = header.integer("layer_number");
      require(0 <= count && count <= sections.end() - next, "'layer_number' is ", count, ", but ",
              sections.end() - next, " sections follow");
      require(!model.subgraphs.contains(name), "it is defined twice");
      model.subgraphs[name] = parse_network(header, "subgraph_name", {next, next + count}, binary);
      next += count;
    });
  }
  model.main = parse_network(sections.front(), "model_name", main_layers, binary);

  name_pool names;
  for_each_layer(model, [&](layer& current) {
    current.name = names.claim(current.name);
    model.is_quantized |= shows_quantization(current);
  });
  return model;
}

}  // namespace requant::detail::compass
