// The geometry of sliding windows over channel-last tensors, which convolutions and pooling share.
#pragma once

#include <algorithm>
#include <cstddef>

#include <requant/core/fixed_point.hpp>

namespace requant {

/// One spatial axis. Tap `t` of output `o` reads input `o * stride + t * dilation - padding`; a position outside
/// [0, input) is padding. The defaults describe an axis that is not there.
struct window_axis {
  std::size_t input = 1;
  std::size_t output = 1;
  std::size_t kernel = 1;
  std::size_t stride = 1;
  std::size_t dilation = 1;
  std::size_t padding = 0;  ///< before the first input; `output` implies the padding after the last

  /// The axis with as many outputs as fit. The padded input must hold one window.
  static constexpr window_axis sliding(std::size_t input, std::size_t kernel, std::size_t stride = 1,
                                       std::size_t pad_before = 0, std::size_t pad_after = 0,
                                       std::size_t dilation = 1) noexcept {
    window_axis axis{input, 1, kernel, stride, dilation, pad_before};
    axis.output = (pad_before + input + pad_after - axis.reach()) / stride + 1;
    return axis;
  }

  /// How many positions one window spans.
  constexpr std::size_t reach() const noexcept { return (kernel - 1) * dilation + 1; }

  /// The input that tap `tap` of output `index` reads. In the padding it is `input` or more.
  constexpr std::size_t source(std::size_t index, std::size_t tap) const noexcept {
    return index * stride + tap * dilation - padding;
  }

  /// The taps of output `index` that lie inside the input are [first_tap(index), end_tap(index)).
  constexpr std::size_t first_tap(std::size_t index) const noexcept { return taps_before(padding, index); }
  constexpr std::size_t end_tap(std::size_t index) const noexcept { return taps_before(padding + input, index); }

  friend constexpr bool operator==(const window_axis&, const window_axis&) = default;

 private:
  constexpr std::size_t taps_before(std::size_t padded_position, std::size_t index) const noexcept {
    const std::size_t start = index * stride;
    return start >= padded_position ? 0 : std::min(kernel, detail::ceil_div(padded_position - start, dilation));
  }
};

/// Up to three spatial axes. An image leaves `depth` at its default, and a sequence `height` too.
struct window {
  window_axis depth{};
  window_axis height{};
  window_axis width{};

  constexpr std::size_t taps() const noexcept { return depth.kernel * height.kernel * width.kernel; }
  constexpr std::size_t input_pixels() const noexcept { return depth.input * height.input * width.input; }
  constexpr std::size_t output_pixels() const noexcept { return depth.output * height.output * width.output; }

  friend constexpr bool operator==(const window&, const window&) = default;
};

/// x[batch, input pixels, input_channels] * w[output_channels, taps, input_channels / groups]
///   -> y[batch, output pixels, output_channels]
struct convolution_shape {
  std::size_t batch = 1;
  window space{};
  std::size_t input_channels = 1;
  std::size_t output_channels = 1;
  std::size_t groups = 1;

  /// x[rows, depth] * w[columns, depth] -> y[rows, columns], which is a convolution with one tap.
  static constexpr convolution_shape matrix_product(std::size_t rows, std::size_t depth, std::size_t columns) noexcept {
    return {.space = {.width = {.input = rows, .output = rows}}, .input_channels = depth, .output_channels = columns};
  }

  constexpr std::size_t group_inputs() const noexcept { return input_channels / groups; }
  constexpr std::size_t group_outputs() const noexcept { return output_channels / groups; }

  /// How many products one output sums.
  constexpr std::size_t terms() const noexcept { return space.taps() * group_inputs(); }

  constexpr std::size_t input_size() const noexcept { return batch * space.input_pixels() * input_channels; }
  constexpr std::size_t weight_size() const noexcept { return output_channels * terms(); }
  constexpr std::size_t output_size() const noexcept { return batch * space.output_pixels() * output_channels; }

  constexpr bool is_depthwise() const noexcept { return groups == input_channels && groups == output_channels; }

  friend constexpr bool operator==(const convolution_shape&, const convolution_shape&) = default;
};

}  // namespace requant
