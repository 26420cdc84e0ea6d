// Schemes: how a range of real numbers becomes a scale and a zero point.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/quant/affine.hpp>

namespace requant {

enum class symmetry : std::uint8_t {
  asymmetric,  ///< the range fills the codes, and the zero point falls where it must
  restricted,  ///< zero point 0, and signed codes leave out the lowest: -127 to 127
  full_range,  ///< zero point 0, and signed codes include the lowest: -128 to 127
};

enum class granularity : std::uint8_t {
  per_tensor,
  per_channel,  ///< a scale for each output channel
  per_block,    ///< a scale for each run of `block_size` weights within an output channel
};

/// A way to quantize one kind of tensor. Weights and activations each have their own.
struct scheme {
  int bits = 8;
  bool is_signed = true;
  symmetry balance = symmetry::restricted;
  granularity scales = granularity::per_tensor;
  int block_size = 0;
  bool power_of_two = false;  ///< rounds each scale up to a power of two

  constexpr code_range codes() const noexcept {
    code_range range = code_range::of_width(bits, is_signed);
    if (is_signed && balance == symmetry::restricted) range.min = -range.max;
    return range;
  }

  /// The finest map whose codes cover `range` and hold zero exactly. An empty range gets a scale of 1.
  constexpr affine fit(real_range range) const noexcept {
    constexpr double smallest_scale = 1e-30;  // keeps scales normal floats, and their ratios normal doubles
    const code_range held = codes();
    const double low = std::min(range.min, 0.0F);
    const double high = std::max(range.max, 0.0F);
    double span = high - low;
    if (balance != symmetry::asymmetric) span = is_signed ? 2 * std::max(-low, high) : high;

    double scale = span > 0 ? std::max(span / static_cast<double>(held.max - held.min), smallest_scale) : 1;
    if (const double below = detail::power_of_two(detail::floor_log2(scale)); power_of_two && below < scale) {
      scale = 2 * below;
    }
    if (balance != symmetry::asymmetric) return {static_cast<float>(scale), 0};
    const std::int64_t zero_point = held.clamp(held.min + detail::round_half_even(-low / scale));
    return {static_cast<float>(scale), static_cast<std::int32_t>(zero_point)};
  }

  friend constexpr bool operator==(const scheme&, const scheme&) = default;
};

}  // namespace requant
