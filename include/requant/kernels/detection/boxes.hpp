// Boxes as corners and as centres, their overlap, and their decoding from anchors.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include <requant/kernels/detection/real_math.hpp>
#include <requant/kernels/sampling.hpp>

namespace requant {

namespace detail {

/// Overlap does not change with the unit of length, so `Number` may be a code as well as a float.
template <class Number>
struct bounding_box {
  std::array<Number, 2> low;
  std::array<Number, 2> high;

  /// From two opposite corners or, at twice the size so that integers stay whole, from a centre and two sides.
  static bounding_box from(std::span<const Number> numbers, bool has_centre) noexcept {
    bounding_box made{};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Number first = numbers[axis];
      const Number second = numbers[2 + axis];
      made.low[axis] = has_centre ? 2 * first - second : std::min(first, second);
      made.high[axis] = has_centre ? 2 * first + second : std::max(first, second);
    }
    return made;
  }

  Number area() const noexcept { return std::max<Number>(high[0] - low[0], 0) * std::max<Number>(high[1] - low[1], 0); }

  bounding_box meet(const bounding_box& other) const noexcept {
    return {{std::max(low[0], other.low[0]), std::max(low[1], other.low[1])},
            {std::min(high[0], other.high[0]), std::min(high[1], other.high[1])}};
  }
};

/// The four numbers of box `index`.
template <class Real>
std::span<Real> box_at(std::span<Real> boxes, std::size_t index) noexcept {
  return boxes.subspan(4 * index, 4);
}

template <class Real>
std::array<Real, 4> corners_of(const bounding_box<Real>& box) noexcept {
  return {box.low[0], box.low[1], box.high[0], box.high[1]};
}

/// The part of a box from 0 to `limits`.
template <class Real>
bounding_box<Real> clipped(bounding_box<Real> box, const std::array<Real, 2>& limits) noexcept {
  for (std::size_t axis = 0; axis < 2; ++axis) {
    box.low[axis] = std::clamp<Real>(box.low[axis], 0, limits[axis]);
    box.high[axis] = std::clamp<Real>(box.high[axis], 0, limits[axis]);
  }
  return box;
}

template <class Real>
Real intersection_over_union(const bounding_box<Real>& a, const bounding_box<Real>& b) noexcept {
  const bounding_box<Real> shared = a.meet(b);
  if (shared.high[0] <= shared.low[0] || shared.high[1] <= shared.low[1]) return 0;
  const auto side = [](const bounding_box<Real>& box, std::size_t axis) { return box.high[axis] - box.low[axis]; };
  const Real zoom = zoom_for(std::max({side(a, 0), side(a, 1), side(b, 0), side(b, 1)}));
  const auto area = [&](const bounding_box<Real>& box) { return (side(box, 0) * zoom) * (side(box, 1) * zoom); };
  return quotient(area(shared), area(a) - area(shared) + area(b));
}

template <class Real>
struct centred_box {
  std::array<Real, 2> centre;
  std::array<Real, 2> size;

  static centred_box from(std::span<const Real> numbers, bool has_centre) noexcept {
    if (has_centre) return {{numbers[0], numbers[1]}, {numbers[2], numbers[3]}};
    return {{(numbers[0] + numbers[2]) / 2, (numbers[1] + numbers[3]) / 2},
            {numbers[2] - numbers[0], numbers[3] - numbers[1]}};
  }

  bounding_box<Real> bounds() const noexcept {
    return {{centre[0] - size[0] / 2, centre[1] - size[1] / 2}, {centre[0] + size[0] / 2, centre[1] + size[1] / 2}};
  }
};

}  // namespace detail

/// With d = deltas * variances, moves an anchor's centre by (d0, d1) times its size, and multiplies the size by
/// (e^d2, e^d3). Which axis comes first is the caller's affair.
template <class Real>
struct box_decoder {
  std::array<Real, 4> variances{};
  Real max_log_scale{};

  detail::centred_box<Real> operator()(detail::centred_box<Real> box, std::span<const Real> deltas) const noexcept {
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Real shift =
          std::clamp<Real>(deltas[axis] * variances[axis], -detail::farthest_pixel, detail::farthest_pixel);
      const Real log_scale = std::min(deltas[2 + axis] * variances[2 + axis], max_log_scale);
      box.centre[axis] = box.centre[axis] + shift * box.size[axis];
      box.size[axis] = detail::exponential(log_scale) * box.size[axis];
    }
    return box;
  }

  /// From an anchor's corners to those of a box within [0, 1].
  std::array<Real, 4> within_image(std::span<const Real> anchor, std::span<const Real> deltas) const noexcept {
    const auto box = (*this)(detail::centred_box<Real>::from(anchor, false), deltas);
    return detail::corners_of(detail::clipped(box.bounds(), {1, 1}));
  }
};
}  // namespace requant
