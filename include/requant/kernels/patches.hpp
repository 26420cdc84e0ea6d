// Between an image and the patches that a sliding window sees of it. sampling.hpp tells the types.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/pooling_shape.hpp>
#include <requant/kernels/sampling.hpp>

namespace requant {

namespace detail {

/// Where a tap of a window lies: its depth, row and column, which are outside the image if it is in the padding.
REQUANT_LAZY std::array<std::int64_t, 3> place_of_tap(const window& space, std::size_t pixel,
                                                      std::size_t tap) noexcept {
  const std::array axes{space.depth, space.height, space.width};
  std::array<std::int64_t, 3> place{};
  for (std::size_t i = axes.size(); i-- > 0; pixel /= axes[i].output, tap /= axes[i].kernel) {
    place[i] = static_cast<std::ptrdiff_t>(axes[i].source(pixel % axes[i].output, tap % axes[i].kernel));
  }
  return place;
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// Samples x[N, extents..., C] at each tap of each window, moved by the offsets of one of `groups` of channels, and
/// weighted by the `mask` unless that is empty. y is [N, pixels, taps, C]. `sums` is working memory for one group.
template <class Element, class Real, class Read, class Write>
void deformed_patches(const window& space, std::span<const std::int64_t> extents, std::size_t groups,
                      const Read& read_offset, const Read& read_mask, const Write& write, std::span<const Element> x,
                      std::span<const Element> offsets, std::span<const Element> mask, std::span<Element> y,
                      std::span<Real> sums) noexcept {
  const std::size_t channels = groups * sums.size();
  const std::size_t axes = extents.size();
  std::array<detail::axis_taps<Real>, 3> taps;
  for (std::size_t sample = 0; sample < offsets.size() / axes; ++sample) {
    const std::size_t tap = sample % space.taps();
    const std::size_t first_channel = sample / space.taps() % groups * sums.size();
    const std::size_t pixel = sample / space.taps() / groups;  // counted through the whole batch
    const std::array centre = detail::place_of_tap(space, pixel, tap);
    for (std::size_t axis = 0; axis < axes; ++axis) {
      const Real moved = static_cast<Real>(centre[3 - axes + axis]) + read_offset(offsets[sample * axes + axis]);
      taps[axis] = detail::axis_taps<Real>::linear(moved);
    }
    const std::size_t image = pixel / space.output_pixels() * space.input_pixels() * channels;
    std::ranges::fill(sums, Real{});
    detail::add_sample<Real>(taps, extents, &x[image + first_channel], channels,
                             mask.empty() ? 1 : read_mask(mask[sample]), sums);
    std::ranges::transform(sums, &y[(pixel * space.taps() + tap) * channels + first_channel], write);
  }
}

/// Adds the patches x[planes, taps, windows] up into y[planes, pixels]. `sums` is working memory for one plane.
template <class Element, class Real, class Write>
void col2im(const window& space, const Write& write, std::span<const Element> x, std::span<Element> y,
            std::span<Real> sums) noexcept {
  for (; !y.empty(); y = y.subspan(sums.size()), x = x.subspan(space.taps() * space.output_pixels())) {
    std::ranges::fill(sums, Real{});
    // From the last patch to the first, so that each pixel sums its terms in the order of their taps.
    for (std::size_t patch = space.output_pixels(); patch-- > 0;) {
      detail::for_each_tap(space, patch, [&](std::size_t tap, std::size_t pixel) {
        sums[pixel] = sums[pixel] + static_cast<Real>(x[tap * space.output_pixels() + patch]);
      });
    }
    std::ranges::transform(sums, y.begin(), write);
  }
}

/// Greyscale dilation by weights[C, taps], which `read_weight` gives in steps of x. With `erodes` it is that of -x by
/// the reversed weights, negated. `best` is working memory for one pixel.
template <class Element, class Real, class Read, class Write>
void dilate(const window& space, bool erodes, const Read& read_weight, const Write& write, std::span<const Element> x,
            std::span<const Element> weights, std::span<Element> y, std::span<Real> best) noexcept {
  const std::size_t channels = best.size();
  const auto oriented = [erodes](Real number) { return erodes ? 0 - number : number; };
  for (std::size_t pixel = 0; pixel < y.size() / channels; ++pixel) {
    std::ranges::fill(best, detail::lowest_real<Real>());
    detail::for_each_tap(space, pixel, [&](std::size_t tap, std::size_t source) {
      for (std::size_t channel = 0; channel < channels; ++channel) {
        const Real weight = read_weight(weights[channel * space.taps() + (erodes ? space.taps() - 1 - tap : tap)]);
        best[channel] = std::max(best[channel], weight + oriented(static_cast<Real>(x[source * channels + channel])));
      }
    });
    std::ranges::transform(best, &y[pixel * channels], [&](Real sum) { return write(oriented(sum)); });
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
