// Pooling images, or regions of them, to a fixed size. sampling.hpp tells the types.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/sampling.hpp>

namespace requant {

/// How to cut one axis of every region.
struct region_cuts {
  std::int64_t bins;
  std::int64_t samples;  ///< in each bin; 0 is one for each pixel
  std::int64_t extent;   ///< of the image
  bool shifts_half_pixel;
};

struct region_alignment {
  std::int64_t images = 1;
  region_cuts down;
  region_cuts across;
  bool takes_mean = true;
};

struct region_bins {
  image_batch batch;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  bool rounds_half_up = false;  ///< or else a corner's ties go away from zero
};

namespace detail {

/// One axis of a region, cut into `bins`, each of which is sampled at `samples` evenly spaced points.
template <class Real>
struct region_axis {
  Real start;
  Real length;
  std::int64_t bins;
  std::int64_t samples;
  std::int64_t extent;  ///< of the image

  static region_axis between(Real start, Real end, const region_cuts& cuts) noexcept {
    const Real length = cuts.shifts_half_pixel ? end - start : std::max<Real>(end - start, 1);
    const std::int64_t pixels = std::max<std::int64_t>(-floor_of(0 - length), 0);
    const std::int64_t samples = cuts.samples > 0 ? cuts.samples : ceil_div(pixels, cuts.bins);
    return {cuts.shifts_half_pixel ? start - Real(1) / 2 : start, length, cuts.bins, samples, cuts.extent};
  }

  region_fault check() const noexcept {
    constexpr std::int64_t most_samples = 1024;
    if (samples > most_samples) return bad_region{{samples, most_samples}, true};
    return {};
  }

