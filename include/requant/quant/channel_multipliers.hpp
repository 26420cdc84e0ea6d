// What a target does to the multipliers of a layer's channels as a set.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/core/fixed_point.hpp>

namespace requant::detail {

/// Compass gives all channels one shift, the largest at which every mantissa fits 15 bits, and truncates the others to
/// it. Where that would zero a mantissa Compass quantizes the weights afresh, so there are no bits to match, and the
/// multipliers stay as they are.
constexpr void harmonise_channels(arithmetic_kind kind, std::span<multiplier> scales) noexcept {
  if (kind != arithmetic_kind::compass || scales.empty()) return;
  const double largest = std::ranges::max(scales, {}, &multiplier::value).value();
  int shift = std::max<int>(std::ranges::max(scales, {}, &multiplier::shift).shift, 0);
  while (largest * power_of_two(shift) > 32767) {
    --shift;
  }
  const auto moved = [&](multiplier scale) {
    return multiplier{static_cast<std::int32_t>(scale.value() * power_of_two(shift)), shift};
  };
  if (std::ranges::all_of(scales, [&](multiplier scale) { return scale.mantissa > 0 && moved(scale).mantissa > 0; })) {
    std::ranges::transform(scales, scales.begin(), moved);
  }
}

}  // namespace requant::detail
