// Boxes as corners and as centres, their overlap, and their decoding from anchors.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <requant/ops/detection/detector.hpp>
#include <requant/ops/vision/suppression.hpp>

namespace requant::detail {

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

/// With d = deltas * variances, moves an anchor's centre by (d0, d1) times its size, and multiplies the size by
/// (e^d2, e^d3). Which axis comes first is the caller's affair.
template <class Real>
class box_decoder {
 public:
  explicit box_decoder(const std::vector<float>& variances, std::optional<float> max_log_scale = {})
      : max_log_scale_(real_from<Real>(max_log_scale.value_or(HUGE_VALF))) {
    require(variances.size() == variances_.size(), "attribute 'variances' needs 4 numbers");
    for (std::size_t i = 0; i < variances_.size(); ++i) {
      require(std::abs(variances[i]) <= 1024, "attribute 'variances' cannot hold ", variances[i]);
      variances_[i] = real_from<Real>(variances[i]);
    }
  }

  centred_box<Real> operator()(centred_box<Real> box, std::span<const Real> deltas) const noexcept {
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Real shift = std::clamp<Real>(deltas[axis] * variances_[axis], -farthest_pixel, farthest_pixel);
      const Real log_scale = std::min(deltas[2 + axis] * variances_[2 + axis], max_log_scale_);
      box.centre[axis] = box.centre[axis] + shift * box.size[axis];
      box.size[axis] = exponential(log_scale) * box.size[axis];
    }
    return box;
  }

 private:
  std::array<Real, 4> variances_{};
  Real max_log_scale_;
};

/// Refuses an attribute `image_size` that is not a height and a width.
REQUANT_LAZY void check_image_size(const std::vector<float>& image_size) {
  const auto is_extent = [](float extent) { return extent > 0 && extent <= static_cast<float>(farthest_pixel); };
  require(image_size.size() == 2 && std::ranges::all_of(image_size, is_extent), "attribute 'image_size' cannot be ",
          image_size);
}

}  // namespace requant::detail
