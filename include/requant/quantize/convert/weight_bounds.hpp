// Bounding weights so that byte products can be summed in 16 bits, which is faster on CPUs without dot products.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include <requant/graph/quantization.hpp>
#include <requant/graph/tensor.hpp>

namespace requant::detail {

/// The greatest sum of like-signed weights that share a 16-bit lane. The kernels put neighbouring input channels in
/// pairs, and with a `group` of 4 they add the pair four channels further on.
REQUANT_LAZY float heaviest_lane(std::span<const float> inputs, std::size_t group) {
  float heaviest = 0;
  for (std::size_t first = 0; first < inputs.size(); first += 2 * group) {
    std::array<std::array<float, 2>, 2> loads{};  // by lane, then by sign
    for (std::size_t i = first; i < std::min(first + 2 * group, inputs.size()); ++i) {
      heaviest = std::max(heaviest, loads[i / 2 % 2][inputs[i] < 0 ? 1 : 0] += std::abs(inputs[i]));
    }
  }
  return heaviest;
}

/// Raises scales until no lane's codes sum past 128, for 255 * 128 fits an int16. Rounding adds up to half a code to
/// each weight of a group. Depthwise layers and blocks use other kernels, and are left alone.
REQUANT_LAZY void bound_lanes(quantization& fitted, const tensor& weights, std::size_t group) {
  const auto inputs = static_cast<std::size_t>(weights.extents().back());
  if (group == 0 || inputs < 2 || fitted.block_size > 0 || fitted.codes.bits() > 8) return;
  const float limit = 128 - static_cast<float>(group) / 2;
  const std::span<const float> numbers = weights.values<float>();
  for (std::size_t first = 0; first < numbers.size(); first += inputs) {
    float& scale = fitted.maps[first / (numbers.size() / fitted.maps.size())].scale;
    scale = std::max(scale, heaviest_lane(numbers.subspan(first, inputs), group) / limit);
  }
}

}  // namespace requant::detail
