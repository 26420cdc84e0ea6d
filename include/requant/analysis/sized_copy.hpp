// A graph with symbolic axes, as it is for inputs of one size.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>

namespace requant::detail {

/// Whether the model leaves an axis of an input open.
REQUANT_LAZY bool is_symbolic_axis(const value& input, std::size_t axis) {
  return input.extents && axis < input.extents->size() && (*input.extents)[axis] == dynamic_extent;
}

/// Every shape in it is concrete, and what follows from shapes alone is constant.
class sized_copy {
 public:
  /// `example` holds shapes that the inputs take. Their symbolic axes are made `factor` times as long.
  REQUANT_LAZY sized_copy(graph model, std::span<const shape> example, std::int64_t factor, const registry& operators)
      : model_(std::move(model)) {
    for (std::size_t i = 0; i < example.size(); ++i) {
      value& input = model_.values[model_.inputs[i]];
      shape extents = example[i];
      for (std::size_t axis = 0; axis < extents.size(); ++axis) {
        if (is_symbolic_axis(input, axis)) extents[axis] *= factor;
      }
      input.extents = std::move(extents);
    }
    for (const node& current : model_.nodes) {
      for (const value_id id : current.outputs) {
        if (id != no_value) model_.values[id].extents.reset();
      }
    }
    annotate(model_, operators);
    for (const value& held : model_.values) {
      if (held.extents && is_static(*held.extents)) by_name_.emplace(held.name, &held);
    }
  }

  sized_copy(const sized_copy&) = delete;
  sized_copy& operator=(const sized_copy&) = delete;

  /// The value of the same name. Null if the model refused these shapes before it, or if only folded nodes read it.
  REQUANT_LAZY const value* find(const value& original) const {
    const auto found = by_name_.find(original.name);
    return found == by_name_.end() ? nullptr : found->second;
  }

 private:
  graph model_;
  std::unordered_map<std::string_view, const value*> by_name_;
};

}  // namespace requant::detail
