// What the pooling kernels are told, and the walks over the taps of a window.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/kernels/window.hpp>
#include <requant/quant/mean_recipes.hpp>

namespace requant {

/// x[batch, input pixels, channels] -> y[batch, output pixels, channels]
struct pooling_shape {
  std::size_t batch = 1;
  window space{};
  std::size_t channels = 1;

  /// One window over all `pixels`.
  static constexpr pooling_shape global(std::size_t batch, std::size_t pixels, std::size_t channels) noexcept {
    return {batch, {.height = {.input = pixels, .kernel = pixels}}, channels};
  }

  constexpr std::size_t input_size() const noexcept { return batch * space.input_pixels() * channels; }
  constexpr std::size_t output_size() const noexcept { return batch * space.output_pixels() * channels; }
  constexpr std::size_t output_rows() const noexcept { return batch * space.depth.output * space.height.output; }
  constexpr std::size_t output_row_size() const noexcept { return space.width.output * channels; }

  /// How many elements of working memory a kernel needs: an input row and an output row, each with room for a vector
  /// to run past its end.
  constexpr std::size_t scratch_size() const noexcept { return output_row_offset() + output_row_size() + 64; }
  constexpr std::size_t output_row_offset() const noexcept { return space.width.input * channels + 64; }
};

namespace detail {

/// The taps [first, end) of one output that lie inside the input.
struct tap_range {
  std::size_t first;
  std::size_t end;

  static constexpr tap_range of(const window_axis& axis, std::size_t index) noexcept {
    const bool is_inside = axis.source(index, 0) < axis.input && axis.source(index, axis.kernel - 1) < axis.input;
    return is_inside ? tap_range{0, axis.kernel} : tap_range{axis.first_tap(index), axis.end_tap(index)};
  }

  constexpr std::size_t size() const noexcept { return end - first; }
};

/// Which output row a flat index stands for.
struct row_position {
  std::size_t image;
  std::size_t depth;
  std::size_t height;

  static constexpr row_position of(const window& space, std::size_t row) noexcept {
    const std::size_t plane = row / space.height.output;
    return {plane / space.depth.output, plane % space.depth.output, row % space.height.output};
  }
};

/// Calls `action(tap, input pixel)` for each tap of an output pixel that lies inside the input, in order. Pixels are
/// counted through the whole batch.
template <class Action>
void for_each_tap(const window& space, std::size_t pixel, const Action& action) {
  const auto at = row_position::of(space, pixel / space.width.output);
  const std::size_t column = pixel % space.width.output;
  const auto planes = tap_range::of(space.depth, at.depth);
  const auto lines = tap_range::of(space.height, at.height);
  const auto columns = tap_range::of(space.width, column);
  for (std::size_t z = planes.first; z < planes.end; ++z) {
    const std::size_t plane = at.image * space.depth.input + space.depth.source(at.depth, z);
    for (std::size_t y = lines.first; y < lines.end; ++y) {
      const std::size_t row = plane * space.height.input + space.height.source(at.height, y);
      for (std::size_t x = columns.first; x < columns.end; ++x) {
        action((z * space.height.kernel + y) * space.width.kernel + x,
               row * space.width.input + space.width.source(column, x));
      }
    }
  }
}

/// Calls `action(input row)` for each input row under an output row, in order.
template <class Action>
constexpr void for_each_input_row(const window& space, const row_position& at, const Action& action) {
  const auto planes = tap_range::of(space.depth, at.depth);
  const auto lines = tap_range::of(space.height, at.height);
  for (std::size_t plane = planes.first; plane < planes.end; ++plane) {
    const std::size_t input_plane = at.image * space.depth.input + space.depth.source(at.depth, plane);
    for (std::size_t line = lines.first; line < lines.end; ++line) {
      action(input_plane * space.height.input + space.height.source(at.height, line));
    }
  }
}

/// What a window's sum is divided by. `counted` is the pooling window, over the padded input if padding counts.
struct mean_parameters {
  window counted;
  mean_recipe recipe;
  std::int32_t zero_point;  ///< of the input: the code that padding holds
  code_range codes;
};

/// Whether the sum of a window of codes, less their zero points, always fits 32 bits.
constexpr bool sums_fit_int32(const pooling_shape& pool, std::size_t code_bytes) noexcept {
  return pool.space.taps() <= std::size_t{1} << (31 - 8 * code_bytes);
}

}  // namespace detail

}  // namespace requant
