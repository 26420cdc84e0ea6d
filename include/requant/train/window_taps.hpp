// The walk over a sliding window that the gradients of convolution and pooling share.
#pragma once

#include <cstddef>

#include <requant/kernels/float_operands.hpp>
#include <requant/kernels/window.hpp>

namespace requant::detail::train {

/// Calls `visit(output pixel, tap, input pixel)` for each tap, outside the padding, of the output pixels [first, end).
template <class Visit>
void for_each_window_tap(const window& space, std::size_t first, std::size_t end, const Visit& visit) {
  const auto& [depth, height, width] = space;
  auto cursor = output_cursor::at(space, first);
  for (std::size_t pixel = first; pixel < end; ++pixel, cursor.advance(space)) {
    for (std::size_t line = 0; line < depth.kernel * height.kernel; ++line) {
      const std::size_t plane = depth.source(cursor.plane, line / height.kernel);
      const std::size_t row = height.source(cursor.row, line % height.kernel);
      if (plane >= depth.input || row >= height.input) continue;
      const std::size_t row_start = ((cursor.image * depth.input + plane) * height.input + row) * width.input;
      for (std::size_t tap = 0; tap < width.kernel; ++tap) {
        const std::size_t column = width.source(cursor.column, tap);
        if (column < width.input) visit(pixel, line * width.kernel + tap, row_start + column);
      }
    }
  }
}

}  // namespace requant::detail::train
