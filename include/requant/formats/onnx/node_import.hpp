// What a rule sees of the ONNX node that it translates.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/formats/common/node_builder.hpp>
#include <requant/formats/common/rule_table.hpp>
#include <requant/formats/onnx/graph_builder.hpp>
#include <requant/formats/onnx/messages.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::onnx {

/// A rule edits `op`, `inputs` and `attributes` and calls `keep`, or adds other nodes and calls `set_output`.
class node_import {
 public:
  REQUANT_LAZY node_import(graph_builder& builder, const node_proto& source, std::string node_name,
                           std::int64_t version)
      : name(std::move(node_name)),
        op(source.op_type),
        opset(version),
        outputs(source.outputs.size(), no_value),
        builder_(builder),
        source_(source) {}

  std::string name;
  std::string op;
  std::int64_t opset;  ///< of the node's own domain
  std::vector<value_id> inputs;
  std::vector<value_id> outputs;  ///< `no_value` until the rule sets them
  attribute_map attributes;       ///< all but the subgraphs

  const data_type* tensor_type = nullptr;  ///< in the file, of an attribute that is a tensor

  /// The subgraphs, by attribute. Each takes the inputs that it declares, then all of `captures`.
  std::map<std::string_view, graph> bodies;
  std::vector<value_id> captures;  ///< what any subgraph reads from enclosing graphs, but for constants

  bool has_input(std::size_t index) const noexcept { return index < inputs.size() && inputs[index] != no_value; }
  REQUANT_LAZY bool has_output(std::size_t index) const noexcept {
    return index < outputs.size() && !source_.outputs[index].empty();
  }

  REQUANT_LAZY value_id input(std::size_t index) const {
    require(has_input(index), "input ", index, " is missing");
    return inputs[index];
  }

  value_id optional_input(std::size_t index) const noexcept { return has_input(index) ? inputs[index] : no_value; }

  /// Null if the input is left out, or is neither an initializer nor the output of a Constant node.
  REQUANT_LAZY const tensor* constant(std::size_t index) const {
    return has_input(index) ? builder_.model.values[inputs[index]].constant.get() : nullptr;
  }

  graph_builder& builder() const noexcept { return builder_; }

  /// For rules that spell the node out in many others, whose ranks it does not follow.
  node_builder make() const { return {builder_.model, name}; }

  /// Removes an attribute, and returns it or `fallback`.
  template <class Field>
  Field take(const std::string& attribute_name, Field fallback) {
    Field found = attribute_or(attributes, attribute_name, std::move(fallback));
    attributes.erase(attribute_name);
    return found;
  }

  REQUANT_LAZY graph take_body(std::string_view attribute_name) {
    require(bodies.contains(attribute_name), "attribute '", attribute_name, "' is missing");
    return std::move(bodies.extract(attribute_name).mapped());
  }

  REQUANT_LAZY void set_input(std::size_t index, value_id id) {
    if (index >= inputs.size()) inputs.resize(index + 1, no_value);
    inputs[index] = id;
  }

  /// Moves a list, which later opsets pass as input `index`, there.
  template <class Element = std::int64_t>
  void attribute_to_input(const std::string& attribute_name, std::size_t index) {
    if (!attributes.contains(attribute_name)) return;
    set_input(index, add_constant(attribute_name, vector_tensor(take(attribute_name, std::vector<Element>{}))));
  }

  REQUANT_LAZY value_id add_constant(std::string_view role, tensor contents) {
    return builder_.model.add_constant(text(name, "/", role), std::move(contents));
  }

  REQUANT_LAZY value_id add_integers(std::string_view role, const shape& numbers) {
    return add_constant(role, vector_tensor(numbers));
  }

  /// Adds a node that helps to compute the result.
  REQUANT_LAZY value_id add(std::string_view helper, std::vector<value_id> operands, attribute_map settings = {}) {
    return add_named(text(name, "/", helper), helper, std::move(operands), std::move(settings));
  }

  /// Adds the node that does the work, and so bears the name by which users know it.
  REQUANT_LAZY value_id add_main(std::string_view main, std::vector<value_id> operands, attribute_map settings = {}) {
    return add_named(name, main, std::move(operands), std::move(settings));
  }

  /// Adds a node of `op`, `inputs` and `attributes` as they now are, which computes all the outputs.
  REQUANT_LAZY void keep(std::vector<graph> node_bodies = {}) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (has_output(index)) outputs[index] = builder_.model.add_value({.name = text(name, "/", op)});
    }
    builder_.add({name, op, inputs, outputs, attributes, std::move(node_bodies)});
  }

  REQUANT_LAZY void set_output(std::size_t index, value_id id) {
    if (has_output(index)) outputs[index] = id;
  }

  /// A Transpose if the rank is known by now.
  REQUANT_LAZY value_id move_axis(value_id x, std::int64_t from, std::int64_t to) {
    const std::optional<std::size_t> rank = builder_.rank(x);
    if (!rank) return add(ops::move_axis::name, {x}, {{"from", from}, {"to", to}});
    shape order = order_moving(from, to, *rank);
    return std::ranges::is_sorted(order) ? x : add(ops::transpose::name, {x}, {{"perm", std::move(order)}});
  }

  REQUANT_LAZY value_id channels_last(value_id x) { return move_axis(x, 1, -1); }
  REQUANT_LAZY value_id channels_first(value_id x) { return move_axis(x, -1, 1); }

  /// `keep`, for an operator whose input 0 and one output are channel-first in ONNX and channel-last here.
  REQUANT_LAZY void keep_channels_last() {
    set_input(0, channels_last(input(0)));
    set_output(0, channels_first(add_main(op, inputs, attributes)));
  }

 private:
  REQUANT_LAZY value_id add_named(std::string node_name, std::string_view added, std::vector<value_id> operands,
                                  attribute_map settings) {
    const value_id output = builder_.model.add_value({.name = text(name, "/", added)});
    builder_.add({std::move(node_name), std::string(added), std::move(operands), {output}, std::move(settings), {}});
    return output;
  }

  graph_builder& builder_;
  const node_proto& source_;
};

using node_reader = void (*)(node_import&);

/// The rule of every operator that has no row: ONNX spells it alike.
REQUANT_LAZY void import_unchanged(node_import& in) { in.keep(); }

/// Refuses the attributes that a rule has not taken, since they might change the result.
REQUANT_LAZY void require_no_attributes(const node_import& in) {
  if (!in.attributes.empty()) fail("attribute '", in.attributes.begin()->first, "' is not supported");
}

/// Takes an attribute that is supported only with its default value.
template <class Field>
void take_default(node_import& in, const std::string& attribute_name, const Field& usual) {
  require(in.take(attribute_name, usual) == usual, "attribute '", attribute_name, "' is supported only as ", usual);
}

/// Refuses the inputs from `first` on, which have these names.
REQUANT_LAZY void refuse_inputs_from(const node_import& in, std::size_t first,
                                     std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    require(!in.has_input(first++), "input '", name, "' is not supported");
  }
  for (; first < in.inputs.size(); ++first) {
    require(!in.has_input(first), "input ", first, " is not supported");
  }
}

/// The rule `Spell`, which computes the one output with other operators and takes each attribute that it knows.
template <value_id (*Spell)(node_import&, const node_builder&)>
void spelt_out(node_import& in) {
  in.set_output(0, Spell(in, in.make()));
  require_no_attributes(in);
}

}  // namespace requant::detail::onnx
