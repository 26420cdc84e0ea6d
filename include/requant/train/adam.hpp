// The optimiser, its schedule, and the order in which it meets the samples.
#pragma once

#include <cmath>
#include <cstddef>
#include <numbers>
#include <numeric>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/core/qint.hpp>

namespace requant::detail::train {

/// Adam moves each parameter by about the rate at most, whatever the scale of its gradient.
class adam {
 public:
  /// A parameter whose gradient is zero, or not finite, is left as it is.
  REQUANT_LAZY void step(std::span<float> parameters, std::span<const float> gradient, float rate) {
    if (rate == 0) return;
    moments_.resize(parameters.size());
    mean_bias_ *= mean_decay;
    square_bias_ *= square_decay;
    const float unbiased_rate = rate * std::sqrt(1 - square_bias_) / (1 - mean_bias_);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const float square = gradient[i] * gradient[i];
      if (!std::isnormal(square)) continue;
      moments& seen = moments_[i];
      seen.mean = mean_decay * seen.mean + (1 - mean_decay) * gradient[i];
      seen.square = square_decay * seen.square + (1 - square_decay) * square;
      parameters[i] -= unbiased_rate * seen.mean / (std::sqrt(seen.square) + 1e-15F);
    }
  }

 private:
  static constexpr float mean_decay = 0.9F;
  static constexpr float square_decay = 0.99F;

  struct moments {
    float mean = 0;
    float square = 0;
  };

  std::vector<moments> moments_;
  float mean_bias_ = 1;
  float square_bias_ = 1;
};

/// Half a cosine, from 1 to 0 as `progress` goes from 0 to 1.
REQUANT_LAZY float cosine_decay(float progress) { return (1 + std::cos(std::numbers::pi_v<float> * progress)) / 2; }

/// Rates are stated for 4 bits. Finer codes leave less to mend, so a rate halves with every two bits more.
REQUANT_LAZY float pace_of(code_range codes) { return std::sqrt(15 / static_cast<float>(codes.max - codes.min)); }

/// The numbers below `count` in a random order, which unlike that of `std::shuffle` is the same with every library.
REQUANT_LAZY std::vector<std::size_t> random_order(std::size_t count, std::mt19937_64& random) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), std::size_t{0});
  for (std::size_t left = count; left > 1; --left) {
    std::swap(order[left - 1], order[random() % left]);
  }
  return order;
}

}  // namespace requant::detail::train
