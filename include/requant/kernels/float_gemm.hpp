// Float convolution as a blocked matrix product: a row for each output pixel, a column for each output channel.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include <requant/core/fixed_point.hpp>
#include <requant/kernels/float_operands.hpp>
#include <requant/kernels/window.hpp>
#include <requant/simd/float_lanes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// y = clamp(start + x[rows, terms] * w[terms, two registers]).
struct float_tile {
  strided_rows<const float> x;
  const float* w;
  std::size_t terms;
  strided_rows<const float> start;
  strided_rows<float> y;
  float_clamp limits;
};

/// With six rows, the sums, the weights and one broadcast input take 15 of x86-64's 16 registers.
template <architecture Arch, std::size_t Rows, bool MayFuse>
void multiply_float_tile(const float_tile& tile) noexcept {
  using lanes = float_lanes<Arch>;
  using vector = typename lanes::type;

  vector left[Rows];
  vector right[Rows];
  REQUANT_UNROLL(6)
  for (std::size_t row = 0; row < Rows; ++row) {
    left[row] = lanes::load(tile.start[row]);
    right[row] = lanes::load(tile.start[row] + lanes::count);
  }
  const float* w = tile.w;
  for (std::size_t term = 0; term < tile.terms; ++term, w += 2 * lanes::count) {
    const vector left_weights = lanes::load(w);
    const vector right_weights = lanes::load(w + lanes::count);
    REQUANT_UNROLL(6)
    for (std::size_t row = 0; row < Rows; ++row) {
      const vector input(tile.x[row][term]);
      if constexpr (MayFuse) {
        left[row] = lanes::multiply_add(input, left_weights, left[row]);
        right[row] = lanes::multiply_add(input, right_weights, right[row]);
      } else {
        left[row] = lanes::multiply_then_add(input, left_weights, left[row]);
        right[row] = lanes::multiply_then_add(input, right_weights, right[row]);
      }
    }
  }
  const strided_rows<float> y = tile.y;
  const vector low(tile.limits.min);
  const vector high(tile.limits.max);
  REQUANT_UNROLL(6)
  for (std::size_t row = 0; row < Rows; ++row) {
    lanes::store(y[row], lanes::clamp(left[row], low, high));
    lanes::store(y[row] + lanes::count, lanes::clamp(right[row], low, high));
  }
}

/// The packed weights are panels two registers wide, group by group. A task is a block of rows by a block of panels of
/// one group. It takes the terms a slice at a time, so that a panel's slice stays in the first-level cache and the
/// rows' in the second; between slices the sums wait in y.
template <architecture Arch>
class float_gemm {
 public:
  constexpr float_gemm(const convolution_shape& geometry, float_clamp limits) noexcept
      : shape_(geometry), limits_(limits) {}

  /// Every set adds the terms in one order, so only fusing sets its results apart.
  constexpr void keep_scalar_bits() noexcept { may_fuse_ = false; }

  constexpr std::size_t packed_size() const noexcept { return shape_.groups * panels() * panel_size(); }
  constexpr std::size_t tasks() const noexcept { return shape_.groups * panel_blocks() * row_blocks(); }

  constexpr std::size_t scratch_size() const noexcept {
    return block_rows * (panel_width + (is_pointwise() ? 0 : std::min(shape_.terms(), slice_terms)));
  }

  void pack(const float_weights& weights, float* packed) const noexcept {
    for (std::size_t group = 0; group < shape_.groups; ++group) {
      for (std::size_t panel = 0; panel < panels(); ++panel, packed += panel_size()) {
        weights.pack_panel(first_output(group, panel), outputs_of(panel), shape_.terms(), panel_width, packed);
      }
    }
  }

  void run(std::size_t task, const float* x, const float* packed, float* y, float* scratch) const noexcept {
    const auto [first_row, rows] = share(pixels(), row_blocks(), task % row_blocks());
    const auto [first_panel, panel_count] = share(panels(), panel_blocks(), task / row_blocks() % panel_blocks());
    const std::size_t group = task / row_blocks() / panel_blocks();
    const std::size_t slices = std::max<std::size_t>(1, ceil_div(shape_.terms(), slice_terms));
    const strided_rows<float> spare{scratch, panel_width};  // stands in for y under a last panel that is not full

    for (std::size_t slice = 0; slice < slices; ++slice) {
      const auto [first_term, terms] = share(shape_.terms(), slices, slice);
      const bool is_last = slice + 1 == slices;
      const auto inputs = patches(x, group, {first_row, rows}, {first_term, terms}, spare[block_rows]);

      for (std::size_t panel = first_panel; panel < first_panel + panel_count; ++panel) {
        const float* const biases = packed + (group * panels() + panel) * panel_size();
        const strided_rows<float> out{y + first_row * shape_.output_channels + first_output(group, panel),
                                      shape_.output_channels};
        const bool is_full = outputs_of(panel) == panel_width;
        const strided_rows<float> sums = is_full ? out : spare;
        multiply_rows(rows, {.x = inputs,
                             .w = biases + (1 + first_term) * panel_width,
                             .terms = terms,
                             .start = {slice == 0 ? biases : sums.first, slice == 0 ? 0 : sums.stride},
                             .y = sums,
                             .limits = is_last ? limits_ : float_clamp{}});
        for (std::size_t row = 0; is_last && !is_full && row < rows; ++row) {
          std::copy_n(spare[row], outputs_of(panel), out[row]);
        }
      }
    }
  }

