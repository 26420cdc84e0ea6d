// A graph under construction, with the little that an importer needs to know of its values before any shape is
// inferred.
#pragma once

#include <cstddef>
#include <optional>
#include <unordered_map>
#include <utility>

#include <requant/analysis/infer.hpp>
#include <requant/formats/onnx/data_types.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail::onnx {

class graph_builder {
 public:
  REQUANT_LAZY explicit graph_builder(const registry& operators) : operators_(operators) {}

  graph model;

  /// The constants whose type in the file is narrower than their dtype, such as int4.
  std::unordered_map<value_id, const data_type*> narrow_types;

  /// The stand-in node of each value that is a sequence.
  std::unordered_map<value_id, const node*> sequences;

  REQUANT_LAZY void note_type(value_id constant, const data_type& in_file) {
    if (!in_file.is_native()) narrow_types[constant] = &in_file;
  }

  /// Appends a node. An attribute that its operator does not know is refused, because it might change the result.
  REQUANT_LAZY void add(node added) {
    const operator_entry* entry = operators_.find(added.op);
    for (const auto& named : added.attributes) {
      require(entry == nullptr || entry->has_attribute(named.first), "attribute '", named.first, "' is not supported");
    }
    const auto rank_of = [this](value_id id) { return rank(id); };
    if (const auto known = result_rank(added, rank_of, operators_); known && added.has_output(0)) {
      note_rank(added.outputs[0], *known);
    }
    model.nodes.push_back(std::move(added));
  }

  /// Known for inputs and constants, and from there along the operators of a convolutional network.
  REQUANT_LAZY std::optional<std::size_t> rank(value_id id) const {
    if (const auto& extents = model.values[id].extents) return extents->size();
    const auto noted = ranks_.find(id);
    return noted == ranks_.end() ? std::nullopt : std::optional(noted->second);
  }

  REQUANT_LAZY void note_rank(value_id id, std::size_t known) { ranks_[id] = known; }

 private:
  const registry& operators_;
  std::unordered_map<value_id, std::size_t> ranks_;
};

}  // namespace requant::detail::onnx
