// What the integer convolutions are told of a layer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include <requant/core/fixed_point.hpp>
#include <requant/core/qint.hpp>
#include <requant/kernels/window.hpp>

namespace requant::kernels {

/// sum = bias + the sum over a window of (x - input_zero) * (weight - weight_zero), where padding adds nothing;
/// y = clamp(rescale(sum, scale) + output_zero) to `output_codes`.
template <quantized_type In, quantized_type Weight, quantized_type Out>
struct convolution_parameters {
  /// Biases have 32 bits beside 8-bit operands, and else up to 48.
  using bias_type = std::conditional_t<In::bits <= 8 && Weight::bits <= 8, std::int32_t, std::int64_t>;

  convolution_shape shape{};                     ///< with an output that is not empty
  std::span<const storage_t<Weight>> weights{};  ///< [output channels, taps, input channels of a group]
  std::span<const bias_type> bias{};             ///< none, or one for each output channel
  std::span<const multiplier> scales{};          ///< one, or one for each output channel
  std::int32_t input_zero = 0;
  std::int32_t output_zero = 0;
  std::span<const std::int32_t> weight_zeros{};  ///< none, or one for each output channel
  code_range output_codes = Out::codes;          ///< narrower for a fused ReLU
  std::size_t threads = 1;                       ///< how many will share the tasks

  /// Whether the lists fit the shape, which every kernel takes for granted.
  constexpr bool is_consistent() const noexcept {
    const auto has_one_each = [&](const auto& list) { return list.size() == shape.output_channels; };
    return shape.output_size() > 0 && weights.size() == shape.weight_size() && (bias.empty() || has_one_each(bias)) &&
           (weight_zeros.empty() || has_one_each(weight_zeros)) && (scales.size() == 1 || has_one_each(scales)) &&
           In::codes.contains(input_zero) && threads > 0;
  }
};

}  // namespace requant::kernels
