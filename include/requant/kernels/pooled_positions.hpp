// Where the maxima of a pooling came from, and putting them back there.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/core/config.hpp>
#include <requant/kernels/bad_number.hpp>
#include <requant/kernels/lines.hpp>
#include <requant/kernels/pooling_shape.hpp>

namespace requant {

/// position = sample * per_sample + pixel * per_pixel + channel * per_channel
struct position_order {
  std::size_t per_sample = 0;
  std::size_t per_pixel = 1;
  std::size_t per_channel = 0;
};

namespace kernels::inline REQUANT_TARGET {

/// The position of the first element of each window that equals its maximum, or -1. With `is_reversed`, pixels are
/// counted with their axes in reverse order.
template <class T>
void locate_maxima(const pooling_shape& pool, const position_order& order, bool is_reversed, std::span<const T> x,
                   std::span<const T> maxima, std::span<std::int64_t> positions) noexcept {
  const std::size_t pixels = pool.space.input_pixels();
  const std::size_t width = pool.space.width.input;
  const std::size_t height = pool.space.height.input;
  const auto counted = [&](std::size_t pixel) {
    if (!is_reversed) return pixel;
    return (pixel % width * height + pixel / width % height) * pool.space.depth.input + pixel / width / height;
  };
  for (std::size_t i = 0; i < maxima.size(); ++i) {
    const std::size_t channel = i % pool.channels;
    positions[i] = -1;
    detail::for_each_tap(pool.space, i / pool.channels, [&](std::size_t, std::size_t pixel) {
      if (positions[i] >= 0 || x[pixel * pool.channels + channel] != maxima[i]) return;
      positions[i] = static_cast<std::int64_t>(pixel / pixels * order.per_sample +
                                               counted(pixel % pixels) * order.per_pixel + channel * order.per_channel);
    });
  }
}

/// Copies each element of x, of `width` bytes, to its position in y, a `map` of [samples, pixels, channels]. Along an
/// axis that positions do not count through, an element stays where it is. The rest of y stays.
REQUANT_LAZY [[nodiscard]] kernel_fault unpool(const line_shape& map, const position_order& order,
                                               std::span<const std::int64_t> positions, std::size_t width,
                                               std::span<const std::byte> x, std::span<std::byte> y) noexcept {
  const auto count = static_cast<std::int64_t>((order.per_sample > 0 ? map.outer : 1) * map.extent *
                                               (order.per_channel > 0 ? map.inner : 1));
  for (std::size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] < 0 || positions[i] >= count) return bad_number{positions[i], count};
    const auto place = static_cast<std::size_t>(positions[i]);
    const std::size_t sample = order.per_sample > 0 ? place / order.per_sample : i / (positions.size() / map.outer);
    const std::size_t channel = (order.per_channel > 0 ? place / order.per_channel : i) % map.inner;
    const std::size_t target = (sample * map.extent + place / order.per_pixel % map.extent) * map.inner + channel;
    std::copy_n(&x[i * width], width, &y[target * width]);
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
