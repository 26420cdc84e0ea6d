// A graph as lines of text, and the difference between two graphs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <requant/core/crc32.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

/// A few elements are written out. More are told apart by a checksum.
REQUANT_LAZY std::string spell(const tensor& contents) {
  constexpr std::size_t most_shown = 8;
  if (contents.size() > most_shown) return text(contents.type(), contents.extents(), "#", crc32_of(contents.bytes()));
  return is_floating(contents.type()) ? text(to_vector<float>(contents)) : text(to_vector<std::int64_t>(contents));
}

REQUANT_LAZY std::string spell(const attribute& setting) {
  const auto in_words = []<class Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, shared_tensor>) {
      return spell(*held);
    } else {
      return text(held);
    }
  };
  return std::visit(in_words, setting);
}

/// Such as "y: int8[-1, 10] scale 0.25 zero 3".
REQUANT_LAZY std::string declaration_of(const value& subject) {
  std::string words = text(subject.name, ": ", subject.type, subject.extents ? text(*subject.extents) : "");
  if (subject.quantized && subject.quantized->is_per_tensor()) {
    words +=
        text(" scale ", subject.quantized->per_tensor().scale, " zero ", subject.quantized->per_tensor().zero_point);
  }
  return words;
}

/// "outputs = Op(inputs, attributes)"
REQUANT_LAZY std::string line_of(const graph& model, const node& subject) {
  std::string results;
  for (const value_id id : subject.outputs) {
    if (id != no_value) results += text(results.empty() ? "" : ", ", declaration_of(model.values[id]));
  }
  std::string operands;
  const auto add = [&](const std::string& words) { operands += (operands.empty() ? "" : ", ") + words; };
  for (const value_id id : subject.inputs) {
    if (id == no_value) {
      add("_");
    } else {
      add(model.values[id].constant ? spell(*model.values[id].constant) : model.values[id].name);
    }
  }
  for (const auto& [name, setting] : subject.attributes) {
    add(text(name, "=", spell(setting)));
  }
  return text(results, " = ", subject.op, "(", operands, ")");
}

/// The arithmetic, then a line for each input and node. Those of bodies are indented.
REQUANT_LAZY std::vector<std::string> listing_of(const graph& model, const std::string& indent = "") {
  std::vector<std::string> lines;
  if (indent.empty()) lines.push_back(text("arithmetic ", model.arithmetic));
  for (const value_id id : model.inputs) {
    lines.push_back(text(indent, "input ", declaration_of(model.values[id])));
  }
  for (const node& current : model.nodes) {
    lines.push_back(indent + line_of(model, current));
    for (const graph& body : current.bodies) {
      const std::vector<std::string> inner = listing_of(body, indent + "  ");
      lines.insert(lines.end(), inner.begin(), inner.end());
    }
  }
  return lines;
}

/// The lines that only `before` has, each after "- ", then those that only `after` has, each after "+ ".
REQUANT_LAZY std::string difference_of(const graph& before, const graph& after) {
  std::string words;
  const auto add_missing = [&](std::string_view sign, const auto& lines, const auto& others) {
    const std::set<std::string_view> known(others.begin(), others.end());
    for (const std::string& line : lines) {
      if (!known.contains(line)) words += text(sign, line, "\n");
    }
  };
  const std::vector<std::string> old_lines = listing_of(before);
  const std::vector<std::string> new_lines = listing_of(after);
  add_missing("- ", old_lines, new_lines);
  add_missing("+ ", new_lines, old_lines);
  return words;
}

}  // namespace requant::detail