 private:
  static constexpr std::size_t tile_rows = 6;
  static constexpr std::size_t panel_width = 2 * float_lanes<Arch>::count;
  static constexpr std::size_t block_rows = 16 * tile_rows;
  static constexpr std::size_t block_panels = 256 / panel_width;
  static constexpr std::size_t slice_terms = 288;

  struct part {
    std::size_t first;
    std::size_t count;
  };

  /// Part `index` of `total` items, cut into `parts` as evenly as can be.
  static constexpr part share(std::size_t total, std::size_t parts, std::size_t index) noexcept {
    const std::size_t first = total * index / parts;
    return {first, total * (index + 1) / parts - first};
  }

  constexpr std::size_t pixels() const noexcept { return shape_.batch * shape_.space.output_pixels(); }
  constexpr std::size_t row_blocks() const noexcept { return ceil_div(pixels(), block_rows); }
  constexpr std::size_t panels() const noexcept { return ceil_div(shape_.group_outputs(), panel_width); }
  constexpr std::size_t panel_blocks() const noexcept { return ceil_div(panels(), block_panels); }
  constexpr std::size_t panel_size() const noexcept { return (1 + shape_.terms()) * panel_width; }

  constexpr std::size_t first_output(std::size_t group, std::size_t panel) const noexcept {
    return group * shape_.group_outputs() + panel * panel_width;
  }

  constexpr std::size_t outputs_of(std::size_t panel) const noexcept {
    return std::min(panel_width, shape_.group_outputs() - panel * panel_width);
  }

  /// Whether each output pixel reads just the input pixel of the same index, so that x is the matrix already.
  constexpr bool is_pointwise() const noexcept {
    const auto is_identity = [](const window_axis& axis) {
      return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 && axis.input == axis.output;
    };
    return is_identity(shape_.space.depth) && is_identity(shape_.space.height) && is_identity(shape_.space.width);
  }

  strided_rows<const float> patches(const float* x, std::size_t group, part rows, part terms,
                                    float* scratch) const noexcept {
    const std::size_t first_channel = group * shape_.group_inputs();
    if (is_pointwise()) {
      return {x + rows.first * shape_.input_channels + first_channel + terms.first, shape_.input_channels};
    }
    gather_float_patches(shape_, x, first_channel, output_cursor::at(shape_.space, rows.first), rows.count, terms.first,
                         terms.first + terms.count, {scratch, terms.count});
    return {scratch, terms.count};
  }

  template <bool MayFuse, std::size_t... Index>
  static constexpr auto tiles_by_height(std::index_sequence<Index...>) noexcept {
    return std::array{&multiply_float_tile<Arch, Index + 1, MayFuse>...};
  }

  /// Tiles of nearly equal height: a last one of a row or two would leave the multipliers waiting on their own results.
  void multiply_rows(std::size_t rows, float_tile tile) const noexcept {
    constexpr auto heights = std::make_index_sequence<tile_rows>{};
    static constexpr auto fastest = tiles_by_height<true>(heights);
    // Without vectors the fastest tiles fuse nothing, so they serve for both.
    static constexpr auto unfused = tiles_by_height<!vector_architecture<Arch>>(heights);
    const auto& by_height = may_fuse_ ? fastest : unfused;

    const std::size_t tiles = ceil_div(rows, tile_rows);
    for (std::size_t index = 0; index < tiles; ++index) {
      const std::size_t height = rows / tiles + (index < rows % tiles ? 1 : 0);
      by_height[height - 1](tile);
      if (index + 1 == tiles) break;
      tile.x = tile.x.from(height);
      tile.start = tile.start.from(height);
      tile.y = tile.y.from(height);
    }
  }

  convolution_shape shape_;
  float_clamp limits_;
  bool may_fuse_ = true;
};

}  // namespace requant::detail::inline REQUANT_TARGET
