// What a rule sees of a node that ONNX does not have, while it spells that out in operators that ONNX has.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/common/export_context.hpp>
#include <requant/formats/common/node_builder.hpp>
#include <requant/formats/common/rule_table.hpp>

namespace requant::detail::onnx {

/// Nodes are appended to the graph, from which the node itself has been taken.
class node_spelling : public export_context {
 public:
  node_spelling(graph& target, const node& subject, bool is_whole_model)
      : export_context(target, subject), part(target), make(target, subject.name), is_in_body(!is_whole_model) {}

  graph& part;
  node_builder make;
  bool is_in_body;

  /// Gives a new value the type and the codes of `like`.
  REQUANT_LAZY value_id labelled(value_id id, const value& like) const {
    part.values[id].type = like.type;
    part.values[id].quantized = like.quantized;
    return id;
  }

  /// A node whose result has the type and the codes of its first operand.
  REQUANT_LAZY value_id move(std::string_view op, const std::vector<value_id>& operands,
                             attribute_map attributes = {}) const {
    return labelled(make(op, operands, std::move(attributes)), part.values[operands.front()]);
  }

  /// Codes as floats. Anything else stays as it is.
  REQUANT_LAZY value_id reals(value_id x) const {
    return part.values[x].quantized ? make(ops::dequantize::name, {x}) : x;
  }

  /// The inverse, for the codes of `like`.
  REQUANT_LAZY value_id codes(value_id x, const value& like) const {
    return like.quantized ? labelled(make(ops::quantize::name, {x}), like) : x;
  }

  /// The stored numbers of `x`, as plain integers of `type`.
  REQUANT_LAZY value_id stored(value_id x, dtype type) const {
    return make.cast(labelled(make(ops::identity::name, {x}), {.type = part.values[x].type}), type);
  }

  /// Adds a node that writes the outputs of the one that is spelt out.
  REQUANT_LAZY void become(std::string_view op, std::vector<value_id> operands, attribute_map attributes = {}) const {
    part.nodes.push_back({source.name, std::string(op), std::move(operands), source.outputs, std::move(attributes)});
  }

  /// Makes the stored numbers of `result` an output.
  REQUANT_LAZY void give(value_id result, std::size_t index = 0) const {
    if (!source.has_output(index)) return;
    part.nodes.push_back(
        {text(source.name, "/result"), std::string(ops::identity::name), {result}, {output_id(index)}});
  }
};

/// A rule tells whether the node needed it. If not, it has added nothing.
using node_speller = bool (*)(const node_spelling&);

}  // namespace requant::detail::onnx
