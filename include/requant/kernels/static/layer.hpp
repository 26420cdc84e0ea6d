// What is known of a layer when it is compiled, and how its constants are packed.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/core/dtype.hpp>
#include <requant/core/qint.hpp>
#include <requant/kernels/window.hpp>

namespace requant::kernels {

/// The template argument of a `static_convolution`. Generated headers hold weights in this layout, so it cannot change.
struct static_layer {
  convolution_shape shape{};  ///< with one or two spatial axes, and an output that is not empty
  code_range output_codes{};
  bool has_wide_sums = false;  ///< whether a sum, or a part of one, may need more than 32 bits
  bool amplifies = true;       ///< whether any multiplier has a shift below 33

  /// Weights are rows: one for each output channel, of its terms; or, in a depthwise layer, one for each tap, of its
  /// channels. Channels are computed in pairs, so a row of zeros follows if a group has an odd count.
  constexpr std::size_t rows() const noexcept {
    return shape.is_depthwise() ? shape.space.taps() : shape.output_channels + shape.group_outputs() % 2;
  }

  /// Zeros fill a row up to whole words, or to whole bytes if weights have fewer than 8 bits.
  constexpr std::size_t row_length(int weight_bits) const noexcept {
    return detail::round_up(shape.is_depthwise() ? shape.output_channels : shape.terms(), weight_bits < 8 ? 8 : 4);
  }

  /// Weights of fewer than 8 bits are a stream of bits, as `pack` makes it. This counts the elements that hold them.
  constexpr std::size_t stored_length(int weight_bits) const noexcept {
    return row_length(weight_bits) * static_cast<std::size_t>(weight_bits < 8 ? weight_bits : 8) / 8;
  }

  /// What follows the last row, since a vector may be read from a row's last weights.
  static constexpr std::size_t spare_weights = 32;

  constexpr std::size_t stored_size(int weight_bits) const noexcept {
    return rows() * stored_length(weight_bits) + spare_weights;
  }

  /// The kernel multiplies each code less this. So a bias also holds (origin - input_zero) * the sum of its weights.
  constexpr std::int32_t origin(dtype input) const noexcept {
    if (shape.is_depthwise() || input == dtype::int8 || input == dtype::int16) return 0;
    return input == dtype::uint8 ? 128 : 32768;
  }
};

}  // namespace requant::kernels
