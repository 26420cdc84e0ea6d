// What a rule sees of the layer that it translates.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/analysis/infer.hpp>
#include <requant/compass/ir/bounds.hpp>
#include <requant/formats/common/node_builder.hpp>

namespace requant::detail::compass {

/// The value that stands for a tensor. In a quantized model, integers with a scale are codes; all others are plain.
REQUANT_LAZY value declared_value(const port& source, bool in_quantized_model) {
  value result{.name = source.name, .type = source.format.storage, .extents = source.extents};
  if (in_quantized_model && source.is_scaled()) {
    result.quantized = source.quantized();
    result.type = result.quantized->storage();
    require(size_of(result.type) <= 4, "'", source.name, "' is ", source.format.name, ", which cannot have a scale");
  }
  return result;
}

/// What a layer's surroundings provide.
struct import_setting {
  const registry& operators;
  bool is_quantized = false;
  std::function<graph(const std::string& name)> subgraph{};
};

/// Builds a graph from a layer's bottoms to its tops. A rule calls `finish`, or adds nodes with `in(op, {operands})`
/// and calls `set_top`.
class layer_import : public node_builder {
 public:
  /// `given` has a value for each bottom.
  REQUANT_LAZY layer_import(graph& part, const compass::layer& source, const std::vector<value>& given,
                            const import_setting& setting)
      : node_builder(part, source.name),
        layer(source),
        part_(part),
        setting_(setting),
        tops_(source.tops.size(), no_value) {
    for (value each : given) {
      const shared_tensor contents = std::exchange(each.constant, nullptr);
      part.inputs.push_back(part.add_value(each));
      bottoms_.push_back(contents ? add_shared(each.name, contents, each.quantized) : part.inputs.back());
    }
  }

  const compass::layer& layer;

  /// Whether the layer computes on the integers of a quantized model.
  REQUANT_LAZY bool is_exact() const { return setting_.is_quantized && !layer.is_float(); }

  // Operands.

  const std::vector<value_id>& bottoms() const noexcept { return bottoms_; }

  REQUANT_LAZY value_id bottom(std::size_t index) const {
    require(index < bottoms_.size(), "input ", index, " is missing");
    return bottoms_[index];
  }

  /// Null unless the bottom is constant.
  REQUANT_LAZY const tensor* bottom_contents(std::size_t index) const {
    return part_.values[bottom(index)].constant.get();
  }

  /// The layer's constant `key`.
  REQUANT_LAZY value_id stored(std::string_view key) {
    return add_shared(text(layer.name, "/", key), layer.stored(key).contents, {});
  }

  REQUANT_LAZY value_id named_constant(std::string_view role, tensor contents,
                                       std::optional<quantization> quantized = {}) {
    return part_.add_constant(text(layer.name, "/", role), std::move(contents), std::move(quantized));
  }

  /// A value with its type and, unless that depends on data, its shape.
  REQUANT_LAZY const value& settled(value_id id) {
    for (; settled_nodes_ < part_.nodes.size(); ++settled_nodes_) {
      settle(part_, part_.nodes[settled_nodes_], setting_.operators);
    }
    return part_.values[id];
  }

  /// Gives a value whose shape depends on data the one that the file declares, as a note for writers.
  REQUANT_LAZY value_id noted(value_id id, dtype type, shape extents) {
    if (settled(id).extents) return id;
    part_.values[id].type = type;
    part_.values[id].extents = std::move(extents);
    return id;
  }

  /// A bottom whose declared shape is not to be relied on, since it may be only such a note.
  REQUANT_LAZY value_id unmeasured(std::size_t index) {
    value& given = part_.values[bottom(index)];
    if (!given.constant) given.extents.reset();
    return bottom(index);
  }

  /// The subgraph that the attribute `key` names. Its inputs and outputs are in the order of its header.
  REQUANT_LAZY graph subgraph(std::string_view key) {
    has_subgraphs_ = true;
    return setting_.subgraph(layer.spelling(key));
  }

  bool has_subgraphs() const noexcept { return has_subgraphs_; }

  /// A builder of the same layer that adds its nodes to `body`.
  REQUANT_LAZY layer_import within(graph& body) const { return {body, layer, {}, setting_}; }

  // Codes as plain integers, and back.

