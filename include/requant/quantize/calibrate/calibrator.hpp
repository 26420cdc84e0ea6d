// Calibrators: ways to choose the range that a tensor's codes cover.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <requant/quant/scheme.hpp>
#include <requant/quantize/calibrate/histogram.hpp>

namespace requant {
namespace detail {
struct value_statistics;
}

/// The numbers that are to share one scale: an activation over all samples, or a channel or block of weights.
struct distribution {
  std::string_view name{};  ///< of the activation, or of the layer that has the weights
  real_range extrema{};
  real_range usual{};                 ///< the range without a calibrator: the extrema, with headroom for an activation
  std::optional<real_range> given{};  ///< the activation's entry in `quantize_options::given_ranges`
  std::span<const float> weights{};   ///< empty for an activation
  const detail::value_statistics* seen = nullptr;  ///< for the library's own use

  /// In rising order, and none empty. A bin of an activation is at most 0.8 % wide; each weight has one of no width.
  REQUANT_API std::vector<histogram_bin> bins() const;
};

/// What calibration has to keep for a calibrator, beyond the extrema.
enum class calibrator_needs : std::uint8_t { nothing, histogram, sample_order, given_ranges };

/// `calibrator_called` makes the built-in ones. One without a function stands for the default.
struct calibrator {
  std::string name{};
  std::function<real_range(const distribution& numbers, const scheme& codes)> choose{};
  calibrator_needs needs = calibrator_needs::histogram;
};

namespace detail {

/// Where nearly all numbers are zero a calibrator may leave no range at all, and then the usual one stands.
REQUANT_API real_range chosen_range(const calibrator& method, const distribution& numbers, const scheme& codes);

/// The part of `range` that lies within `bounds`.
REQUANT_LAZY real_range clamped(real_range range, real_range bounds) noexcept {
  return {std::clamp(range.min, bounds.min, bounds.max), std::clamp(range.max, bounds.min, bounds.max)};
}

/// A range of doubles as floats, which stay finite.
REQUANT_LAZY real_range narrowed(double low, double high) noexcept {
  constexpr double largest = std::numeric_limits<float>::max();
  return {static_cast<float>(std::clamp(low, -largest, largest)),
          static_cast<float>(std::clamp(high, -largest, largest))};
}

REQUANT_LAZY double centre_of(const histogram_bin& bin) noexcept {
  return (static_cast<double>(bin.low) + bin.high) / 2;
}

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/calibrate/calibrator.ipp>
#endif
