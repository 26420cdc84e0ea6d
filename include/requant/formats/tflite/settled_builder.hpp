// Appends nodes and works out their results at once, so that a rule knows every type and shape.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/analysis/infer.hpp>
#include <requant/core/limits.hpp>
#include <requant/formats/common/node_builder.hpp>
#include <requant/graph/graph.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail::tflite::reading {

/// What the builders of one model share.
struct building {
  const registry& operators;
  std::size_t nodes = 0;
  bool follows_micro = false;  ///< TFLite Micro's kernels, where they differ from LiteRT's
};

class settled_builder {
 public:
  settled_builder(graph& target, building& shared, std::string name)
      : model(target), make(target, std::move(name)), shared_(shared), settled_(target.nodes.size()) {}

  graph& model;
  node_builder make;  ///< for constants, and for nodes that `settled` then goes through

  /// A builder for a body of the node that this one is making.
  settled_builder inside(graph& body) const { return {body, shared_, make.name()}; }

  const value& operator[](value_id id) const { return model.values[id]; }
  REQUANT_LAZY const shape& extents(value_id id) const { return model.values[id].extents.value(); }

  /// Adds a node whose result has these codes, or is plain.
  REQUANT_LAZY value_id operator()(std::string_view op, std::vector<value_id> operands, attribute_map attributes = {},
                                   std::optional<quantization> codes = {}) {
    const value_id result = make(op, std::move(operands), std::move(attributes));
    model.values[result].quantized = std::move(codes);
    return settled(result);
  }

  /// Adds a node whose result has the codes of its first operand.
  REQUANT_LAZY value_id move(std::string_view op, const std::vector<value_id>& operands,
                             attribute_map attributes = {}) {
    return (*this)(op, operands, std::move(attributes), model.values[operands.at(0)].quantized);
  }

  /// Adds a node with a result for each of `codes`.
  REQUANT_LAZY std::vector<value_id> several(node added, const std::vector<std::optional<quantization>>& codes) {
    const std::vector<value_id> results = make.with_bodies(std::move(added), codes.size());
    for (std::size_t i = 0; i < codes.size(); ++i) {
      model.values[results[i]].quantized = codes[i];
    }
    settled(no_value);
    return results;
  }

  /// Settles the nodes that were added through `make`.
  REQUANT_LAZY value_id settled(value_id result) {
    for (; settled_ < model.nodes.size(); ++settled_) {
      require_node_count(++shared_.nodes);
      require(settle(model, model.nodes[settled_], shared_.operators), "shapes that depend on data are not supported");
    }
    return result;
  }

  /// Leaves those nodes as they are: because they are settled, or because the caller notes their results.
  void skip_added_nodes() { settled_ = model.nodes.size(); }

  REQUANT_LAZY value_id reshape(value_id x, const shape& wanted) {
    return wanted == extents(x) ? x : move(ops::reshape::name, {x, make.integers(wanted)}, {{"allowzero", 1}});
  }

  REQUANT_LAZY value_id transpose(value_id x, const shape& order) {
    return order == first_axes(extents(x).size()) ? x : move(ops::transpose::name, {x}, {{"perm", order}});
  }

  REQUANT_LAZY value_id cast(value_id x, dtype type) {
    return model.values[x].type == type ? x : settled(make.cast(x, type));
  }

  /// The same stored numbers, as other codes or as plain integers.
  REQUANT_LAZY value_id relabel(value_id x, const std::optional<quantization>& codes) {
    if (model.values[x].quantized == codes) return x;
    require(!codes || codes->storage() == model.values[x].type, "expected codes of ",
            codes ? codes->storage() : dtype{}, " but found ", model.values[x].type);
    return (*this)(ops::identity::name, {x}, {}, codes);
  }

  /// Codes as float32. Anything else stays as it is.
  REQUANT_LAZY value_id reals(value_id x) {
    return model.values[x].quantized ? (*this)(ops::dequantize::name, {x}) : x;
  }

  /// An input of a body, of the type, shape and codes of `like`.
  REQUANT_LAZY value_id input_like(const value& like) {
    return model.inputs.emplace_back(model.add_value({like.name, like.type, like.extents, like.quantized}));
  }

 private:
  building& shared_;
  std::size_t settled_;
};

}  // namespace requant::detail::tflite::reading
