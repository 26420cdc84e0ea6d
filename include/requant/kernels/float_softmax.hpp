// Softmax and log-softmax of rows of floats.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include <requant/kernels/float_rows.hpp>
#include <requant/simd/primitives.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

inline constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

template <class Arch>
float greatest_float(const float* x, std::size_t count) noexcept {
  float peak = minus_infinity;
  std::size_t i = 0;
  if constexpr (vector_architecture<Arch>) {
    using lanes = float_lanes<Arch>;
    typename lanes::type peaks(peak);
    for (; i + lanes::count <= count; i += lanes::count) {
      peaks = xsimd::max(peaks, lanes::load(x + i));
    }
    peak = greatest_lane(peaks);
  }
  for (; i < count; ++i) {
    peak = std::max(peak, x[i]);
  }
  return peak;
}

template <class Arch>
REQUANT_FLATTEN void softmax_of_floats(const float* x, float* y, std::size_t length) noexcept {
  const float peak = greatest_float<Arch>(x, length);
  if (peak == minus_infinity) {
    std::fill_n(y, length, std::numeric_limits<float>::quiet_NaN());
    return;
  }
  const double sum = sum_floats<Arch>(length, [=](auto at) {
    const auto exponential = xsimd::exp(at(x) - peak);
    at.store(y, exponential);
    return exponential;
  });
  const auto share = static_cast<float>(1 / sum);
  fill_floats<Arch>(y, length, [=](auto at) { return at(y) * share; });
}

/// The softmax of x + mask.
template <class Arch>
void softmax_of_floats(const float* x, const float* mask, float* y, std::size_t length) noexcept {
  fill_floats<Arch>(y, length, [=](auto at) { return at(x) + at(mask); });
  softmax_of_floats<Arch>(y, y, length);
}

/// The softmax of the scores that `keep` marks with 1. A row that keeps none is uniform, as it is in integers.
template <class Arch>
void softmax_of_floats(const float* x, const std::uint8_t* keep, float* y, std::size_t length) noexcept {
  if (std::all_of(keep, keep + length, [](std::uint8_t mark) { return mark == 0; })) {
    std::fill_n(y, length, 1.0F / static_cast<float>(length));
    return;
  }
  for (std::size_t i = 0; i < length; ++i) {
    const float score = x[i];
    y[i] = keep[i] != 0 ? score : minus_infinity;
  }
  softmax_of_floats<Arch>(y, y, length);
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// y = e^x / sum of e^x over each row of `length`. A row of minus infinities is NaN, as in ONNX. y may be x.
template <architecture Arch = best_arch>
void float_softmax(std::span<const float> x, std::size_t length, std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && length > 0 && x.size() % length == 0);
  for (std::size_t first = 0; first < x.size(); first += length) {
    detail::softmax_of_floats<Arch>(&x[first], &y[first], length);
  }
}

/// y = x - ln(sum of e^x) over each row of `length`. y may be x.
template <architecture Arch = best_arch>
void float_log_softmax(std::span<const float> x, std::size_t length, std::span<float> y) noexcept {
  REQUANT_ASSERT(x.size() == y.size() && length > 0 && x.size() % length == 0);
  for (std::size_t first = 0; first < x.size(); first += length) {
    const float* row = &x[first];
    const float peak = detail::greatest_float<Arch>(row, length);
    const auto below_peak = [=](auto at) { return at(row) - peak; };
    const auto logarithm = static_cast<float>(
        std::log(detail::sum_floats<Arch>(length, [=](auto at) { return xsimd::exp(below_peak(at)); })));
    detail::fill_floats<Arch>(&y[first], length, [=](auto at) { return below_peak(at) - logarithm; });
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
