// Rounding in float, with the straight-through gradient and those of the step and the zero point.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include <requant/train/variable.hpp>

namespace requant::detail::train {

struct grid_gradient {
  float step = 0;
  float zero_point = 0;
};

/// The backward pass of y = round_onto(grid, x), in place, with the slope of rounding taken as 1 (LSQ and LSQ+):
///
///                  dy/dx   dy/dstep          dy/dzero_point
///     in range       1     (y - x) / step     0
///     clipped        0     y / step           -step
REQUANT_LAZY grid_gradient straight_through(levels grid, const float* x, const float* y,
                                            std::span<float> gradient) noexcept {
  const float along_y = dot(gradient, y);
  const float all = sum_of(gradient);
  keep_between(gradient, x, (grid.low - 0.5F) * grid.step, (grid.high + 0.5F) * grid.step);
  return {(along_y - dot(gradient, x)) / grid.step, (sum_of(gradient) - all) * grid.step};
}

/// The one operator that only a tape knows: FakeQuantize(x, [step, zero point]), with the codes `lowest` to `highest`.
class fake_quantize {
 public:
  static constexpr std::string_view name = "FakeQuantize";

  REQUANT_LAZY explicit fake_quantize(const bound_node& bound)
      : x_(bound.input(0)),
        map_(bound.input(1)),
        y_(bound.output()),
        drops_(bound.drops),
        lowest_(attribute_or(bound.source.attributes, "lowest", 0.0F)),
        highest_(attribute_or(bound.source.attributes, "highest", 0.0F)) {}

  REQUANT_LAZY void forward() {
    const std::span<float> y = y_.numbers();
    round_onto(grid(), x_.numbers().data(), y);
    if (drops_.is_on) drops_.mix(y, x_.numbers().data(), is_rounded_);
  }

  REQUANT_LAZY void backward() {
    const std::span<float> gradient = y_.gradient;
    if (drops_.is_on) {  // what was not rounded passes its gradient whole
      add_scaled(x_.gradient, gradient.data());
      multiply_each(gradient, is_rounded_.data());
      add_scaled(x_.gradient, gradient.data(), -1);
    }
    const grid_gradient found = straight_through(grid(), x_.numbers().data(), y_.numbers().data(), gradient);
    add_scaled(x_.gradient, gradient.data());
    if (!map_.has_gradient()) return;
    map_.gradient[0] += found.step;
    map_.gradient[1] += found.zero_point;
  }

 private:
  REQUANT_LAZY levels grid() const {
    const std::span<const float> map = map_.numbers();
    return {map[0], lowest_ - map[1], highest_ - map[1]};
  }

  variable& x_;
  variable& map_;
  variable& y_;
  dropping& drops_;
  float lowest_;
  float highest_;
  std::vector<float> is_rounded_;
};

}  // namespace requant::detail::train
