// Ranges that follow from a formula: in the moments, the quantiles or the running extremes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <vector>

#include <requant/quantize/calibrate/calibrator.hpp>
#include <requant/quantize/calibrate/statistics.hpp>

namespace requant::detail {

struct bin_moments {
  double count = 0;
  double mean = 0;
  double deviation = 0;           ///< the root of the mean square about the mean
  double absolute_deviation = 0;  ///< the mean distance from the mean

  REQUANT_LAZY explicit bin_moments(std::span<const histogram_bin> bins) noexcept {
    for (const histogram_bin& bin : bins) {
      count += static_cast<double>(bin.count);
      mean += static_cast<double>(bin.count) * centre_of(bin);
    }
    mean /= std::max(count, 1.0);
    for (const histogram_bin& bin : bins) {
      const double distance = std::abs(centre_of(bin) - mean);
      absolute_deviation += static_cast<double>(bin.count) / count * distance;
      deviation += static_cast<double>(bin.count) / count * distance * distance;
    }
    deviation = std::sqrt(deviation);
  }
};

/// The number below which `share` of them lie, taking those of a bin as evenly spread.
REQUANT_LAZY double quantile(std::span<const histogram_bin> bins, double share) noexcept {
  double left = share * bin_moments(bins).count;
  for (const histogram_bin& bin : bins) {
    const auto count = static_cast<double>(bin.count);
    if (left <= count) return std::lerp(double{bin.low}, double{bin.high}, left / count);
    left -= count;
  }
  return bins.empty() ? 0 : bins.back().high;
}

/// Leaves out 100 - `percent` % of the numbers at each end.
REQUANT_LAZY real_range percentile_range(const distribution& numbers, double percent) {
  const std::vector<histogram_bin> bins = numbers.bins();
  return narrowed(quantile(bins, 1 - percent / 100), quantile(bins, percent / 100));
}

REQUANT_LAZY real_range deviations_range(const distribution& numbers, double count) {
  const bin_moments of(numbers.bins());
  return clamped(narrowed(of.mean - count * of.deviation, of.mean + count * of.deviation), numbers.extrema);
}

/// v = momentum * v + (1 - momentum) * the extremes of the next batch, starting from those of the first.
REQUANT_LAZY real_range running_mean_range(const distribution& numbers, double momentum, std::uint64_t batch_size) {
  if (numbers.seen == nullptr || numbers.seen->recent.empty()) return numbers.extrema;
  std::vector<sample_extremes> batches;
  for (const sample_extremes& next : numbers.seen->recent) {
    if (batches.empty() || batches.back().sample != next.sample / batch_size)
      batches.push_back({next.sample / batch_size});
    batches.back().extent.merge(next.extent);
  }
  double low = batches.front().extent.min;
  double high = batches.front().extent.max;
  for (const sample_extremes& next : batches) {
    low += (1 - momentum) * (next.extent.min - low);
    high += (1 - momentum) * (next.extent.max - high);
  }
  return narrowed(low, high);
}

enum class bell_curve : std::uint8_t { gauss, laplace };

/// The clipping point a at which 2^bits steps over [-a, a] give the least expected squared error (Banner et al., ACIQ),
/// for a deviation of 1, or Laplace's mean distance of 1. There the slope of the rounding error, 2a / (3 * 4^bits),
/// cancels that of the clipping error.
REQUANT_LAZY double aciq_factor(bell_curve curve, int bits) noexcept {
  using std::numbers::sqrt2;
  const auto clipping_slope = [&](double a) {
    if (curve == bell_curve::laplace) return -2 * std::exp(-a);
    return 2 * a * std::erfc(a / sqrt2) - 2 * sqrt2 * std::numbers::inv_sqrtpi * std::exp(-a * a / 2);
  };
  double low = 0;
  double high = 32;
  while (high - low > 1e-6) {
    const double middle = (low + high) / 2;
    (clipping_slope(middle) + 2 * middle / (3 * std::exp2(2 * bits)) < 0 ? low : high) = middle;
  }
  return low;
}

/// What an asymmetric range cannot use below the minimum, as after a ReLU, it spends above.
REQUANT_LAZY real_range aciq_range(const distribution& numbers, const scheme& codes, bell_curve curve, double ratio) {
  const bin_moments of(numbers.bins());
  const double spread = curve == bell_curve::gauss ? of.deviation : of.absolute_deviation;
  const double reach = ratio * aciq_factor(curve, codes.bits) * spread;
  if (codes.balance != symmetry::asymmetric) {
    return clamped(narrowed(-std::abs(of.mean) - reach, std::abs(of.mean) + reach), numbers.extrema);
  }
  const double low = std::max<double>(numbers.extrema.min, of.mean - reach);
  return clamped(narrowed(low, low + 2 * reach), numbers.extrema);
}

/// A blend of the scales that the two sides would each have alone: 1 / reach = weight / max + (1 - weight) / -min.
REQUANT_LAZY real_range blended_range(real_range extrema, double weight) noexcept {
  if (extrema.min >= 0 || extrema.max <= 0) return extrema;
  const double reach = 1 / (weight / extrema.max - (1 - weight) / extrema.min);
  return clamped(narrowed(-reach, reach), extrema);
}

}  // namespace requant::detail
