// From statistics to the range that a value's codes should cover.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <span>

#include <requant/quantize/calibrate/statistics.hpp>

namespace requant::detail {

/// How far above its record a new sample's maximum is likely to land, if it does. The maxima of samples have a roughly
/// exponential tail, whose scale is the mean excess of the leaders over the last of them. Values with a hard bound,
/// such as pixels, show no excess.
REQUANT_LAZY double tail_scale(std::span<const float> maxima) {
  if (maxima.size() < 2) return maxima.empty() ? 0 : std::abs(maxima.front()) / 8;
  const std::span<const float> above = maxima.first(std::max<std::size_t>(maxima.size() / 2, 1));
  return std::accumulate(above.begin(), above.end(), 0.0) / static_cast<double>(above.size()) - maxima[above.size()];
}

/// The extrema, with room for samples that calibration has not seen. A new sample passes the record of n by more than h
/// with probability exp(-h / tail) / (n + 1), so the room at which clipping costs as much as a coarser step grows as
/// tail * log(1 / n). Above 8 bits there are steps to spare, and 16 bits cover twice the range, or up to four times
/// where the samples' maxima differ much.
REQUANT_LAZY real_range with_headroom(const value_statistics& seen, int bits) {
  constexpr double enough_samples = 100;
  constexpr double rare_excess = 9;  // in tails: one record in ten thousand is passed by more
  const double shortage = std::log(enough_samples / std::clamp(static_cast<double>(seen.samples), 1.0, enough_samples));
  const double tails = shortage / 2 * std::exp2(std::min(bits - 8, 0));
  const auto extend = [&](const leaders& maxima) {
    const double record = maxima.first();
    const double room = std::min(tails * tail_scale(maxima.numbers()), std::abs(record) / 2);
    const double size = std::max(record, 0.0);
    const double spare =
        std::clamp(bits - 8, 0, 8) / 8.0 * std::clamp(rare_excess * tail_scale(maxima.numbers()), size, 3 * size);
    return static_cast<float>(std::min<double>(record + std::max(room, spare), std::numeric_limits<float>::max()));
  };
  return {-extend(seen.negated_lows), extend(seen.highs)};
}

/// The extrema, with the room h at which clipping costs as much as a coarser step does, counting numbers and not
/// samples. One number in n + 1 passes the record of n, which leaves a squared error of 2 tail^2 exp(-h / tail) / n.
/// That matters only where calibration saw no more than some thousands. So few also tell little of one tail, and the
/// longer of the two stands for both.
REQUANT_LAZY real_range with_room_for_few_numbers(const value_statistics& seen, int bits) {
  const real_range extrema = seen.extrema();
  const double span = static_cast<double>(extrema.max) - extrema.min;
  const double tail = std::max(tail_scale(seen.highs.numbers()), tail_scale(seen.negated_lows.numbers()));
  if (!(span > 0) || seen.elements == 0) return extrema;
  const double odds = 6 * std::exp2(2 * bits) * tail / (span * static_cast<double>(seen.elements));
  const double room = tail * std::log(std::max(odds, 1.0));
  const auto extend = [&](const leaders& maxima) {
    const double record = maxima.first();
    const bool is_bounded = tail_scale(maxima.numbers()) < tail / 16;
    const double reach = record + (is_bounded ? 0 : std::clamp(room, 0.0, std::max(record, 0.0)));
    return static_cast<float>(std::min<double>(reach, std::numeric_limits<float>::max()));
  };
  return {-extend(seen.negated_lows), extend(seen.highs)};
}

}  // namespace requant::detail
