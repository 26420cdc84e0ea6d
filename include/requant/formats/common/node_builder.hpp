// Spelling an operator out in others, in a model or in a body.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <requant/graph/graph.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>

namespace requant::detail {

/// Appends nodes to a graph, all named after the node that they stand for. Extents are lists of one int64, so that they
/// can be joined into shapes; the planner folds all arithmetic on them.
class node_builder {
 public:
  static constexpr std::int64_t to_the_end = std::numeric_limits<std::int64_t>::max();

  node_builder(graph& model, std::string name) : model_(model), name_(std::move(name)) {}

  const std::string& name() const noexcept { return name_; }

  value_id operator()(std::string_view op, std::vector<value_id> operands, attribute_map attributes = {}) const {
    return model_.add_node(text(name_, "/", op), op, std::move(operands), std::move(attributes));
  }

  /// Adds the node that does the work, and so bears the name by which users know it.
  REQUANT_LAZY value_id main(std::string_view op, std::vector<value_id> operands, attribute_map attributes = {}) const {
    const value_id result = (*this)(op, std::move(operands), std::move(attributes));
    model_.nodes.back().name = name_;
    return result;
  }

  /// Adds a node with bodies, and returns its `count` outputs.
  REQUANT_LAZY std::vector<value_id> with_bodies(node added, std::size_t count) const {
    added.name = name_;
    while (added.outputs.size() < count) {
      added.outputs.push_back(model_.add_value({.name = text(name_, "/", added.op)}));
    }
    return model_.nodes.emplace_back(std::move(added)).outputs;
  }

  REQUANT_LAZY value_id input(dtype type = dtype::float32) const {
    return model_.add_input(name_ + "/input", type, std::nullopt);
  }

  REQUANT_LAZY value_id constant(tensor contents) const {
    return model_.add_constant(name_ + "/constant", std::move(contents));
  }
  REQUANT_LAZY value_id integer(std::int64_t number) const { return constant(scalar_tensor(number)); }
  value_id integers(const shape& numbers) const { return constant(vector_tensor(numbers)); }
  REQUANT_LAZY value_id real(double number) const { return constant(scalar_tensor(static_cast<float>(number))); }

  REQUANT_LAZY value_id cast(value_id x, dtype type) const {
    return (*this)(ops::cast::name, {x}, {{"to", static_cast<std::int64_t>(type)}});
  }

  /// `real` in the type of `model`.
  REQUANT_LAZY value_id real_like(double number, value_id model) const {
    return (*this)(ops::cast_like::name, {real(number), model});
  }

  REQUANT_LAZY value_id extents(value_id x, std::int64_t start, std::int64_t end = to_the_end) const {
    return (*this)(ops::shape_of::name, {x}, {{"start", start}, {"end", end}});
  }

  REQUANT_LAZY value_id extent(value_id x, std::int64_t axis) const {
    return extents(x, axis, axis == -1 || axis == to_the_end ? to_the_end : axis + 1);
  }

  /// One integer of any type and rank, as an extent.
  REQUANT_LAZY value_id as_extent(value_id number) const {
    return reshape(cast(number, dtype::int64), {integers({1})});
  }

  /// 0, 1, ..., count - 1
  REQUANT_LAZY value_id count_to(value_id count) const {
    return (*this)(ops::range::name, {integer(0), count, integer(1)});
  }

  REQUANT_LAZY value_id concat(std::vector<value_id> parts, std::int64_t axis = 0) const {
    return parts.size() == 1 ? parts.front() : (*this)(ops::concat::name, std::move(parts), {{"axis", axis}});
  }

  /// To the shape whose pieces are given. 0 means 0.
  REQUANT_LAZY value_id reshape(value_id x, std::vector<value_id> pieces) const {
    return (*this)(ops::reshape::name, {x, concat(std::move(pieces))}, {{"allowzero", 1}});
  }

  REQUANT_LAZY value_id transpose(value_id x, shape order) const {
    return (*this)(ops::transpose::name, {x}, {{"perm", std::move(order)}});
  }
  REQUANT_LAZY value_id unsqueeze(value_id x, const shape& axes) const {
    return (*this)(ops::unsqueeze::name, {x, integers(axes)});
  }

  REQUANT_LAZY value_id slice(value_id x, std::int64_t axis, value_id start, value_id end,
                              value_id stride = no_value) const {
    return (*this)(ops::slice::name, {x, start, end, integers({axis}), stride});
  }

  REQUANT_LAZY value_id reversed(value_id x, std::int64_t axis) const {
    return slice(x, axis, integers({-1}), integers({-to_the_end}), integers({-1}));
  }

 private:
  graph& model_;
  std::string name_;
};

}  // namespace requant::detail
