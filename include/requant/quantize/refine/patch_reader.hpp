// The inputs that a convolution or a matrix product multiplies for one output position.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <requant/graph/graph.hpp>
#include <requant/kernels/pooling_shape.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::detail {

class patch_reader {
 public:
  /// `filter` is the shape of the layer's weights, and `input` of what it reads.
  REQUANT_LAZY patch_reader(const node& layer, const shape& filter, const shape& input)
      : channels_(static_cast<std::size_t>(input.back())), group_channels_(static_cast<std::size_t>(filter.back())) {
    if (layer.is<ops::conv>()) {
      const shape kernel(filter.begin() + 1, filter.end() - 1);
      space_ = layer.as<window_attributes>().place(input, kernel).space;
    }
    const std::size_t image_size = std::max<std::size_t>(space_.input_pixels() * channels_, 1);
    positions_ = element_count(input) / image_size * space_.output_pixels();
  }

  std::size_t positions() const noexcept { return positions_; }

  /// Writes [group, tap, channel of the group], but for the taps that lie in the padding.
  REQUANT_LAZY void read(std::span<const float> input, std::size_t position, float* patch) const {
    for_each_tap(space_, position, [&](std::size_t tap, std::size_t pixel) {
      spread(&input[pixel * channels_], patch + tap * group_channels_);
    });
  }

 private:
  /// Hands each group its channels of one pixel.
  REQUANT_LAZY void spread(const float* pixel, float* first_group) const {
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
