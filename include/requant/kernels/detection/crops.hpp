// Cutting boxes (y1, x1, y2, x2) out of images, at a fixed size. kernels/sampling.hpp tells the types.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/core/config.hpp>
#include <requant/kernels/region_pooling.hpp>

namespace requant {

/// The images, and the size of each crop.
struct crop_shape {
  image_batch batch;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
};

template <class Element, class Real>
struct box_cropping {
  crop_shape size;
  bool is_linear = true;  ///< or else it takes the nearest pixel
  Element outside{};      ///< the result for a point outside the image
  Real slack{};           ///< how far past the image's edge the code of a corner on that edge may lie
};

struct pyramid_pooling {
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t samples_down = 0;  ///< in each bin; 0 is one for each pixel
  std::int64_t samples_across = 0;
  bool is_normalized = false;
  bool shifts_half_pixel = true;
};

/// One map of a pyramid.
template <class Real = fixed_real, class Read = steps_to_real, class Write = sum_to_steps>
struct pyramid_level {
  image_batch batch;
  Real first_area;  ///< of the boxes that it serves
  Read read;        ///< gives a box in this map's pixels
  Write write;
};

namespace detail {

/// Point `index` of `count`, from `start` to `end` inclusive, where 0 and 1 are the first and last of `extent` pixels.
template <class Real>
Real point_between(Real start, Real end, std::int64_t index, std::int64_t count, std::int64_t extent) noexcept {
  const Real share =
      count == 1 ? (start + end) / 2
                 : divided_by(start * static_cast<Real>(count - 1 - index) + end * static_cast<Real>(index), count - 1);
  return share * static_cast<Real>(extent - 1);
}

/// The taps of the point of an image that is nearest to x.
template <class Real>
axis_taps<Real> taps_within(Real x, std::int64_t extent) noexcept {
  return axis_taps<Real>::linear(std::clamp<Real>(x, 0, static_cast<Real>(extent - 1)));
}

/// None for a point outside the image.
template <class Element, class Real>
axis_taps<Real> crop_taps(const box_cropping<Element, Real>& how, Real x, std::int64_t extent) noexcept {
  const auto last = static_cast<Real>(extent - 1);
  if (x < 0 - how.slack * last || x > last + how.slack * last) return {.count = 0};
  if (how.is_linear) return taps_within(x, extent);
  return {.positions = {std::clamp<std::int64_t>(nearest_pixel(x), 0, extent - 1)}};
}

template <class Real>
std::int64_t sampled_pixel(Real start, Real end, std::int64_t index, std::int64_t count, std::int64_t extent) noexcept {
  const Real share = start + divided_by((end - start) * static_cast<Real>(index), count);
  return std::clamp<std::int64_t>(floor_of(share * static_cast<Real>(extent)) + index, 0, extent - 1);
}

template <class Element, class Real>
region_fault pool_pyramid_bin(const pyramid_pooling& how, const Element* image, const image_batch& batch,
                              const std::array<Real, 4>& box, std::int64_t bin, std::span<Real> results) noexcept {
  std::ranges::fill(results, Real{});
  if (how.is_normalized) {
    const Real row = point_between(box[0], box[2], bin / how.columns, how.rows, batch.height);
    const Real column = point_between(box[1], box[3], bin % how.columns, how.columns, batch.width);
    const std::array taps{taps_within(row, batch.height), taps_within(column, batch.width)};
    add_sample<Real>(taps, std::array{batch.height, batch.width}, image, results.size(), 1, results);
  } else if (!how.shifts_half_pixel || (box[0] != box[2] && box[1] != box[3])) {
    const auto rows =
        region_axis<Real>::between(box[0], box[2], {how.rows, how.samples_down, batch.height, how.shifts_half_pixel});
    const auto columns = region_axis<Real>::between(
        box[1], box[3], {how.columns, how.samples_across, batch.width, how.shifts_half_pixel});
    if (const region_fault fault = rows.check() ? rows.check() : columns.check()) return fault;
    pool_region_bin(image, rows, columns, bin, true, results);
  }
  return {};
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// The corners of a crop lie on those of its box, which are shares of the image. `sums` is working memory for one
/// pixel.
template <class Element, class Real, class Read, class Write>
[[nodiscard]] region_fault crop_and_resize(const box_cropping<Element, Real>& how, const Read& read, const Write& write,
                                           std::span<const Element> x, std::span<const Element> boxes,
                                           std::span<const std::int64_t> image_numbers, std::span<Element> y,
                                           std::span<Real> sums) noexcept {
  const auto& [batch, rows, columns] = how.size;
  const Element* box = boxes.data();
  Element* next = y.data();
  for (const std::int64_t index : image_numbers) {
    if (const region_fault fault = detail::check_image_number(index, batch.images)) return fault;
    for (std::int64_t point = 0; point < rows * columns; ++point, next += sums.size()) {
      const Real row = detail::point_between(read(box[0]), read(box[2]), point / columns, rows, batch.height);
      const Real column = detail::point_between(read(box[1]), read(box[3]), point % columns, columns, batch.width);
      const std::array taps{detail::crop_taps(how, row, batch.height), detail::crop_taps(how, column, batch.width)};
      if (taps[0].count == 0 || taps[1].count == 0) {
        std::fill_n(next, sums.size(), how.outside);
        continue;
      }
      std::ranges::fill(sums, Real{});
      detail::add_sample<Real>(taps, std::array{batch.height, batch.width}, detail::image_at(x, batch.images, index),
                               sums.size(), 1, sums);
      std::ranges::transform(sums, next, write);
    }
    box += 4;
  }
  return {};
}

/// Copies whole pixels. Each image has as many boxes, which are shares of it.
template <class Element, class Read>
void sample_regions(const crop_shape& size, const Read& read, std::span<const Element> x,
                    std::span<const Element> boxes, std::span<Element> y) noexcept {
  const auto& [batch, rows, columns] = size;
  const std::int64_t count = std::ssize(boxes) / 4;
  const std::int64_t channels = std::ssize(x) / (batch.images * batch.height * batch.width);
  Element* next = y.data();
  for (std::int64_t index = 0; index < count; ++index) {
    const Element* image = detail::image_at(x, batch.images, index / (count / batch.images));
    const Element* box = boxes.data() + 4 * index;
    for (std::int64_t point = 0; point < rows * columns; ++point) {
      const std::int64_t row = detail::sampled_pixel(read(box[0]), read(box[2]), point / columns, rows, batch.height);
      const std::int64_t column =
          detail::sampled_pixel(read(box[1]), read(box[3]), point % columns, columns, batch.width);
      next = std::copy_n(image + (row * batch.width + column) * channels, channels, next);
    }
  }
}

/// Pools each box from the last of `levels` whose first area it reaches, or else from the first. `maps` has the
/// elements of each level. `sums` is working memory for one pixel.
template <class Element, class Level, class Read, class Real>
[[nodiscard]] region_fault pyramid_roi_align(const pyramid_pooling& how, std::span<const Level> levels,
                                             const Read& read, std::span<const Element> boxes,
                                             std::span<const std::span<const Element>> maps, std::span<Element> y,
                                             std::span<Real> sums) noexcept {
  const std::int64_t count = std::ssize(boxes) / 4;
  Element* next = y.data();
  for (std::int64_t index = 0; index < count; ++index) {
    const Element* box = boxes.data() + 4 * index;
    const Real area = (read(box[2]) - read(box[0])) * (read(box[3]) - read(box[1]));
    std::size_t chosen = levels.size() - 1;
    while (chosen > 0 && area < levels[chosen].first_area) {
      --chosen;
    }
    const Level& level = levels[chosen];
    const Element* image = detail::image_at(maps[chosen], level.batch.images, index / (count / level.batch.images));
    const std::array corners{level.read(box[0]), level.read(box[1]), level.read(box[2]), level.read(box[3])};
    for (std::int64_t bin = 0; bin < how.rows * how.columns; ++bin) {
      if (const region_fault fault = detail::pool_pyramid_bin(how, image, level.batch, corners, bin, sums))
        return fault;
      next = std::ranges::transform(sums, next, level.write).out;
    }
  }
  return {};
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
