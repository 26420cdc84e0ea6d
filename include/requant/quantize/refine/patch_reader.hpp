// The inputs that a convolution or a matrix product multiplies for one output position.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <requant/graph/graph.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::detail {

class patch_reader {
 public:
  /// `filter` is the shape of the layer's weights, and `input` of what it reads.
  patch_reader(const node& layer, const shape& filter, const shape& input)
      : channels_(static_cast<std::size_t>(input.back())), group_channels_(static_cast<std::size_t>(filter.back())) {
    if (layer.is<ops::conv>()) {
      const shape kernel(filter.begin() + 1, filter.end() - 1);
      space_ = from_attributes<window_attributes>(layer.attributes).place(input, kernel).space;
    }
    const std::size_t image_size = std::max<std::size_t>(space_.input_pixels() * channels_, 1);
    positions_ = element_count(input) / image_size * space_.output_pixels();
  }

  std::size_t positions() const noexcept { return positions_; }

  /// Writes [group, tap, channel of the group], but for the taps that lie in the padding.
  void read(std::span<const float> input, std::size_t position, float* patch) const {
    const auto& [depth, height, width] = space_;
    const std::size_t image = position / space_.output_pixels();
    const std::size_t output_row = position / width.output;
    for (std::size_t tap_row = 0; tap_row < depth.kernel * height.kernel; ++tap_row) {
      const std::size_t z = depth.source(output_row / height.output % depth.output, tap_row / height.kernel);
      const std::size_t y = height.source(output_row % height.output, tap_row % height.kernel);
      if (z >= depth.input || y >= height.input) continue;
      const std::size_t row_start = ((image * depth.input + z) * height.input + y) * width.input;
      for (std::size_t tap = 0; tap < width.kernel; ++tap) {
        const std::size_t x = width.source(position % width.output, tap);
        if (x >= width.input) continue;
        spread(&input[(row_start + x) * channels_], patch + (tap_row * width.kernel + tap) * group_channels_);
      }
    }
  }

 private:
  /// Hands each group its channels of one pixel.
  void spread(const float* pixel, float* first_group) const {
    const std::size_t taps = space_.taps();
    for (std::size_t first = 0; first < channels_; first += group_channels_) {
      if (group_channels_ == 1) {
        first_group[first * taps] = pixel[first];
      } else {
        std::copy_n(pixel + first, group_channels_, first_group + first * taps);
      }
    }
  }

  std::size_t channels_;
  std::size_t group_channels_;
  window space_;
  std::size_t positions_ = 0;
};

}  // namespace requant::detail
