// Ethos-U's average pool over an image whose pixels are each repeated 2 x 2.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/pooling_shape.hpp>
#include <requant/quant/rounding.hpp>

namespace requant::kernels::inline REQUANT_TARGET {

/// x and y are codes less their zero points, and `pool` is the window over the larger image. `reciprocals[n]` stands
/// for 1 / n, up to the count of its taps. Padding does not count.
REQUANT_LAZY void upscale_pool(const pooling_shape& pool, std::span<const multiplier> reciprocals, rounding rounds,
                               std::span<const std::int32_t> x, std::span<std::int32_t> y) noexcept {
  const std::size_t width = pool.space.width.input;
  for (std::size_t i = 0; i < y.size(); ++i) {
    std::int64_t sum = 0;
    std::size_t count = 0;
    detail::for_each_tap(pool.space, i / pool.channels, [&](std::size_t, std::size_t upscaled) {
      const std::size_t pixel = upscaled / width / 2 * (width / 2) + upscaled % width / 2;
      sum += x[pixel * pool.channels + i % pool.channels];
      ++count;
    });
    y[i] = detail::rescale(sum, reciprocals[count], rounds);
  }
}

}  // namespace requant::kernels::inline REQUANT_TARGET
