// The two ways in which weights learn their codes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include <requant/train/adam.hpp>
#include <requant/train/fake_quantization.hpp>

namespace requant::detail::train {

/// Neighbouring weights that share a step.
struct weight_run {
  std::size_t first;
  std::size_t count;
  std::size_t map;  ///< which of the layer's steps
  levels grid;
};

class weight_rounding {
 public:
  virtual ~weight_rounding() = default;

  /// Writes a run of the weights that the forward pass is to see. If `is_final`, each lies on the grid.
  virtual void round(const weight_run& run, bool is_final, std::span<float> weights) = 0;

  /// Turns a run of the gradient of those weights into that of its own parameters, and gives that of the step.
  virtual float pass_back(const weight_run& run, std::span<const float> weights, std::span<float> gradient) = 0;

  /// `progress` goes from 0 to 1.
  virtual void learn(std::span<float> gradient, float rate, float progress) = 0;
};

/// Float weights that move freely, and are rounded to the nearest level. The rate is a share of a run's range.
class straight_through_rounding final : public weight_rounding {
 public:
  REQUANT_LAZY straight_through_rounding(std::span<const float> weights, std::span<const weight_run> runs)
      : latent_(weights.begin(), weights.end()), units_(weights.size()), changes_(weights.size()) {
    for (const weight_run& run : runs) {
      std::fill_n(&units_[run.first], run.count, run.grid.step * (run.grid.high - run.grid.low));
    }
  }

  void round(const weight_run& run, bool, std::span<float> weights) override {
    round_onto(run.grid, &latent_[run.first], weights);
  }

  float pass_back(const weight_run& run, std::span<const float> weights, std::span<float> gradient) override {
    return straight_through(run.grid, &latent_[run.first], weights.data(), gradient).step;
  }

  void learn(std::span<float> gradient, float rate, float progress) override {
    std::ranges::fill(changes_, 0.0F);
    optimiser_.step(changes_, gradient, rate * cosine_decay(progress));
    add_products(latent_, changes_.data(), units_.data());
  }

 private:
  std::vector<float> latent_;
  std::vector<float> units_;
  std::vector<float> changes_;
  adam optimiser_;
};

/// The penalty that drives soft rounding to 0 or 1: strength * the mean of 1 - |2h - 1|^beta.
struct rounding_penalty {
  float strength = 0;
  float first_beta = 20;
  float last_beta = 2;
  float warm_up = 0.2F;  ///< the share of the steps that go without it
};

/// AdaRound: a weight is step * (floor + h), where h = clamp(1.2 sigmoid(v) - 0.1, 0, 1) and v is learned. In the end
/// h is rounded.
class soft_rounding final : public weight_rounding {
 public:
  REQUANT_LAZY soft_rounding(std::span<const float> weights, std::span<const weight_run> runs, rounding_penalty penalty)
      : penalty_(penalty), floors_(weights.size()), leanings_(weights.size()), sigmoids_(weights.size()) {
    for (const weight_run& run : runs) {
      for (std::size_t i = run.first; i < run.first + run.count; ++i) {
        const float steps = std::clamp(weights[i] / run.grid.step, run.grid.low, run.grid.high);
        floors_[i] = std::min(std::floor(steps), run.grid.high - 1);
        sigmoids_[i] = (std::clamp(steps - floors_[i], 0.001F, 0.999F) + margin) / stretch;
        leanings_[i] = std::log(sigmoids_[i] / (1 - sigmoids_[i]));
      }
    }
  }

  void round(const weight_run& run, bool is_final, std::span<float> weights) override {
    for (std::size_t i = 0; i < run.count; ++i) {
      const float up = share_up(run.first + i);
      weights[i] = run.grid.step * (floors_[run.first + i] + (is_final ? std::round(up) : up));
    }
  }

  float pass_back(const weight_run& run, std::span<const float> weights, std::span<float> gradient) override {
    const float of_step = dot(gradient, weights.data()) / run.grid.step;
    std::ranges::for_each(gradient, [&](float& slope) { slope *= run.grid.step; });
    return of_step;
  }

  void learn(std::span<float> gradient, float rate, float progress) override {
    const bool is_warm = progress >= penalty_.warm_up;
    const float cooled = is_warm ? cosine_decay((progress - penalty_.warm_up) / (1 - penalty_.warm_up)) : 1;
    const float beta = std::lerp(penalty_.last_beta, penalty_.first_beta, cooled);
    const float pull = is_warm ? 2 * beta * penalty_.strength / static_cast<float>(gradient.size()) : 0;
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      const float side = 2 * share_up(i) - 1;
      if (std::abs(side) == 1) {
        gradient[i] = 0;
        continue;
      }
      if (is_warm) gradient[i] -= pull * std::copysign(std::pow(std::abs(side), beta - 1), side);
      gradient[i] *= stretch * sigmoids_[i] * (1 - sigmoids_[i]);
    }
    optimiser_.step(leanings_, gradient, rate);
    for (std::size_t i = 0; i < gradient.size(); ++i) {
      if (gradient[i] != 0) sigmoids_[i] = 1 / (1 + std::exp(-leanings_[i]));
    }
  }

 private:
  static constexpr float margin = 0.1F;
  static constexpr float stretch = 1 + 2 * margin;

  float share_up(std::size_t i) const noexcept { return std::clamp(stretch * sigmoids_[i] - margin, 0.0F, 1.0F); }

  rounding_penalty penalty_;
  std::vector<float> floors_;
  std::vector<float> leanings_;
  std::vector<float> sigmoids_;
  adam optimiser_;
};

}  // namespace requant::detail::train
