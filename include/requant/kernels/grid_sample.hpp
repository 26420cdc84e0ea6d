// Sampling images along a grid of coordinates. sampling.hpp tells the types.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/sampling.hpp>

namespace requant {

/// From a coordinate in [-1, 1] to the pixels that it reads.
struct grid_rules {
  enum class interpolation : std::uint8_t { nearest, linear, cubic };
  enum class padding : std::uint8_t { zeros, border, reflection };

  interpolation blends;
  padding outside;
  bool aligns_corners;  ///< -1 and 1 are the centres of the outermost pixels, and not their edges

  template <class Real>
  detail::axis_taps<Real> taps(Real coordinate, std::int64_t extent) const noexcept {
    const auto last = static_cast<Real>(extent - 1);
    const Real x = aligns_corners ? (coordinate + 1) * last / 2 : ((coordinate + 1) * (last + 1) - 1) / 2;
    detail::axis_taps<Real> found = detail::axis_taps<Real>::linear(x);
    if (blends == interpolation::nearest) found = detail::axis_taps<Real>::nearest(x);
    if (blends == interpolation::cubic) found = detail::axis_taps<Real>::cubic(x);
    for (std::int64_t& position : found.positions) {
      if (outside == padding::border) position = std::clamp<std::int64_t>(position, 0, extent - 1);
      if (outside == padding::reflection) position = reflected(position, extent);
    }
    return found;
  }

  REQUANT_LAZY std::int64_t reflected(std::int64_t position, std::int64_t extent) const noexcept {
    const std::int64_t period = aligns_corners ? std::max<std::int64_t>(2 * extent - 2, 1) : 2 * extent;
    const std::int64_t phase = (position % period + period) % period;
    return phase < extent ? phase : period - phase - (aligns_corners ? 0 : 1);
  }
};

namespace kernels::inline REQUANT_TARGET {

/// x[N, extents..., C] and grid[N, points..., axes] to y[N, points..., C]. `sums` is working memory for one pixel.
template <class Element, class Real, class Read, class Write>
void grid_sample(const grid_rules& rules, std::span<const std::int64_t> extents, const Read& read, const Write& write,
                 std::span<const Element> x, std::span<const Element> grid, std::span<Element> y,
                 std::span<Real> sums) noexcept {
  const std::size_t channels = sums.size();
  std::size_t image_size = channels;
  for (const std::int64_t extent : extents) {
    image_size *= static_cast<std::size_t>(extent);
  }
  const std::size_t points = y.size() / channels;
  const std::size_t points_of_image = points / (x.size() / image_size);
  std::array<detail::axis_taps<Real>, 3> taps;
  for (std::size_t point = 0; point < points; ++point) {
    const std::span coordinates = grid.subspan(point * extents.size(), extents.size());
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      taps[axis] = rules.taps(read(coordinates[extents.size() - 1 - axis]), extents[axis]);
    }
    std::ranges::fill(sums, Real{});
    detail::add_sample<Real>(taps, extents, &x[point / points_of_image * image_size], channels, 1, sums);
    std::ranges::transform(sums, &y[point * channels], write);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
