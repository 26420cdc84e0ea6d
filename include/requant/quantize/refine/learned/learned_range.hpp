// The step and zero point of an activation, as they are learned.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include <requant/quantize/recipe.hpp>
#include <requant/quantize/refine/learned/simulated_model.hpp>
#include <requant/train/adam.hpp>

namespace requant::detail::train {

/// The step is learned as a logarithm and the zero point as a share of the codes, so one rate serves every tensor.
class learned_range {
 public:
  /// Wider codes have steps to spare, and a step that must be a power of two cannot move by little.
  REQUANT_LAZY static bool can_learn(const activation_grid& grid, const recipe& choices) {
    return !grid.names.empty() && grid.start.codes.bits() <= 8 && !choices.of_value(grid.names.front()).power_of_two;
  }

  REQUANT_LAZY learned_range(const activation_grid& grid, const recipe& choices, variable& map)
      : grid_(grid),
        map_(map),
        start_(grid.start.per_tensor()),
        lowest_(static_cast<float>(grid.start.codes.min)),
        highest_(static_cast<float>(grid.start.codes.max)),
        is_symmetric_(choices.of_value(grid.names.front()).balance != symmetry::asymmetric) {}

  REQUANT_LAZY void learn(float rate) {
    // A value that is never negative, as after a ReLU, keeps its zero at the lowest code.
    const bool moves_zero = !is_symmetric_ && start_.zero_point > grid_.start.codes.min;
    const std::array gradient{map_.gradient[0] * step(), moves_zero ? map_.gradient[1] : 0};
    optimiser_.step(changes_, gradient, rate * pace_of(grid_.start.codes));
    std::ranges::fill(map_.gradient, 0.0F);
    map_.numbers()[0] = step();
    map_.numbers()[1] = zero_point();
  }

  /// Sets the range to which the value's scheme fits this step and zero point.
  REQUANT_LAZY void write_to(recipe& choices) const {
    const float zero = is_symmetric_ && lowest_ < 0 ? (lowest_ + highest_) / 2 : zero_point();
    for (const std::string& name : grid_.names) {
      choices.tuned_ranges[name] = {(lowest_ - zero) * step(), (highest_ - zero) * step()};
    }
  }

 private:
  float step() const { return start_.scale * std::exp(changes_[0]); }

  REQUANT_LAZY float zero_point() const {
    const float moved = static_cast<float>(start_.zero_point) + changes_[1] * (highest_ - lowest_) / 4;
    return std::clamp(std::round(moved), lowest_, highest_);
  }

  const activation_grid& grid_;
  variable& map_;
  affine start_;
  float lowest_;
  float highest_;
  bool is_symmetric_;
  std::array<float, 2> changes_{};
  adam optimiser_;
};

}  // namespace requant::detail::train
