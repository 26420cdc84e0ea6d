// Sorting the nodes of a file, which may come in any order, so that each follows those that it reads from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include <requant/formats/onnx/messages.hpp>

namespace requant::detail::onnx {

/// An unnamed node is called after its first output, which does not change when other nodes come or go.
REQUANT_LAZY std::string name_of(const node_proto& source) {
  if (!source.name.empty()) return std::string(source.name);
  const auto output = std::ranges::find_if(source.outputs, [](std::string_view name) { return !name.empty(); });
  return std::string(output == source.outputs.end() ? source.op_type : *output);
}

REQUANT_LAZY std::vector<std::string_view> names_read_by(const node_proto& source);

/// The values of enclosing graphs that `body` uses, each once, in order of first use.
REQUANT_LAZY std::vector<std::string_view> outer_names(const graph_proto& body) {
  std::unordered_set<std::string_view> known{""};
  for (const value_info_proto& input : body.inputs) {
    known.insert(input.name);
  }
  for (const tensor_proto& initializer : body.initializers) {
    known.insert(initializer.name);
  }
  for (const sparse_tensor_proto& initializer : body.sparse_initializers) {
    known.insert(initializer.values.name);
  }
  for (const node_proto& source : body.nodes) {
    known.insert(source.outputs.begin(), source.outputs.end());
  }

  std::vector<std::string_view> outer;
  const auto use = [&](std::string_view name) {
    if (known.insert(name).second) outer.push_back(name);
  };
  for (const node_proto& source : body.nodes) {
    std::ranges::for_each(names_read_by(source), use);
  }
  std::ranges::for_each(body.outputs, use, &value_info_proto::name);
  return outer;
}

/// A node's inputs, then what its subgraphs use from outside.
REQUANT_LAZY std::vector<std::string_view> names_read_by(const node_proto& source) {
  std::vector<std::string_view> names = source.inputs;
  for (const attribute_proto& attribute : source.attributes) {
    if (attribute.graph) std::ranges::copy(outer_names(*attribute.graph), std::back_inserter(names));
  }
  return names;
}

/// A depth-first order, which is the file's own if that is valid. A cycle is refused.
REQUANT_LAZY std::vector<const node_proto*> sorted_nodes(std::span<const node_proto> nodes) {
  std::unordered_map<std::string_view, std::size_t> producers;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string_view output : nodes[index].outputs) {
      if (output.empty() || producers.emplace(output, index).second) continue;
      fail("node '", name_of(nodes[index]), "' writes '", output, "', which is already written");
    }
  }

  enum class progress : std::uint8_t { unseen, waiting, placed };
  struct waiting_node {
    std::size_t index;
    std::vector<std::string_view> unchecked_inputs;
  };
  std::vector<progress> states(nodes.size(), progress::unseen);
  std::vector<waiting_node> stack;
  const auto visit = [&](std::size_t index) {
    if (states[index] == progress::waiting) fail("node '", name_of(nodes[index]), "' is part of a cycle");
    if (states[index] == progress::placed) return;
    states[index] = progress::waiting;
    stack.push_back({index, names_read_by(nodes[index])});
  };

  std::vector<const node_proto*> order;
  for (std::size_t root = 0; root < nodes.size(); ++root) {
    for (visit(root); !stack.empty();) {
      auto& [index, unchecked_inputs] = stack.back();
      if (unchecked_inputs.empty()) {
        states[index] = progress::placed;
        order.push_back(&nodes[index]);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(unchecked_inputs.back());
      unchecked_inputs.pop_back();
      if (producer != producers.end()) visit(producer->second);
    }
  }
  return order;
}

}  // namespace requant::detail::onnx
