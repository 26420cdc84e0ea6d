// Chooses a kernel from a layer's shape and weights. Nothing is timed, so the choice is the same on every machine.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <requant/kernels/dense/blocks.hpp>
#include <requant/kernels/dense/depthwise.hpp>
#include <requant/kernels/dense/layer.hpp>
#include <requant/kernels/dense/outliers.hpp>
#include <requant/kernels/dense/panel.hpp>
#include <requant/kernels/dense/split.hpp>
#include <requant/kernels/dense/winograd.hpp>

namespace requant::detail::dense::inline REQUANT_TARGET {

enum class kernel_kind : std::uint8_t { direct, depthwise, panel, split, winograd_2, winograd_4, blocks };

struct method {
  kernel_kind kind = kernel_kind::direct;
  std::size_t run_length = 0;  ///< of byte products; 0 if the kernel multiplies int16
  std::uint64_t cost = 0;      ///< an estimate, in hundredths of a cycle
};

/// Lists the exact methods for a layer.
template <vector_architecture Arch>
class method_survey {
 public:
  constexpr method_survey(const layer& source, const layer_bounds& bounds) noexcept
      : layer_(source),
        bounds_(bounds),
        pixels_(source.shape.batch * source.shape.space.output_pixels()),
        channel_batches_(source.shape.groups * ceil_div(source.shape.group_outputs(), lanes<Arch>)) {}

  void for_each(function_ref<void(const method&)> offer) const noexcept {
    if (depthwise_kernel<Arch>::applies(layer_.shape)) return offer({kernel_kind::depthwise});
    if constexpr (Arch::byte_products != byte_product_kind::none) {
      if (block_kernel<Arch>::applies(layer_, bounds_)) return offer({kernel_kind::blocks});
    }
    offer({kernel_kind::panel, 0, panel_cost(0)});
    if (winograd_kernel<2, Arch>::applies(layer_, bounds_)) offer({kernel_kind::winograd_2, 0, winograd_cost<2>()});
    if (winograd_kernel<4, Arch>::applies(layer_, bounds_)) offer({kernel_kind::winograd_4, 0, winograd_cost<4>()});
    if (!multiplies_bytes()) return;
    if constexpr (Arch::byte_products == byte_product_kind::exact_quads) {
      offer({kernel_kind::panel, 1, panel_cost(1)});
    } else if constexpr (Arch::byte_products == byte_product_kind::int16_pairs) {
      bool is_safe = false;  // and if a run is safe, so are its halves
      const std::size_t longest = bounds_.weights_fit(qint<4>::codes) ? longest_run : longest_split_run;
      for (std::size_t run_length = longest; run_length > 0; run_length /= 2) {
        is_safe = is_safe || has_no_outliers(run_length);
        if (is_safe) {
          offer({kernel_kind::panel, run_length, panel_cost(run_length)});
        } else if (run_length <= longest_split_run) {
          offer({kernel_kind::split, run_length, split_cost(run_length)});
        }
      }
    }
  }

 private:
  static constexpr dense_costs costs = Arch::costs;

  /// One step of the tile loop.
  static constexpr std::uint64_t step_cost(std::size_t run_length) noexcept {
    return run_length == 0 ? costs.pair_step : costs.quad_step + costs.run_widening / run_length;
  }

  constexpr bool multiplies_bytes() const noexcept {
    return layer_.input.element_bytes() == 1 && bounds_.weights_fit(qint<8>::codes) && !bounds_.needs_int64();
  }

  /// Outliers are estimated from about 16 channels.
  constexpr std::size_t sampling() const noexcept { return ceil_div(layer_.shape.output_channels, 16); }

  bool has_no_outliers(std::size_t run_length) const noexcept {
    const step_order order = panel_kernel<Arch>(layer_, bounds_, run_length).order();
    const outlier_splitter splitter(layer_.input, run_length);
    return splitter.count(layer_, order, sampling()) == 0 && splitter.count(layer_, order) == 0;
  }

  std::uint64_t panel_cost(std::size_t run_length) const noexcept {
    const std::size_t steps = panel_kernel<Arch>(layer_, bounds_, run_length).order().steps();
    const std::uint64_t tile_cost = run_length > 2 ? costs.long_run_tile : 0;
    return pixels_ * channel_batches_ * (steps * step_cost(run_length) + tile_cost) +
           layer_.shape.weight_size() * costs.weight_byte;
  }

  std::uint64_t split_cost(std::size_t run_length) const noexcept {
    const box_grid<Arch> grid = split_kernel<Arch>::grid_for(layer_);
    const step_order order(grid, split_kernel<Arch>::read_bytes, run_length);
    const std::size_t channels = layer_.shape.output_channels;
    const std::size_t outliers = outlier_splitter(layer_.input, run_length).count(layer_, order, sampling()) *
                                 channels / ceil_div(channels, sampling());
    std::uint64_t pixel_batches = 0;
    for (std::size_t index = 0; index < grid.boxes(); ++index) {
      pixel_batches += ceil_div(grid.at(index).pixels(), lanes<Arch>);
    }
    const std::uint64_t transposed = layer_.shape.groups * order.steps() + channel_batches_ * lanes<Arch>;
    const std::uint64_t tile_cost = run_length > 2 ? costs.long_run_tile : 0;
    return pixel_batches * (channels * (order.steps() * step_cost(run_length) + tile_cost) + outliers * costs.outlier +
                            transposed * costs.transposition) +
           layer_.shape.weight_size() * costs.weight_byte;
  }

  template <std::size_t Side>
  std::uint64_t winograd_cost() const noexcept {
    constexpr std::size_t points = winograd_kernel<Side, Arch>::points;
    const convolution_shape& shape = layer_.shape;
    const std::size_t squares = shape.batch * shape.space.depth.output * ceil_div(shape.space.height.output, Side) *
                                ceil_div(shape.space.width.output, Side);
    const std::size_t inputs = shape.group_inputs();
    const std::size_t batches = shape.groups * 2 * ceil_div(shape.group_outputs(), panel_columns<Arch>);
    const std::uint64_t point_cost = batches * (ceil_div(inputs, 2) * step_cost(0) + costs.winograd_output) +
                                     shape.groups * ceil_div(inputs, panel_columns<Arch>) * costs.winograd_input;
    const std::size_t planes = winograd_kernel<Side, Arch>::planes_for(layer_, bounds_);
    return points *
           (planes * squares * point_cost + inputs * shape.output_channels * sizeof(std::int16_t) * costs.weight_byte);
  }

  const layer& layer_;
  const layer_bounds& bounds_;
  std::uint64_t pixels_;
  std::uint64_t channel_batches_;
};

/// The cheapest method. Ties go to the first on offer.
template <architecture Arch>
method choose_method(const layer& source, const layer_bounds& bounds) noexcept {
  method best{.cost = UINT64_MAX};
  if constexpr (vector_architecture<Arch>) {
    if (source.shape.weight_size() == 0 || source.shape.input_size() == 0) return best;
    method_survey<Arch>(source, bounds).for_each([&](const method& offered) {
      if (offered.cost < best.cost) best = offered;
    });
  }
  return best;
}

}  // namespace requant::detail::dense::inline REQUANT_TARGET
