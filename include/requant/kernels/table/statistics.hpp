// What calibration measures of arrays of floats.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include <requant/core/qint.hpp>
#include <requant/kernels/table/section.hpp>
#include <requant/quant/affine.hpp>

namespace requant::detail {

/// The finite numbers of one tensor.
struct float_summary {
  float min = std::numeric_limits<float>::infinity();
  float max = -std::numeric_limits<float>::infinity();

  void add(float number) noexcept {
    if (!std::isfinite(number)) return;
    min = std::min(min, number);
    max = std::max(max, number);
  }

  void merge(const float_summary& other) noexcept {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }

  bool is_empty() const noexcept { return min > max; }
  float peak() const noexcept { return std::max({0.0F, -min, max}); }
};

/// Sums over numbers x and their rounding errors e, in steps.
struct rounding_errors {
  double squares = 0;  ///< e * e
  double along = 0;    ///< e * x
  double total = 0;    ///< e
};

struct statistics_kernels {
  float_summary (*summarise)(std::span<const float>) noexcept;
  rounding_errors (*errors_of_rounding)(std::span<const float>, affine, code_range) noexcept;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/kernels/table/statistics.ipp>
#endif
