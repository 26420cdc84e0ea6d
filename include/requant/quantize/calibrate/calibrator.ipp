// What a calibrator is shown, and the check of what it chose.
#pragma once

#include <cmath>

#include <requant/core/error.hpp>
#include <requant/quantize/calibrate/calibrator.hpp>
#include <requant/quantize/calibrate/statistics.hpp>

namespace requant {

REQUANT_API std::vector<histogram_bin> distribution::bins() const {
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

namespace detail {

REQUANT_API real_range chosen_range(const calibrator& method, const distribution& numbers, const scheme& codes) {
  if (!method.choose || (numbers.extrema == real_range{} && !numbers.given)) return numbers.usual;
  const bool lacks_histogram = numbers.seen != nullptr && numbers.seen->spread.counts.empty();
  require(method.needs != calibrator_needs::histogram || !lacks_histogram, "the calibrator '", method.name,
          "' needs a histogram of '", numbers.name, "', and none was kept");
  const real_range range = method.choose(numbers, codes);
  require(std::isfinite(range.min) && std::isfinite(range.max) && range.min <= range.max, "the calibrator '",
          method.name, "' gave '", numbers.name, "' the range ", range.min, " to ", range.max);
  return range == real_range{} ? numbers.usual : range;
}

}  // namespace detail
}  // namespace requant