  /// Marks the output of the node that was added last as codes.
  REQUANT_LAZY value_id labelled(value_id result, const quantization& quantized) {
    part_.values[result].quantized = quantized;
    part_.values[result].type = quantized.storage();
    return result;
  }

  /// A bottom as codes, even if its scale is 1.
  REQUANT_LAZY value_id codes(std::size_t index) {
    const value_id given = bottom(index);
    if (part_.values[given].quantized) return given;
    const quantization wanted = layer.bottom(index).quantized();
    return labelled(cast(given, wanted.storage()), wanted);
  }

  /// The stored numbers of a value, without their scale.
  value_id plain(value_id id) const { return part_.values[id].quantized ? (*this)(ops::identity::name, {id}) : id; }
  REQUANT_LAZY value_id raw(std::size_t index) const { return plain(bottom(index)); }

  // Results.

  /// The value that a top has to be.
  REQUANT_LAZY value declared(std::size_t index) const {
    return declared_value(layer.top(index), setting_.is_quantized);
  }

  /// Adds a node with `count` outputs.
  REQUANT_LAZY std::vector<value_id> several(std::string_view op, std::vector<value_id> operands,
                                             attribute_map attributes, std::size_t count) const {
    return with_bodies({.op = std::string(op), .inputs = std::move(operands), .attributes = std::move(attributes)},
                       count);
  }

  /// Adds the one node that computes all the tops. Where those are codes, so are its outputs.
  REQUANT_LAZY void finish(std::string_view op, std::vector<value_id> operands, attribute_map attributes = {}) {
    tops_ = several(op, std::move(operands), std::move(attributes), tops_.size());
    for (std::size_t i = 0; i < tops_.size(); ++i) {
      if (const value wanted = declared(i); wanted.quantized) labelled(tops_[i], *wanted.quantized);
    }
  }

  /// `result` holds a top's stored numbers. It is cast to the declared type, which wraps, and may differ from the
  /// declared shape in axes of extent 1.
  REQUANT_LAZY void set_top(std::size_t index, value_id result) {
    layer.top(index);
    tops_[index] = result;
  }

  /// Makes the tops the outputs of the graph. For the importer.
  REQUANT_LAZY void close() {
    for (std::size_t i = 0; i < tops_.size(); ++i) {
      require(tops_[i] != no_value, "output ", i, " is not supported");
      const value_id result = as_declared(tops_[i], declared(i));
      settled(result);
      value& named = part_.values[result];
      named.name = layer.tops[i].name;
      if (!named.extents) named = declared(i);
      part_.outputs.push_back(result);
    }
    drop_idle_nodes(part_);
    const bool has_main = std::ranges::count(part_.nodes, layer.name, &node::name) > 0;
    if (!has_main && !part_.nodes.empty()) part_.nodes.back().name = layer.name;
  }

 private:
  REQUANT_LAZY value_id add_shared(std::string value_name, const shared_tensor& contents,
                                   std::optional<quantization> quantized) {
    return part_.add_value(
        {std::move(value_name), contents->type(), contents->extents(), std::move(quantized), contents});
  }

  REQUANT_LAZY static shape without_ones(shape extents) {
    std::erase(extents, 1);
    return extents;
  }

  REQUANT_LAZY value_id as_declared(value_id result, const value& wanted) {
    const value found = settled(result);
    const bool is_reshaped = found.extents && found.extents != wanted.extents;
    if (is_reshaped) {
      require(without_ones(*found.extents) == without_ones(*wanted.extents), "'", wanted.name, "' is declared as ",
              *wanted.extents, ", but the layer computes ", *found.extents);
      result = reshape(plain(result), {integers(*wanted.extents)});
    }
    const bool is_taken = std::ranges::count(part_.inputs, result) + std::ranges::count(part_.outputs, result) > 0;
    const bool keeps_type = found.extents && found.type == wanted.type;
    if (keeps_type && !is_taken && part_.values[result].quantized == wanted.quantized) return result;
    result = keeps_type ? (*this)(ops::identity::name, {result}) : cast(plain(result), wanted.type);
    return wanted.quantized ? labelled(result, *wanted.quantized) : result;
  }

  graph& part_;
  const import_setting& setting_;
  std::vector<value_id> bottoms_;
  std::vector<value_id> tops_;
  std::size_t settled_nodes_ = 0;
  bool has_subgraphs_ = false;
};

}  // namespace requant::detail::compass
