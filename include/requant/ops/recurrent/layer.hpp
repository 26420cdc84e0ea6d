// The operands of a recurrent layer, and where their elements lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/core/shape.hpp>
#include <requant/kernels/recurrent_cells.hpp>
#include <requant/ops/recurrent/activation.hpp>

namespace requant::detail {

/// ONNX's inputs, and then the tables that the quantize rule adds.
struct recurrent_input {
  enum index : std::size_t { x, w, r, bias, lengths, initial_h, initial_c, peepholes, tables };
};

/// Some of the rows of one direction of W or R.
struct weight_rows {
  std::size_t input;
  std::size_t direction;
  std::size_t first;
  std::size_t count;
};

struct recurrent_layer : recurrent_shape {
  std::vector<std::size_t> gates_of_product;  ///< how the cell divides the rows of R
  std::vector<gate_activation> activations;   ///< those of each direction in turn
  std::optional<float> clip;
  std::optional<float> cell_clip;

  REQUANT_LAZY std::size_t depth_of(const weight_rows& rows) const noexcept {
    return rows.input == recurrent_input::w ? inputs : hidden;
  }

  REQUANT_LAZY std::size_t first_weight(const weight_rows& rows) const noexcept {
    return (rows.direction * gate_rows() + rows.first) * depth_of(rows);
  }

  /// Each direction has the biases of W, then those of R.
  REQUANT_LAZY std::size_t first_bias(const weight_rows& rows) const noexcept {
    return (2 * rows.direction + (rows.input == recurrent_input::w ? 0 : 1)) * gate_rows() + rows.first;
  }

  REQUANT_LAZY shape y_shape() const {
    return is_batch_first ? shape_of(batch, steps, directions, hidden) : shape_of(steps, directions, batch, hidden);
  }

  REQUANT_LAZY shape state_shape() const {
    return is_batch_first ? shape_of(batch, directions, hidden) : shape_of(directions, batch, hidden);
  }

  static shape shape_of(auto... extents) { return {static_cast<std::int64_t>(extents)...}; }
};

}  // namespace requant::detail
