// Drawing a graph in the DOT language.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include <requant/formats/dot.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>

namespace requant {
namespace detail {

/// `words` as they must stand between quotes to be drawn as they are, whatever they hold.
REQUANT_LAZY std::string dot_text(std::string_view words) {
  std::string escaped;
  for (const char letter : words) {
    if (letter == '&') {
      escaped += "&amp;";
    } else if (letter == '"' || letter == '\\') {
      escaped += {'\\', letter};
    } else {
      escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return escaped;
}

/// Such as "int8 ?x32x32x3".
REQUANT_LAZY std::string dot_type(const value& subject) {
  std::string axes;
  for (const std::int64_t extent : subject.extents.value_or(shape{})) {
    axes += text(axes.empty() ? " " : "x", extent == dynamic_extent ? "?" : text(extent));
  }
  return text(subject.type, axes);
}

/// The identifiers of a graph's shapes all start with `prefix`, so that no name has to be one.
REQUANT_LAZY void append_dot(std::string& out, const graph& model, const std::string& prefix) {
  const std::vector<std::size_t> producers = find_producers(model);
  const auto add_edge = [&](value_id id, const std::string& reader) {
    if (id == no_value || model.values[id].constant) return;
    const std::string source = producers[id] == no_node ? text(prefix, "in", id) : text(prefix, "node", producers[id]);
    out += text("  ", source, " -> ", reader, " [label=\"", dot_type(model.values[id]), "\"];\n");
  };
  const auto add_port = [&](const std::string& identifier, value_id id) {
    out += text("  ", identifier, " [shape=ellipse, label=\"", dot_text(model.values[id].name), "\"];\n");
  };

  for (const value_id id : model.inputs) {
    add_port(text(prefix, "in", id), id);
  }
  for (std::size_t position = 0; position < model.nodes.size(); ++position) {
    const node& current = model.nodes[position];
    const std::string identifier = text(prefix, "node", position);
    out += text("  ", identifier, " [label=\"", dot_text(current.op), "\\n", dot_text(current.name), "\"];\n");
    for (const value_id id : current.inputs) {
      add_edge(id, identifier);
    }
    for (std::size_t i = 0; i < current.bodies.size() && !current.is<ops::table>(); ++i) {
      out += text("  subgraph cluster_", identifier, "_", i, " {\n  label=\"", dot_text(current.name), ", body ", i,
                  "\";\n");
      append_dot(out, current.bodies[i], text(identifier, "_", i, "_"));
      out += "  }\n";
    }
  }
  for (std::size_t i = 0; i < model.outputs.size(); ++i) {
    add_port(text(prefix, "out", i), model.outputs[i]);
    add_edge(model.outputs[i], text(prefix, "out", i));
  }
}

}  // namespace detail

REQUANT_API std::string to_dot(const graph& model) {
  detail::check_structure(model);
  std::string out = "digraph {\n  node [shape=box];\n";
  detail::append_dot(out, model, "");
  return out + "}\n";
}

}  // namespace requant
