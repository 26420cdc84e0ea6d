// What a rule sees of the node that it writes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <requant/formats/common/export_context.hpp>
#include <requant/formats/common/rule_table.hpp>
#include <requant/formats/onnx/graph_writer.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::onnx {

REQUANT_LAZY void write_nodes(graph_writer& out, const registry& operators);

class node_export : public export_context {
 public:
  REQUANT_LAZY node_export(graph_writer& target, const node& subject, const registry& known)
      : export_context(target.model, subject), writer(target), operators(known), attributes(subject.attributes) {
    drop({"mantissas", "shifts", "rounding"});  // in ONNX, multipliers follow from the scales
  }

  graph_writer& writer;
  const registry& operators;
  attribute_map attributes;  ///< those that `add_main` writes
  shape order;               ///< the layout in which the node works: of its data inputs and its outputs

  REQUANT_LAZY std::size_t rank(std::size_t index) const {
    const std::optional<std::size_t> known = writer.rank_of(input_id(index));
    require(known.has_value(), "the rank of '", input(index).name, "' is not known");
    return *known;
  }

  void need_opset(std::int64_t version) const { writer.file.opset = std::max(writer.file.opset, version); }

  /// Empty for an input that is left out.
  REQUANT_LAZY std::string real(std::size_t index, const shape& layout = {}) const {
    return source.has_input(index) ? writer.real(source.inputs[index], layout) : "";
  }

  /// Leaves attributes out of the file.
  REQUANT_LAZY void drop(std::initializer_list<const char*> names) {
    for (const char* name : names) {
      attributes.erase(name);
    }
  }

  REQUANT_LAZY std::string add(std::string_view op, const std::vector<std::string>& inputs,
                               const attribute_map& settings = {}) const {
    return writer.add(source.name, op, inputs, settings);
  }

  REQUANT_LAZY std::string add_constant(std::string_view role, const tensor& elements) const {
    return writer.add_constant(text(source.name, "/", role), elements);
  }

  /// The first `count` inputs as real numbers. An operator with a layout rule works in whatever layout they are in.
  REQUANT_LAZY std::vector<std::string> operands(std::size_t count = std::numeric_limits<std::size_t>::max()) {
    const std::optional<layout_context> layout = follow_layout();
    std::vector<std::string> names(std::min(count, source.inputs.size()));
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (!layout) {
        names[index] = real(index);
      } else if (!layout->new_constants().contains(index)) {
        names[index] = real(index, layout->is_data(index) && !is_scalar(index) ? order : shape{});
      }
    }
    if (!layout) return names;
    for (const auto& [index, elements] : layout->new_constants()) {
      names.resize(std::max(names.size(), index + 1));
      names[index] = add_constant("operand", elements);
    }
    return names;
  }

  /// Writes the node that bears this one's name, with `attributes`, and returns the names of its outputs.
  REQUANT_LAZY std::vector<std::string> add_main(std::string_view op, std::vector<std::string> inputs,
                                                 const std::map<std::string_view, message<graph_field>>& bodies = {}) {
    std::erase_if(attributes, [](const auto& named) { return std::visit(is_empty_list, named.second); });
    const std::size_t fewest_inputs = source.is<ops::loop>() ? 2 : 0;  // it lists an absent trip count and condition
    while (inputs.size() > fewest_inputs && inputs.back().empty()) {
      inputs.pop_back();
    }
    std::vector<std::string> outputs;
    for (const value_id id : source.outputs) {
      outputs.push_back(writer.file.value_names.claim(id == no_value ? source.name : model.values[id].name));
    }
    message<node_field> encoded =
        encode_node(writer.file.node_names.claim(source.name), op, inputs, outputs, attributes);
    for (const auto& [name, body] : bodies) {
      encoded.add(node_field::attribute, encode_attribute(name, body));
    }
    writer.contents.add(graph_field::node, encoded);
    return outputs;
  }

  /// Says which tensors hold the node's results as real numbers.
  REQUANT_LAZY void finish(const std::vector<std::string>& results) const {
    const bool keeps_codes = operators.at(source).rule == quantize_rule::pass_through;
    for (std::size_t index = 0; index < source.outputs.size(); ++index) {
      if (source.has_output(index)) writer.set_real(source.outputs[index], {results.at(index), order}, keeps_codes);
    }
  }

  /// Takes a fused clamp out of the attributes.
  REQUANT_LAZY real_range take_clamp() {
    drop({"min", "max"});
    const auto clamp = as<ops::clip>();
    return {clamp.min, clamp.max};
  }

  /// `finish`, with a clamp, unless quantizing the result saturates it at least as much.
  REQUANT_LAZY void finish_clamped(const std::string& result, real_range bounds) const {
    if (const std::optional<quantization>& quantized = output().quantized) {
      const real_range held = range_of(*quantized);
      if (bounds.min <= held.min) bounds.min = -std::numeric_limits<float>::infinity();
      if (bounds.max >= held.max) bounds.max = std::numeric_limits<float>::infinity();
    }
    const bool clamps = std::isfinite(bounds.min) || std::isfinite(bounds.max);
    finish({clamps ? writer.clip(result, bounds, output().quantized ? dtype::float32 : output().type) : result});
  }

 private:
  static constexpr auto is_empty_list = []<class Held>(const Held& held) {
    if constexpr (requires { held.empty(); }) return held.empty();
    return false;
  };

  REQUANT_LAZY bool is_scalar(std::size_t index) const { return writer.rank_of(source.inputs[index]) == 0; }

  REQUANT_LAZY std::optional<layout_context> follow_layout() {
    const auto is_transposed = [&](value_id id) { return id != no_value && !writer.order_of(id).empty(); };
    const auto leader = std::ranges::find_if(source.inputs, is_transposed);
    const operator_entry& entry = operators.at(source);
    if (leader == source.inputs.end() || entry.permute == nullptr) return std::nullopt;

    layout_context layout(model, source, writer.order_of(*leader));
    attribute_map moved = attributes;
    if (!entry.permute(moved, layout) || !layout.is_data(static_cast<std::size_t>(leader - source.inputs.begin())))
      return std::nullopt;
    for (std::size_t index = 0; index < source.inputs.size(); ++index) {
      if (!layout.is_data(index) || is_scalar(index)) continue;
      const std::optional<std::size_t> known = writer.rank_of(source.inputs[index]);
      if (known != layout.rank() && !(input(index).constant && known < layout.rank())) return std::nullopt;
    }
    attributes = std::move(moved);
    order = layout.order();
    return layout;
  }
};

using node_writer = void (*)(node_export&);

REQUANT_LAZY void export_unchanged(node_export& out) { out.finish(out.add_main(out.source.op, out.operands())); }

/// The rule `Write`, for an operator that ONNX has from `Opset` on.
template <std::int64_t Opset, node_writer Write = export_unchanged<>>
void since(node_export& out) {
  out.need_opset(Opset);
  Write(out);
}

}  // namespace requant::detail::onnx
