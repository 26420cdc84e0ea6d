// Calibrators: ways to choose the range that a tensor's codes cover.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/core/error.hpp>
#include <requant/quant/scheme.hpp>
#include <requant/quantize/calibrate/statistics.hpp>

namespace requant {

/// The numbers that are to share one scale: an activation over all samples, or a channel or block of weights.
struct distribution {
  std::string_view name;  ///< of the activation, or of the layer that has the weights
  real_range extrema;
  real_range usual;                 ///< the range without a calibrator: the extrema, with headroom for an activation
  std::optional<real_range> given;  ///< the activation's entry in `quantize_options::given_ranges`
  std::span<const float> weights;   ///< empty for an activation
  const detail::value_statistics* seen = nullptr;  ///< for the library's own use

  /// In rising order, and none empty. A bin of an activation is at most 0.8 % wide; each weight has one of no width.
  std::vector<histogram_bin> bins() const {
    std::vector<histogram_bin> rising;
    if (seen != nullptr) rising = seen->spread.bins();
    for (histogram_bin& bin : rising) {
      bin.low = std::clamp(bin.low, extrema.min, extrema.max);
      bin.high = std::clamp(bin.high, extrema.min, extrema.max);
    }
    for (const float weight : weights) {
      rising.push_back({weight, weight, 1});
    }
    if (!weights.empty()) std::ranges::sort(rising, {}, &histogram_bin::low);
    return rising;
  }
};

/// What calibration has to keep for a calibrator, beyond the extrema.
enum class calibrator_needs : std::uint8_t { nothing, histogram, sample_order, given_ranges };

/// `calibrator_called` makes the built-in ones. One without a function stands for the default.
struct calibrator {
  std::string name;
  std::function<real_range(const distribution& numbers, const scheme& codes)> choose;
  calibrator_needs needs = calibrator_needs::histogram;
};

namespace detail {

/// Where nearly all numbers are zero a calibrator may leave no range at all, and then the usual one stands.
inline real_range chosen_range(const calibrator& method, const distribution& numbers, const scheme& codes) {
  if (!method.choose || (numbers.extrema == real_range{} && !numbers.given)) return numbers.usual;
  const bool lacks_histogram = numbers.seen != nullptr && numbers.seen->spread.counts.empty();
  require(method.needs != calibrator_needs::histogram || !lacks_histogram, "the calibrator '", method.name,
          "' needs a histogram of '", numbers.name, "', and none was kept");
  const real_range range = method.choose(numbers, codes);
  require(std::isfinite(range.min) && std::isfinite(range.max) && range.min <= range.max, "the calibrator '",
          method.name, "' gave '", numbers.name, "' the range ", range.min, " to ", range.max);
  return range == real_range{} ? numbers.usual : range;
}

/// The part of `range` that lies within `bounds`.
inline real_range clamped(real_range range, real_range bounds) noexcept {
  return {std::clamp(range.min, bounds.min, bounds.max), std::clamp(range.max, bounds.min, bounds.max)};
}

/// A range of doubles as floats, which stay finite.
inline real_range narrowed(double low, double high) noexcept {
  constexpr double largest = std::numeric_limits<float>::max();
  return {static_cast<float>(std::clamp(low, -largest, largest)),
          static_cast<float>(std::clamp(high, -largest, largest))};
}

inline double centre_of(const histogram_bin& bin) noexcept { return (static_cast<double>(bin.low) + bin.high) / 2; }

}  // namespace detail
}  // namespace requant
