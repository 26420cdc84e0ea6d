// What an operator sees when a Transpose is moved from its inputs to its outputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include <requant/graph/graph.hpp>

namespace requant {

/// The node reads Transpose(x, order), and is asked to read x itself; each output, which must keep the rank, is then
/// transposed by `order`. Nothing takes effect unless the operator's `permute` returns true.
class layout_context {
 public:
  REQUANT_LAZY layout_context(const graph& model, const node& subject, shape order)
      : model_(model), node_(subject), order_(std::move(order)) {}

  const shape& order() const noexcept { return order_; }
  std::size_t rank() const noexcept { return order_.size(); }

  /// The axis of x that the node knew as `axis`.
  REQUANT_LAZY std::int64_t moved(std::int64_t axis) const { return order_[detail::resolve_axis(axis, rank())]; }

  REQUANT_LAZY shape moved(shape axes) const {
    for (std::int64_t& axis : axes) {
      axis = moved(axis);
    }
    return axes;
  }

  bool has_input(std::size_t index) const noexcept { return node_.has_input(index); }

  /// Null if the input is left out or is not constant.
  REQUANT_LAZY const tensor* constant(std::size_t index) const {
    return has_input(index) ? model_.values[node_.inputs[index]].constant.get() : nullptr;
  }

  /// Replaces or adds an input, such as a list of axes.
  REQUANT_LAZY void set_constant(std::size_t index, tensor contents) { new_constants_[index] = std::move(contents); }

  /// Says that all inputs are data, and may be broadcast. Otherwise only input 0 is.
  void permute_all_inputs() noexcept { permutes_all_ = true; }

  bool is_data(std::size_t index) const noexcept { return has_input(index) && (permutes_all_ || index == 0); }
  const std::map<std::size_t, tensor>& new_constants() const noexcept { return new_constants_; }

 private:
  const graph& model_;
  const node& node_;
  shape order_;
  std::map<std::size_t, tensor> new_constants_;
  bool permutes_all_ = false;
};

}  // namespace requant
