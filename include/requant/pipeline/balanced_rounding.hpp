// Rounding a layer's weights so that their errors cancel, with no data.
//
// A layer's inputs share a mean, and those under one input channel's window are alike. So the noise of an output is
// modelled as  sum of e^2 + c * (sum over input channels of S^2 + T^2),  where e is a weight's error in steps, S the
// sum of e over one window and T that over the whole row. From the nearest codes, weights move to their other neighbour
// while that lowers it. The idea is that of SQuant (Guo et al., 2022).
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>

namespace requant::detail {

/// The codes of one output channel, [taps, input channels].
class row_balancer {
 public:
  row_balancer(std::span<std::int32_t> codes, std::size_t inputs, code_range allowed)
      : codes_(codes), errors_(codes.size()), window_errors_(inputs), allowed_(allowed) {}

  /// The codes start as the nearest to `reals`. What clipping loses beyond half a step is not made up for.
  void balance(std::span<const float> reals, affine map) {
    for (std::size_t first = 0; first < codes_.size(); first += inputs()) {
      for (std::size_t input = 0, i = first; input < inputs(); ++input, ++i) {
        errors_[i] = std::clamp(static_cast<float>(codes_[i] - map.zero_point) - reals[i] / map.scale, -0.5F, 0.5F);
        window_errors_[input] += errors_[i];
      }
    }
    for (std::size_t input = 0; input < inputs() && codes_.size() > inputs(); ++input) {
      balance_window(input);
    }
    if (inputs() > 1) balance_row();
  }

 private:
  static constexpr float likeness = 1.0F / 3;  // c. From 1/3 to 3, six CNNs gain about the same

  /// Taking `direction` from one code, and what that adds to the noise, T^2 apart.
  struct move {
    float cost = INFINITY;
    std::size_t index = 0;
  };

  std::size_t inputs() const noexcept { return window_errors_.size(); }

  /// (x - direction)^2 - x^2
  static float growth(float x, int direction) noexcept { return 1 - 2 * x * static_cast<float>(direction); }

  move cheapest_move(std::size_t input, int direction) const {
    move best;
    for (std::size_t i = input; i < codes_.size(); i += inputs()) {
      const float cost = growth(errors_[i], direction) + likeness * growth(window_errors_[input], direction);
      const bool is_neighbour = errors_[i] * static_cast<float>(direction) > 0;
      if (is_neighbour && cost < best.cost && allowed_.contains(codes_[i] - direction)) best = {cost, i};
    }
    return best;
  }

  void make(const move& chosen, int direction) {
    codes_[chosen.index] -= direction;
    errors_[chosen.index] -= static_cast<float>(direction);
    window_errors_[chosen.index % inputs()] -= static_cast<float>(direction);
  }

  void balance_window(std::size_t input) {
    const int direction = window_errors_[input] > 0 ? 1 : -1;
    for (move next = cheapest_move(input, direction); next.cost < 0; next = cheapest_move(input, direction)) {
      make(next, direction);
    }
  }

  /// At most one more move in each window, the cheapest first.
  void balance_row() {
    float total = std::reduce(window_errors_.begin(), window_errors_.end());
    const int direction = total > 0 ? 1 : -1;
    std::vector<move> moves(inputs());
    for (std::size_t input = 0; input < inputs(); ++input) {
      moves[input] = cheapest_move(input, direction);
    }
    const auto most = static_cast<std::ptrdiff_t>(std::min(std::abs(total) + 1, static_cast<float>(inputs())));
    std::ranges::partial_sort(moves, moves.begin() + most, {},
                              [](const move& one) { return std::pair(one.cost, one.index); });
    for (const move& next : std::span(moves.begin(), moves.begin() + most)) {
      if (next.cost + likeness * growth(total, direction) >= 0) break;
      make(next, direction);
      total -= static_cast<float>(direction);
    }
  }

  std::span<std::int32_t> codes_;
  std::vector<float> errors_;
  std::vector<float> window_errors_;
  code_range allowed_;
};

/// The codes of float32 weights [output channels, taps..., input channels]. Each is one of the two nearest. Those with
/// more than 8 bits, or with a scale for each block, are simply the nearest.
inline tensor balanced_codes(const tensor& weights, const quantization& grid) {
  tensor nearest = quantize_tensor(weights, grid);
  if (weights.rank() < 2 || weights.size() == 0 || grid.codes.bits() > 8 || grid.block_size > 0) return nearest;
  tensor codes = converted(nearest, dtype::int32);
  const auto channels = static_cast<std::size_t>(weights.extents().front());
  const std::size_t length = weights.size() / channels;
  for (std::size_t channel = 0; channel < channels; ++channel) {
    row_balancer row(codes.values<std::int32_t>().subspan(channel * length, length),
                     static_cast<std::size_t>(weights.extents().back()), grid.codes);
    row.balance(weights.values<float>().subspan(channel * length, length), grid.of_channel(channel));
  }
  return converted(codes, nearest.type());
}

}  // namespace requant::detail
