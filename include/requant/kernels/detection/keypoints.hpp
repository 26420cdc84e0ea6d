// Finding the peaks of heatmaps between their pixels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>

#include <requant/kernels/detection/detect.hpp>

namespace requant {

namespace detail {

/// Three rows of three whole numbers.
using neighbourhood = std::array<std::array<std::int64_t, 3>, 3>;

template <class Real>
struct refined_peak {
  std::array<Real, 2> offset{};  ///< x and y
  Real height;
};

/// The top of the quadratic that has the differences of `g` at its middle, at most 1.5 pixels away along an axis. A
/// quadratic with no single top leaves the peak where it is.
template <class Real>
refined_peak<Real> fit_peak(const neighbourhood& g) noexcept {
  // Four times the gradient and the Hessian, which makes them whole.
  const std::int64_t x = 2 * (g[1][2] - g[1][0]);
  const std::int64_t y = 2 * (g[2][1] - g[0][1]);
  const std::int64_t xx = 4 * (g[1][0] - 2 * g[1][1] + g[1][2]);
  const std::int64_t yy = 4 * (g[0][1] - 2 * g[1][1] + g[2][1]);
  const std::int64_t xy = g[2][2] - g[2][0] - g[0][2] + g[0][0];
  const std::int64_t determinant = xx * yy - xy * xy;
  if (std::abs(determinant) <= xx * yy / 100000) return {.height = static_cast<Real>(g[1][1])};

  const std::int64_t sign = determinant < 0 ? -1 : 1;
  const std::int64_t along_x = sign * (xy * y - yy * x);
  const std::int64_t along_y = sign * (xy * x - xx * y);
  const std::int64_t divisor = std::max({3 * std::abs(determinant), 2 * std::abs(along_x), 2 * std::abs(along_y)});
  const Real dx = ratio_of<Real>(3 * along_x, divisor);
  const Real dy = ratio_of<Real>(3 * along_y, divisor);
  const auto times = [](std::int64_t whole, Real small) { return static_cast<Real>(whole) * small; };
  const Real rise = times(x, dx) + times(y, dy) + times(xy, dx * dy) + (times(xx, dx * dx) + times(yy, dy * dy)) / 2;
  return {{dx, dy}, static_cast<Real>(g[1][1]) + rise / 4};
}

/// One channel of [H, W, K], with the fractions cut off.
template <class Real>
struct whole_heatmap {
  std::span<const Real> values;         ///< from the channel's first
  std::array<std::int64_t, 4> extents;  ///< [n, H, W, K]
  Real slack;                           ///< how far short of a whole number its code may fall

  /// The border is a mirror.
  std::int64_t at(std::int64_t row, std::int64_t column) const noexcept {
    const auto mirrored = [](std::int64_t i, std::int64_t extent) { return i < extent ? std::abs(i) : extent - 2; };
    const Real x = values[static_cast<std::size_t>(
        (mirrored(row, extents[1]) * extents[2] + mirrored(column, extents[2])) * extents[3])];
    return x < 0 ? -floor_of(slack - x) : floor_of(slack + x);
  }

  /// The column and the row of the first highest pixel.
  std::array<std::int64_t, 2> peak() const noexcept {
    std::array<std::int64_t, 2> best{};
    for (std::int64_t row = 0; row < extents[1]; ++row) {
      for (std::int64_t column = 0; column < extents[2]; ++column) {
        if (at(row, column) > at(best[1], best[0])) best = {column, row};
      }
    }
    return best;
  }

  neighbourhood around(std::int64_t row, std::int64_t column) const noexcept {
    const auto three_of = [&](std::int64_t y) {
      return std::array{at(y, column - 1), at(y, column), at(y, column + 1)};
    };
    return {three_of(row - 1), three_of(row), three_of(row + 1)};
  }
};

}  // namespace detail

namespace detectors {

/// HeatmapMaxKeypoint
template <class Real>
struct keypoints {
  std::array<std::int64_t, 4> extents{};  ///< of the heatmaps
  Real slack{};                           ///< how far short of a whole number its code may fall

  constexpr detector_room<Real> room() const noexcept { return {}; }

  list_fault operator()(const detail::image_frame<Real>& image) const noexcept {
    const std::span box = image.input(1);
    for (std::size_t keypoint = 0; keypoint < image.output(0).size(); ++keypoint) {
      const detail::whole_heatmap<Real> map{image.input(0).subspan(keypoint), extents, slack};
      const std::array pixel = map.peak();
      const detail::refined_peak<Real> peak = detail::fit_peak<Real>(map.around(pixel[1], pixel[0]));
      image.output(0)[keypoint] = peak.height;
      for (std::size_t axis = 0; axis < 2; ++axis) {
        const Real place = static_cast<Real>(pixel[axis]) + peak.offset[axis] + Real(1) / 2;
        const Real side = std::max<Real>(box[2 + axis] - box[axis], 1);
        image.output(1)[2 * keypoint + axis] = box[axis] + detail::divided_by(place, extents[2 - axis]) * side;
      }
    }
    return {};
  }
};

}  // namespace detectors
}  // namespace requant
