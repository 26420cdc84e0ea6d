// The geometry of a transposed convolution.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <requant/core/config.hpp>
#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::detail {

/// Tap t of input i adds to output i * stride + t * dilation - padding. Outputs a stride apart are of one phase: they
/// meet the same taps. So a convolution of stride 1, with a copy of the channels for each phase, computes them all and
/// multiplies no zeros between the inputs.
struct transposed_axis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding = 0;

  /// How many inputs can reach one output.
  std::int64_t inner_kernel() const noexcept { return ceil_div((kernel - 1) * dilation + 1, stride); }

  /// Output o is phase position(o) % stride of the convolution's output position(o) / stride.
  std::int64_t position(std::int64_t index) const noexcept { return index + padding; }

  REQUANT_LAZY window_axis inner() const noexcept {
    const auto size = [](std::int64_t number) { return static_cast<std::size_t>(number); };
    return {size(input), size(position(output - 1) / stride + 1), size(inner_kernel()), 1, 1, size(inner_kernel() - 1)};
  }

  std::int64_t phase_of(std::int64_t tap) const noexcept { return tap * dilation % stride; }
  std::int64_t inner_tap_of(std::int64_t tap) const noexcept { return inner_kernel() - 1 - tap * dilation / stride; }
};

/// What a transposed convolution has beside the attributes of its window.
struct transposed_attributes {
  shape output_padding;
  shape output_shape;

  void fields(auto& visit) {
    visit("output_padding", output_padding);
    visit("output_shape", output_shape);
  }

  /// Depth, height and width, for an input of shape `x` and a kernel with an extent for each of its spatial axes.
  REQUANT_LAZY std::array<transposed_axis, 3> axes(const window_attributes& given, const shape& x,
                                                   const shape& taps) const {
    const std::size_t rank = window_attributes::spatial_rank(x);
    require(taps.size() == rank, "the kernel ", taps, " does not fit an input of shape ", x);
    const shape kernel = window_attributes::checked("kernel_shape", taps, rank, 1);
    const shape strides = window_attributes::checked("strides", given.strides, rank, 1);
    const shape dilations = window_attributes::checked("dilations", given.dilations, rank, 1);
    const shape pads = window_attributes::checked("pads", given.pads, 2 * rank, 0);
    const shape extra = window_attributes::checked("output_padding", output_padding, rank, 0);
    const shape wanted = window_attributes::checked("output_shape", output_shape, rank, 1);
    const bool is_same = given.pads_to_same();

    std::array<transposed_axis, 3> all;
    for (std::size_t i = 0; i < rank; ++i) {
      const std::int64_t input = x[i + 1];
      const std::int64_t full = (input - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 + extra[i];
      transposed_axis& axis = all[3 - rank + i];
      axis = {input, full - pads[i] - pads[rank + i], kernel[i], strides[i], dilations[i], pads[i]};
      if (is_same || !output_shape.empty()) {
        axis.output = output_shape.empty() ? input * strides[i] : wanted[i];
        const std::int64_t total = std::max<std::int64_t>(full - axis.output, 0);
        axis.padding = given.auto_pad == "SAME_UPPER" ? total / 2 : total - total / 2;
      }
      require(axis.output >= 0, "attribute 'pads' leaves nothing of spatial axis ", i);
    }
    return all;
  }
};

/// `x`, which is [N, spatial..., C], with the output's spatial extents.
REQUANT_LAZY shape grown_extents(shape x, const std::array<transposed_axis, 3>& axes) {
  const std::size_t rank = x.size() - 2;
  for (std::size_t i = 0; i < rank; ++i) {
    x[i + 1] = axes[3 - rank + i].output;
  }
  return x;
}

/// Weights [O, kernel..., C] with every axis of the kernel reversed, which reverses the list of their taps.
REQUANT_LAZY tensor flipped_kernel(const tensor& weights) {
  tensor flipped = weights;
  if (weights.size() == 0) return flipped;
  const std::size_t tap_bytes = static_cast<std::size_t>(weights.extents().back()) * size_of(weights.type());
  const std::size_t all_taps = weights.bytes().size() / tap_bytes;
  const std::size_t taps = all_taps / static_cast<std::size_t>(weights.extents().front());
  for (std::size_t tap = 0; tap < all_taps; ++tap) {
    const std::size_t mirrored = tap / taps * taps + (taps - 1 - tap % taps);
    std::ranges::copy(weights.bytes().subspan(tap * tap_bytes, tap_bytes), &flipped.bytes()[mirrored * tap_bytes]);
  }
  return flipped;
}

}  // namespace requant::detail
