// Where the taps of a static layer's windows lie.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/window.hpp>

namespace requant::detail::inline REQUANT_TARGET {

/// Walks the output's pixels in order. `x` holds whole rows, and if it has room for fewer than all, it is a ring.
template <convolution_shape Shape, class Code>
class tap_walk {
 public:
  static constexpr window_axis height = Shape.space.height;
  static constexpr window_axis width = Shape.space.width;
  static constexpr std::size_t row_size = width.input * Shape.input_channels;

  /// How many codes a pixel of padding needs.
  static constexpr std::size_t padding_size = [] {
    const auto is_padded = [](window_axis axis) {
      return axis.padding > 0 || axis.end_tap(axis.output - 1) < axis.kernel;
    };
    return is_padded(height) || is_padded(width) ? Shape.input_channels : 0;
  }();

  tap_walk(std::span<const Code> x, std::size_t first_row, std::int32_t zero_point, Code* padding) noexcept
      : x_(x), padding_(padding), next_row_(first_row) {
    std::fill_n(padding, padding_size, static_cast<Code>(zero_point));
  }

  /// Calls `action(tap, codes)` for each tap of the next pixel, with the codes of its first channel.
  template <class Action>
  REQUANT_ALWAYS_INLINE void next_pixel(const Action& action) noexcept {
    if (column_ == width.output) start_row();
    const std::size_t column = column_++;
    REQUANT_UNROLL(3)
    for (std::size_t down = 0; down < height.kernel; ++down) {
      const Code* const row = rows_[down];
      REQUANT_UNROLL(4)
      for (std::size_t across = 0; across < width.kernel; ++across) {
        const std::size_t source = width.source(column, across);
        const bool is_inside = padding_size == 0 || (row != nullptr && source < width.input);
        action(down * width.kernel + across, is_inside ? row + source * Shape.input_channels : padding_);
      }
    }
  }

 private:
  void start_row() noexcept {
    const std::size_t image = Shape.batch == 1 ? 0 : next_row_ / height.output;
    const std::size_t held = x_.size() / row_size;
    for (std::size_t down = 0; down < height.kernel; ++down) {
      const std::size_t source = height.source(next_row_ - image * height.output, down);
      rows_[down] = source < height.input ? &x_[(image * height.input + source) % held * row_size] : nullptr;
    }
    ++next_row_;
    column_ = 0;
  }

  std::span<const Code> x_;
  const Code* padding_;
  std::size_t next_row_;
  std::size_t column_ = width.output;
  std::array<const Code*, height.kernel> rows_{};  ///< null for padding
};

}  // namespace requant::detail::inline REQUANT_TARGET
