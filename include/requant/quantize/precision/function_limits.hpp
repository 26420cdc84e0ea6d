// What the function of a Table does far beyond the numbers that calibration gave it.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include <requant/passes/tables.hpp>
#include <requant/quantize/calibrate/statistics.hpp>

namespace requant::detail {

class function_limits {
 public:
  /// `seen` is the range of its operand.
  REQUANT_LAZY function_limits(table_function function, real_range seen)
      : function_(std::move(function)), reach_(std::max({1.0F, -seen.min, seen.max})), is_signed_(seen.min < 0) {}

  /// The p, in halves, for which it grows as x^p. It is 0 for what dies away faster than any power, and 2 at most.
  REQUANT_LAZY double exponent() const {
    constexpr double octaves = 8;
    const double near = peak_around(far * reach_);
    const double further = peak_around(std::exp2(octaves) * far * reach_);
    if (std::isinf(further)) return 2;
    if (near == 0 || further == 0) return 0;
    return std::clamp(std::round(2 * std::log2(further / near) / octaves) / 2, -2.0, 2.0);
  }

  /// Whether it is still on the rise far out, however slowly.
  REQUANT_LAZY bool creeps_on() const { return peak_around(far * far * reach_) > 1.1 * peak_around(far * reach_); }

  /// What it gives for any operand, if that is bounded.
  REQUANT_LAZY std::optional<real_range> bounds() const {
    constexpr int points = 512;
    constexpr double huge = 1e30;
    const auto is_vast = [&](double y) { return std::abs(y) > std::sqrt(huge); };
    if (is_vast(function_(huge)) || is_vast(function_(-huge))) return std::nullopt;
    // Steps of a few percent, from well inside the calibrated range to well beyond it, also meet the peaks of a sine.
    std::vector<double> numbers{huge, -huge, 0};
    for (int point = -points; point <= points; ++point) {
      const double x = reach_ * std::pow(far, static_cast<double>(point) / points);
      numbers.insert(numbers.end(), {x, -x});
    }
    function_.in_place(numbers);
    if (std::ranges::any_of(numbers, is_vast)) return std::nullopt;
    float_summary all;
    for (const double y : numbers) {
      all.add(static_cast<float>(y));
    }
    const bool still_grows = peak_around(huge) > 1.01 * std::max(peak_around(std::sqrt(huge)), 1e-30) &&
                             peak_around(huge) > 0.99 * all.peak();
    return all.is_empty() || still_grows ? std::nullopt : std::optional(real_range{all.min, all.max});
  }

 private:
  static constexpr double far = 4096;

  /// The greatest magnitude in the octave above `x`.
  REQUANT_LAZY double peak_around(double x) const {
    constexpr int points = 61;
    double peak = 0;
    for (int point = 0; point < points; ++point) {
      const double operand = x * std::exp2(static_cast<double>(point) / points);
      peak = std::fmax(peak, std::fmax(std::abs(function_(operand)), is_signed_ ? std::abs(function_(-operand)) : 0));
    }
    return peak;
  }

  table_function function_;
  double reach_;
  bool is_signed_;
};

}  // namespace requant::detail
