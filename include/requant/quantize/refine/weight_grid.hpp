// A layer's scales seen from its weights, and clipping them where that lessens the error.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/quantize/refine/matrices.hpp>

namespace requant::detail {

/// Which of a grid's maps serves which weights, for a matrix with a column for each output.
struct grid_layout {
  matrix_index block_size = 1;
  matrix_index blocks = 1;  ///< in a column
  bool is_shared = false;   ///< whether all outputs have one map

  REQUANT_LAZY grid_layout(const quantization& grid, matrix_index depth)
      : block_size(grid.block_size > 0 ? grid.block_size : depth),
        blocks(ceil_div(depth, block_size)),
        is_shared(grid.is_per_tensor()) {}

  REQUANT_LAZY std::size_t map_of(matrix_index output, matrix_index block) const noexcept {
    return static_cast<std::size_t>(is_shared ? 0 : output * blocks + block);
  }
};

REQUANT_LAZY quantization scaled(quantization grid, float factor) {
  std::ranges::for_each(grid.maps, [&](affine& map) { map.scale *= factor; });
  return grid;
}

/// `weights`, a column for each output, moved to the nearest points of `grid`.
REQUANT_LAZY matrix rounded_to(const matrix& weights, const quantization& grid) {
  const tensor reals = tensor_of(weights, {weights.cols, weights.rows});
  return matrix_of(dequantize_tensor(quantize_tensor(reals, grid), grid));
}

/// Shrinks each scale, to `least_share` of itself at most, to where the sum of importance * error^2 over its weights is
/// least. `importance` has a column for each group of outputs.
REQUANT_LAZY void clip_grid(quantization& grid, const matrix& weights, const matrix& importance, float least_share) {
  constexpr int steps = 10;
  const grid_layout layout(grid, weights.rows);
  const auto share = [&](matrix_index step) { return 1 - (1 - least_share) * static_cast<float>(step) / steps; };
  matrix errors{steps + 1, std::ssize(grid.maps)};
  for (matrix_index output = 0; output < weights.cols; ++output) {
    const matrix_index group = output / (weights.cols / importance.cols);
    for (matrix_index first = 0; first < weights.rows; first += layout.block_size) {
      const matrix_index count = std::min(layout.block_size, weights.rows - first);
      const std::span<const float> block = weights.col(output).subspan(first, count);
      const std::size_t index = layout.map_of(output, first / layout.block_size);
      for (matrix_index step = 0; step <= steps; ++step) {
        const affine map{grid.maps[index].scale * share(step), grid.maps[index].zero_point};
        errors(step, static_cast<matrix_index>(index)) +=
            rounding_error(block, importance.col(group).subspan(first, count), map, grid.codes);
      }
    }
  }
  for (std::size_t index = 0; index < grid.maps.size(); ++index) {
    const std::span<const float> own = errors.col(static_cast<matrix_index>(index));
    grid.maps[index].scale *= share(std::ranges::min_element(own) - own.begin());
  }
}

}  // namespace requant::detail
