// Depthwise convolution in float, with vectors along the channels.
#pragma once

#include <algorithm>
#include <cstddef>

#include <requant/core/fixed_point.hpp>
#include <requant/kernels/float_operands.hpp>
#include <requant/kernels/window.hpp>
#include <requant/simd/float_lanes.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// The packed weights are one panel as wide as the channels. A task is a run of output pixels.
template <architecture Arch>
class float_depthwise {
 public:
  constexpr float_depthwise(const convolution_shape& geometry, float_clamp limits) noexcept
      : shape_(geometry), limits_(limits) {}

  constexpr void keep_scalar_bits() noexcept { keeps_scalar_bits_ = true; }

  constexpr std::size_t packed_size() const noexcept { return (1 + shape_.space.taps()) * channels(); }
  constexpr std::size_t tasks() const noexcept { return ceil_div(pixels(), task_pixels()); }

  void pack(const float_weights& weights, float* packed) const noexcept {
    weights.pack_panel(0, channels(), shape_.space.taps(), channels(), packed);
  }

  void run(std::size_t task, const float* x, const float* packed, float* y) const noexcept {
    if constexpr (vector_architecture<Arch>) {
      if (keeps_scalar_bits_) return float_depthwise<scalar>(shape_, limits_).run(task, x, packed, y);
    }
    constexpr std::size_t lanes = float_lanes<Arch>::count;
    const std::size_t first = task * task_pixels();
    const std::size_t end = std::min(pixels(), first + task_pixels());
    auto cursor = output_cursor::at(shape_.space, first);
    for (std::size_t pixel = first; pixel < end; ++pixel, cursor.advance(shape_.space)) {
      float* const out = y + pixel * channels();
      std::size_t channel = 0;
      for (; channel + 8 * lanes <= channels(); channel += 8 * lanes) {
        convolve<Arch, 8>(cursor, x + channel, packed + channel, out + channel);
      }
      for (; channel + 2 * lanes <= channels(); channel += 2 * lanes) {
        convolve<Arch, 2>(cursor, x + channel, packed + channel, out + channel);
      }
      for (; channel + lanes <= channels(); channel += lanes) {
        convolve<Arch, 1>(cursor, x + channel, packed + channel, out + channel);
      }
      if constexpr (has_narrower<Arch>) {
        if (channel + lanes / 2 <= channels()) {
          convolve<typename Arch::narrower, 1>(cursor, x + channel, packed + channel, out + channel);
          channel += lanes / 2;
        }
      }
      for (; channel < channels(); ++channel) {
        convolve<scalar, 1>(cursor, x + channel, packed + channel, out + channel);
      }
    }
  }

 private:
  static constexpr std::size_t task_outputs = 8192;

  constexpr std::size_t channels() const noexcept { return shape_.output_channels; }
  constexpr std::size_t pixels() const noexcept { return shape_.batch * shape_.space.output_pixels(); }
  constexpr std::size_t task_pixels() const noexcept { return ceil_div(task_outputs, channels()); }

  /// `Vectors` registers of channels of one output pixel.
  template <architecture LaneArch, std::size_t Vectors>
  REQUANT_ALWAYS_INLINE void convolve(const output_cursor& cursor, const float* x, const float* panel,
                                      float* out) const noexcept {
    using lanes = float_lanes<LaneArch>;
    using vector = typename lanes::type;
    const auto& [depth, height, width] = shape_.space;

    vector sums[Vectors];
    REQUANT_UNROLL(8)
    for (std::size_t v = 0; v < Vectors; ++v) {
      sums[v] = lanes::load(panel + v * lanes::count);
    }
    for (std::size_t depth_tap = 0; depth_tap < depth.kernel; ++depth_tap) {
      for (std::size_t height_tap = 0; height_tap < height.kernel; ++height_tap) {
        const float* row = cursor.input_row(shape_, x, depth_tap, height_tap);
        if (row == nullptr) continue;
        const float* row_weights = panel + (1 + (depth_tap * height.kernel + height_tap) * width.kernel) * channels();
        for (std::size_t tap = 0; tap < width.kernel; ++tap) {
          const std::size_t column = width.source(cursor.column, tap);
          if (column >= width.input) continue;
          REQUANT_UNROLL(8)
          for (std::size_t v = 0; v < Vectors; ++v) {
            sums[v] = lanes::multiply_add(lanes::load(row + column * channels() + v * lanes::count),
                                          lanes::load(row_weights + tap * channels() + v * lanes::count), sums[v]);
          }
        }
      }
    }
    REQUANT_UNROLL(8)
    for (std::size_t v = 0; v < Vectors; ++v) {
      lanes::store(out + v * lanes::count, lanes::clamp(sums[v], vector(limits_.min), vector(limits_.max)));
    }
  }

  convolution_shape shape_;
  float_clamp limits_;
  bool keeps_scalar_bits_ = false;
};

}  // namespace requant::detail::inline REQUANT_TARGET
