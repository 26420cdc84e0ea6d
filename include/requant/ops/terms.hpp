// The usual answers to an operator's `terms`: how many elements it combines into each element of its output.
#pragma once

#include <cstdint>
#include <span>

#include <requant/graph/traits.hpp>

namespace requant::detail {

REQUANT_LAZY double window_terms(std::span<const std::int64_t> extents) noexcept {
  double taps = 1;
  for (const std::int64_t extent : extents) {
    taps *= static_cast<double>(extent);
  }
  return taps;
}

/// A row of input 0.
REQUANT_LAZY double row_terms(operand_shapes inputs) noexcept {
  return inputs.empty() || inputs[0].empty() ? 1 : static_cast<double>(inputs[0].back());
}

/// The weights of one output channel, which is axis 0 of input 1.
REQUANT_LAZY double filter_terms(operand_shapes inputs) noexcept {
  return inputs.size() < 2 || inputs[1].empty() ? 1 : window_terms(std::span(inputs[1]).subspan(1));
}

}  // namespace requant::detail
