// Reading an image between its pixels, in double precision or in fixed point. The kernels that do so take codes less
// their zero points, as int32, with `fixed_real` for `Real`, `steps_to_real` for `Read` and `sum_to_steps` for `Write`.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <requant/kernels/bad_number.hpp>
#include <requant/kernels/fixed_real.hpp>
#include <requant/quant/total_rescaler.hpp>

namespace requant {

using detail::fixed_real;

/// The first three axes of x[N, H, W, C].
struct image_batch {
  std::int64_t images = 1;
  std::int64_t height = 1;
  std::int64_t width = 1;
};

/// The pixels [begin, end) of one axis.
struct pixel_interval {
  std::int64_t begin;
  std::int64_t end;
};

/// A region's image number is outside the batch, or else a bin of it would need more than `limit` samples along a side.
struct bad_region : bad_number {
  bool has_too_many_samples = false;
};

using region_fault = std::optional<bad_region>;

namespace detail {

/// No coordinate, and no extent of an image, is larger. That keeps every product within a `fixed_real`.
inline constexpr std::int64_t farthest_pixel = std::int64_t{1} << 20;

constexpr region_fault check_image_number(std::int64_t index, std::int64_t images) noexcept {
  if (index < 0 || index >= images) return bad_region{{index, images}};
  return {};
}

template <class Element>
const Element* image_at(std::span<const Element> batch, std::int64_t images, std::int64_t index) noexcept {
  return batch.data() + batch.size() / static_cast<std::size_t>(images) * static_cast<std::size_t>(index);
}

/// The mean or the maximum of each channel over a rectangle of an image that is `width` wide; 0 if it is empty.
template <class Real, class Element>
void pool_rectangle(const Element* image, std::int64_t width, pixel_interval rows, pixel_interval columns,
                    bool takes_mean, std::span<Real> results) noexcept {
  const bool is_empty = rows.begin >= rows.end || columns.begin >= columns.end;
  std::ranges::fill(results, takes_mean || is_empty ? Real{} : lowest_real<Real>());
  const auto join = [takes_mean](Real so_far, Element next) {
    return takes_mean ? so_far + static_cast<Real>(next) : std::max(so_far, static_cast<Real>(next));
  };
  for (std::int64_t row = rows.begin; row < rows.end; ++row) {
    for (std::int64_t column = columns.begin; column < columns.end; ++column) {
      const std::span pixel(image + (row * width + column) * std::ssize(results), results.size());
      std::ranges::transform(results, pixel, results.begin(), join);
    }
  }
  if (!takes_mean || is_empty) return;
  const std::int64_t pixels = (rows.end - rows.begin) * (columns.end - columns.begin);
  std::ranges::transform(results, results.begin(), [pixels](Real sum) { return divided_by(sum, pixels); });
}

/// Neighbouring pixels along one axis, and their weights. A position outside the image reads as zero.
template <class Real>
struct axis_taps {
  std::size_t count = 1;
  std::array<std::int64_t, 4> positions{};
  std::array<Real, 4> weights{Real(1)};

  /// Ties go to the even pixel.
  static axis_taps nearest(Real x) noexcept {
    const Real raised = x + Real(1) / 2;
    const std::int64_t above = floor_of(raised);
    return {.positions = {raised == static_cast<Real>(above) ? above & ~std::int64_t{1} : above}};
  }

  static axis_taps linear(Real x) noexcept {
    const std::int64_t below = floor_of(x);
    const Real past = x - static_cast<Real>(below);
    return {2, {below, below + 1}, {1 - past, past}};
  }

  /// Keys' kernel with a = -3/4.
  static axis_taps cubic(Real x) noexcept {
    const auto inner = [](Real d) { return (5 * d - 9) * d * d / 4 + 1; };
    const auto outer = [](Real d) { return (((15 - 3 * d) * d - 24) * d + 12) / 4; };
    const std::int64_t below = floor_of(x);
    const Real past = x - static_cast<Real>(below);
    return {
        4, {below - 1, below, below + 1, below + 2}, {outer(1 + past), inner(past), inner(1 - past), outer(2 - past)}};
  }
};

/// Calls `visit(pixel, weight)` for each combination of taps, one from each axis, that lies inside the image.
template <class Real, class Visit>
void for_each_neighbour(std::span<const axis_taps<Real>> axes, std::span<const std::int64_t> extents, Real weight,
                        const Visit& visit, std::int64_t pixel = 0) {
  if (extents.empty()) return visit(static_cast<std::size_t>(pixel), weight);
  for (std::size_t tap = 0; tap < axes.front().count; ++tap) {
    const std::int64_t position = axes.front().positions[tap];
    if (position < 0 || position >= extents.front()) continue;
    for_each_neighbour(axes.subspan(1), extents.subspan(1), weight * axes.front().weights[tap], visit,
                       pixel * extents.front() + position);
  }
}

/// Adds `weight` times one interpolated pixel to `sums`. The image's pixels are `channels` apart.
template <class Real, class Element>
void add_sample(std::span<const axis_taps<Real>> axes, std::span<const std::int64_t> extents, const Element* image,
                std::size_t channels, Real weight, std::span<Real> sums) {
  for_each_neighbour(axes, extents, weight, [&](std::size_t pixel, Real share) {
    for (std::size_t channel = 0; channel < sums.size(); ++channel) {
      sums[channel] = sums[channel] + share * static_cast<Real>(image[pixel * channels + channel]);
    }
  });
}

}  // namespace detail

/// Gives the real number that some steps stand for, times a factor, and at most 2^20.
class steps_to_real {
 public:
  constexpr explicit steps_to_real(const affine& map, double factor = 1) noexcept
      : scale_(multiplier::nearest(map.scale * factor * fixed_real::one)) {}

  /// False if a step is too large.
  constexpr bool is_usable() const noexcept { return scale_.shift >= 0; }

  constexpr fixed_real operator()(std::int64_t steps) const noexcept {
    const auto exact =
        fixed_real::from_raw(detail::shift_right_rounded(steps * scale_.mantissa, std::min<int>(scale_.shift, 62)));
    return std::clamp<fixed_real>(exact, -detail::farthest_pixel, detail::farthest_pixel);
  }

 private:
  multiplier scale_;
};

/// From a weighted sum of the steps of x to steps of y.
class sum_to_steps {
 public:
  constexpr sum_to_steps(const affine& x, const affine& y, arithmetic_kind kind = arithmetic_kind::exact) noexcept
      : encode_(x.scale, y, kind) {}

  constexpr std::int32_t operator()(fixed_real sum) const noexcept {
    return encode_(sum.raw, fixed_real::fraction_bits);
  }

 private:
  detail::total_rescaler encode_;
};

}  // namespace requant
