// What the two float convolution kernels share: their weights' layout, their clamp and their walk over the output.
#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/window.hpp>

namespace requant::detail {

struct float_clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
};

/// Weights before packing: that of `output` and `term` is scale * elements[output * output_stride + term *
/// term_stride].
struct float_weights {
  std::span<const float> elements;
  std::size_t output_stride;
  std::size_t term_stride = 1;
  float scale = 1;
  std::span<const float> bias{};

  /// Writes panel[1 + terms][width] for `outputs` channels from `first`: a row of biases, then a row for each term.
  /// Columns past `outputs` are zero.
  void pack_panel(std::size_t first, std::size_t outputs, std::size_t terms, std::size_t width,
                  float* panel) const noexcept {
    std::fill_n(panel, outputs < width ? (1 + terms) * width : width, 0.0F);
    if (!bias.empty()) std::ranges::copy(bias.subspan(first, outputs), panel);
    for (std::size_t term = 0; term < terms; ++term) {
      const float* source = elements.data() + first * output_stride + term * term_stride;
      float* row = panel + (1 + term) * width;
      for (std::size_t column = 0; column < outputs; ++column) {
        row[column] = scale * source[column * output_stride];
      }
    }
  }
};

/// The coordinates of an output pixel. Stepping to the next one needs no division.
struct output_cursor {
  std::size_t image;
  std::size_t plane;
  std::size_t row;
  std::size_t column;

  static constexpr output_cursor at(const window& space, std::size_t pixel) noexcept {
    const std::size_t rows = pixel / space.width.output;
    const std::size_t planes = rows / space.height.output;
    return {planes / space.depth.output, planes % space.depth.output, rows % space.height.output,
            pixel % space.width.output};
  }

  constexpr void advance(const window& space) noexcept {
    if (++column < space.width.output) return;
    column = 0;
    if (++row < space.height.output) return;
    row = 0;
    if (++plane < space.depth.output) return;
    plane = 0;
    ++image;
  }

  /// The start of the row of x that the given taps read, or null if it lies in the padding.
  constexpr const float* input_row(const convolution_shape& geometry, const float* x, std::size_t depth_tap,
                                   std::size_t height_tap) const noexcept {
    const auto& [depth, height, width] = geometry.space;
    const std::size_t source_plane = depth.source(plane, depth_tap);
    const std::size_t source_row = height.source(row, height_tap);
    if (source_plane >= depth.input || source_row >= height.input) return nullptr;
    return x +
           ((image * depth.input + source_plane) * height.input + source_row) * width.input * geometry.input_channels;
  }
};

/// Rows of floats, `stride` apart.
template <class Float>
struct strided_rows {
  Float* first;
  std::size_t stride;

  constexpr Float* operator[](std::size_t row) const noexcept { return first + row * stride; }
  constexpr strided_rows from(std::size_t row) const noexcept { return {(*this)[row], stride}; }
};

/// Copies the terms [first_term, end_term) of the windows of `rows` pixels into `patches`, with zeros for the padding.
/// The group's channels start at `first_channel`.
inline void gather_float_patches(const convolution_shape& geometry, const float* x, std::size_t first_channel,
                                 output_cursor first_pixel, std::size_t rows, std::size_t first_term,
                                 std::size_t end_term, strided_rows<float> patches) noexcept {
  const auto& [depth, height, width] = geometry.space;
  const std::size_t channels = geometry.group_inputs();
  const bool taps_are_adjacent = geometry.groups == 1 && width.dilation == 1;
  const auto row_size = static_cast<std::ptrdiff_t>(width.input * geometry.input_channels);

  // Each step takes the longest run of terms that is contiguous in x.
  for (std::size_t term = first_term; term < end_term;) {
    const std::size_t channel = term % channels;
    const std::size_t width_tap = term / channels % width.kernel;
    const std::size_t line = term / channels / width.kernel;
    const std::size_t run_taps = taps_are_adjacent ? width.kernel - width_tap : 1;
    const auto length = static_cast<std::ptrdiff_t>(std::min(end_term - term, run_taps * channels - channel));

    output_cursor cursor = first_pixel;
    for (std::size_t row = 0; row < rows; ++row, cursor.advance(geometry.space)) {
      float* const target = patches[row] + (term - first_term);
      const float* const source = cursor.input_row(geometry, x, line / height.kernel, line % height.kernel);
      const auto offset = static_cast<std::ptrdiff_t>(width.source(cursor.column, width_tap) * geometry.input_channels +
                                                      first_channel + channel);
      const std::ptrdiff_t begin = std::max<std::ptrdiff_t>(-offset, 0);
      const std::ptrdiff_t end = source == nullptr ? 0 : std::min(row_size - offset, length);
      if (end - begin < length) std::fill_n(target, length, 0.0F);
      if (begin < end) std::copy_n(source + (offset + begin), end - begin, target + begin);
    }
    term += static_cast<std::size_t>(length);
  }
}

}  // namespace requant::detail
