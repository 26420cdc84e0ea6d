// What a rule sees of the node that it writes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <requant/formats/onnx/graph_writer.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::onnx {

inline void write_nodes(graph_writer& out, const registry& operators);

class node_export {
 public:
  node_export(graph_writer& target, const node& subject, const registry& known)
      : writer(target), source(subject), operators(known), attributes(subject.attributes) {
    attributes.erase("mantissas");  // in ONNX, multipliers follow from the scales
    attributes.erase("shifts");
  }

  graph_writer& writer;
  const node& source;
  const registry& operators;
  attribute_map attributes;
  shape order;  ///< the layout in which the node works: of its data inputs and its outputs

  value_id input_id(std::size_t index) const {
    require(source.has_input(index), "input ", index, " is missing");
    return source.inputs[index];
  }

  const value& input(std::size_t index) const { return writer.model.values[input_id(index)]; }
  const value& output() const { return writer.model.values[source.outputs.at(0)]; }

  std::size_t rank(std::size_t index) const {
    const std::optional<std::size_t> known = writer.rank_of(input_id(index));
    require(known.has_value(), "the rank of '", input(index).name, "' is not known");
    return *known;
  }

  void need_opset(std::int64_t version) const { writer.file.opset = std::max(writer.file.opset, version); }

  /// Empty for an input that is left out.
  std::string real(std::size_t index, const shape& layout = {}) const {
    return source.has_input(index) ? writer.real(source.inputs[index], layout) : "";
  }

  template <class Field>
  Field take(const std::string& name, Field fallback) {
    Field found = attribute_or(attributes, name, std::move(fallback));
    attributes.erase(name);
    return found;
  }

  std::string add(std::string_view op, const std::vector<std::string>& inputs,
                  const attribute_map& settings = {}) const {
    return writer.add(source.name, op, inputs, settings);
  }

  std::string add_constant(std::string_view role, const tensor& elements) const {
    return writer.add_constant(text(source.name, "/", role), elements);
  }

  /// The first `count` inputs as real numbers. An operator with a layout rule works in whatever layout they are in.
  std::vector<std::string> operands(std::size_t count = std::numeric_limits<std::size_t>::max()) {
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
  std::vector<std::string> add_main(std::string_view op, std::vector<std::string> inputs,
                                    const std::map<std::string_view, message<graph_field>>& bodies = {}) {
    std::erase_if(attributes, [](const auto& named) { return std::visit(is_empty_list, named.second); });
    const std::size_t fewest_inputs = op == "Loop" ? 2 : 0;  // its trip count and condition are listed even if absent
    while (inputs.size() > fewest_inputs && inputs.back().empty()) {
      inputs.pop_back();
    }
    std::vector<std::string> outputs;
    for (const value_id id : source.outputs) {
      outputs.push_back(writer.file.value_names.claim(id == no_value ? source.name : writer.model.values[id].name));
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
  void finish(const std::vector<std::string>& results) const {
    const bool keeps_codes = operators.at(source).rule == quantize_rule::pass_through;
    for (std::size_t index = 0; index < source.outputs.size(); ++index) {
      if (source.has_output(index)) writer.set_real(source.outputs[index], {results.at(index), order}, keeps_codes);
    }
  }

  /// Takes a fused clamp out of the attributes.
  real_range take_clamp() {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    return {take("min", -infinity), take("max", infinity)};
  }

  /// `finish`, with a clamp, unless quantizing the result saturates it at least as much.
  void finish_clamped(const std::string& result, real_range bounds) const {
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

  bool is_scalar(std::size_t index) const { return writer.rank_of(source.inputs[index]) == 0; }

  std::optional<layout_context> follow_layout() {
    const auto is_transposed = [&](value_id id) { return id != no_value && !writer.order_of(id).empty(); };
    const auto leader = std::ranges::find_if(source.inputs, is_transposed);
    const operator_entry& entry = operators.at(source);
    if (leader == source.inputs.end() || entry.permute == nullptr) return std::nullopt;

    layout_context layout(writer.model, source, writer.order_of(*leader));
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

}  // namespace requant::detail::onnx