  /// A point up to a pixel outside the image reads its border, and one further out reads nothing.
  axis_taps<Real> taps(std::int64_t bin, std::int64_t sample) const noexcept {
    const Real x = start + divided_by(length * static_cast<Real>(bin), bins) +
                   divided_by(length * static_cast<Real>(2 * sample + 1), 2 * samples * bins);
    if (x < -1 || x > static_cast<Real>(extent)) return {.count = 0};
    axis_taps<Real> found = axis_taps<Real>::linear(std::clamp<Real>(x, 0, static_cast<Real>(extent - 1)));
    found.positions[1] = std::min(found.positions[1], extent - 1);
    return found;
  }
};

/// The mean of a bin's bilinear samples, or the largest of their weighted pixels.
template <class Real, class Element>
void pool_region_bin(const Element* image, const region_axis<Real>& rows, const region_axis<Real>& columns,
                     std::int64_t bin, bool takes_mean, std::span<Real> results) {
  const std::array extents{rows.extent, columns.extent};
  const std::int64_t samples = rows.samples * columns.samples;
  bool is_first = true;
  const auto keep_larger = [&](std::size_t pixel, Real weight) {
    for (std::size_t channel = 0; channel < results.size(); ++channel) {
      const Real term = weight * static_cast<Real>(image[pixel * results.size() + channel]);
      results[channel] = is_first ? term : std::max(results[channel], term);
    }
    is_first = false;
  };
  std::ranges::fill(results, Real{});
  for (std::int64_t sample = 0; sample < samples; ++sample) {
    const std::array taps{rows.taps(bin / columns.bins, sample / columns.samples),
                          columns.taps(bin % columns.bins, sample % columns.samples)};
    if (takes_mean) {
      add_sample<Real>(taps, extents, image, results.size(), 1, results);
    } else if (taps[0].count == 0 || taps[1].count == 0) {
      keep_larger(0, 0);
    } else {
      for_each_neighbour<Real>(taps, extents, 1, keep_larger);
    }
  }
  if (!takes_mean || samples == 0) return;
  std::ranges::transform(results, results.begin(), [&](Real sum) { return divided_by(sum, samples); });
}

template <class Real>
std::int64_t nearest_pixel(Real x, bool rounds_half_up = true) noexcept {
  return x < 0 && !rounds_half_up ? -floor_of(Real(1) / 2 - x) : floor_of(Real(1) / 2 + x);
}

/// A region includes both of its ends, and a bin every pixel that it touches.
constexpr pixel_interval pixels_of_bin(std::int64_t first, std::int64_t last, std::int64_t bin, std::int64_t bins,
                                       std::int64_t extent) noexcept {
  const std::int64_t length = std::max<std::int64_t>(last - first + 1, 1);
  return {std::max<std::int64_t>(first + bin * length / bins, 0),
          std::min(first + ceil_div((bin + 1) * length, bins), extent)};
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

// In all three, `sums` is working memory for one pixel.

/// The mean or the maximum of each bin that one of `rows` and one of `columns` make.
template <class Element, class Real, class Write>
void pool_bins(const image_batch& batch, std::span<const pixel_interval> rows, std::span<const pixel_interval> columns,
               bool takes_mean, const Write& write, std::span<const Element> x, std::span<Element> y,
               std::span<Real> sums) noexcept {
  Element* next = y.data();
  for (std::int64_t index = 0; index < batch.images; ++index) {
    for (std::size_t bin = 0; bin < rows.size() * columns.size(); ++bin) {
      detail::pool_rectangle(detail::image_at(x, batch.images, index), batch.width, rows[bin / columns.size()],
                             columns[bin % columns.size()], takes_mean, sums);
      next = std::ranges::transform(sums, next, write).out;
    }
  }
}

/// A region is (x1, y1, x2, y2). If there are no `image_numbers`, its own comes first, for `read_number`.
template <class Element, class Real, class Read, class Write>
[[nodiscard]] region_fault roi_align(const region_alignment& how, const Read& read, const Read& read_number,
                                     const Write& write, std::span<const Element> x, std::span<const Element> regions,
                                     std::span<const std::int64_t> image_numbers, std::span<Element> y,
                                     std::span<Real> sums) noexcept {
  const std::size_t width = image_numbers.empty() ? 5 : 4;
  Element* next = y.data();
  for (std::size_t region = 0; region < regions.size() / width; ++region) {
    const std::span corners = regions.subspan((region + 1) * width - 4, 4);
    const std::int64_t index =
        image_numbers.empty() ? detail::nearest_pixel(read_number(regions[region * width])) : image_numbers[region];
    const auto rows = detail::region_axis<Real>::between(read(corners[1]), read(corners[3]), how.down);
    const auto columns = detail::region_axis<Real>::between(read(corners[0]), read(corners[2]), how.across);
    for (const region_fault& fault : {detail::check_image_number(index, how.images), rows.check(), columns.check()}) {
      if (fault) return fault;
    }
    for (std::int64_t bin = 0; bin < how.down.bins * how.across.bins; ++bin) {
      detail::pool_region_bin(detail::image_at(x, how.images, index), rows, columns, bin, how.takes_mean, sums);
      next = std::ranges::transform(sums, next, write).out;
    }
  }
  return {};
}

/// A region is (image, x1, y1, x2, y2).
template <class Element, class Real, class Read, class Write>
[[nodiscard]] region_fault max_roi_pool(const region_bins& how, const Read& read, const Read& read_number,
                                        const Write& write, std::span<const Element> x,
                                        std::span<const Element> regions, std::span<Element> y,
                                        std::span<Real> sums) noexcept {
  Element* next = y.data();
  for (; !regions.empty(); regions = regions.subspan(5)) {
    const std::int64_t index = detail::nearest_pixel(read_number(regions[0]));
    if (const region_fault fault = detail::check_image_number(index, how.batch.images)) return fault;
    const auto corner = [&](std::size_t i) { return detail::nearest_pixel(read(regions[i]), how.rounds_half_up); };
    for (std::int64_t bin = 0; bin < how.rows * how.columns; ++bin) {
      const auto rows = detail::pixels_of_bin(corner(2), corner(4), bin / how.columns, how.rows, how.batch.height);
      const auto columns = detail::pixels_of_bin(corner(1), corner(3), bin % how.columns, how.columns, how.batch.width);
      detail::pool_rectangle(detail::image_at(x, how.batch.images, index), how.batch.width, rows, columns, false, sums);
      next = std::ranges::transform(sums, next, write).out;
    }
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
