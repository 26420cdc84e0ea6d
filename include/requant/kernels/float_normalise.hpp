// Layer, RMS, group and instance normalisation of floats.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include <requant/kernels/float_rows.hpp>
#include <requant/kernels/normalisation_shape.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// For a shape with one position and one group. `bias` may be null.
template <class Arch>
REQUANT_FLATTEN float_statistics normalise_float_row(const normalisation_shape& shape, const float* x,
                                                     const float* scale, const float* bias, float* y) noexcept {
  const std::size_t length = shape.channels;
  const auto average = [&](const auto& term) { return sum_floats<Arch>(length, term) / static_cast<double>(length); };
  const auto value = [=](auto at) { return at(x); };
  const float mean = shape.subtracts_mean ? static_cast<float>(average(value)) : 0;
  const auto centred = [=](auto at) { return value(at) - mean; };
  const double variance = average([=](auto at) { return centred(at) * centred(at); });
  const auto inverse_deviation = static_cast<float>(1 / std::sqrt(variance + shape.epsilon));
  fill_floats<Arch>(y, length, [=](auto at) {
    const auto scaled = centred(at) * inverse_deviation * at(scale);
    return bias == nullptr ? scaled : scaled + at(bias);
  });
  return {mean, inverse_deviation};
}

template <class Arch>
void normalise_float_groups(const normalisation_shape& shape, const float* x, const float* scale, const float* bias,
                            float* y) noexcept {
  const auto measure = [&](std::size_t first, std::span<moments<double>> strip) {
    for (std::size_t start = first; start < shape.item_size(); start += shape.channels) {
      for (std::size_t i = 0; i < strip.size(); ++i) {
        const double value = x[start + i];
        strip[i] += {value, value * value};
      }
    }
  };
  const auto summarise = [&](const moments<double>& group) {
    const auto count = static_cast<double>(shape.group_size());
    const double mean = shape.subtracts_mean ? group.sum / count : 0;
    const double variance = std::max(group.squares / count - mean * mean, 0.0);
    return float_statistics{static_cast<float>(mean), static_cast<float>(1 / std::sqrt(variance + shape.epsilon))};
  };
  const auto apply = [&](std::size_t first, std::span<const float_statistics> strip) {
    std::array<float, strip_width> means;
    std::array<float, strip_width> gains;
    std::array<float, strip_width> offsets;
    for (std::size_t i = 0; i < strip.size(); ++i) {
      means[i] = strip[i].mean;
      gains[i] = strip[i].inverse_deviation * scale[first + i];
      offsets[i] = bias == nullptr ? 0 : bias[first + i];
    }
    for (std::size_t start = first; start < shape.item_size(); start += shape.channels) {
      fill_floats<Arch>(y + start, strip.size(), [&](auto at) {
        return (at(x + start) - at(means.data())) * at(gains.data()) + at(offsets.data());
      });
    }
  };
  normalise_in_strips<double>(shape, measure, summarise, apply);
}

/// Normalises one item. Returns its statistics if it is a single row, and otherwise zeros.
template <class Arch>
float_statistics normalise_floats(const normalisation_shape& shape, const float* x, const float* scale,
                                  const float* bias, float* y) noexcept {
  if (shape.is_one_row()) return normalise_float_row<Arch>(shape, x, scale, bias, y);
  normalise_float_groups<Arch>(shape, x, scale, bias, y);
  return {};
}

}  // namespace detail::inline REQUANT_TARGET

namespace kernels::inline REQUANT_TARGET {

/// Normalises each item of `x` as `shape` says. `bias` may be empty, and y may be x.
template <architecture Arch = best_arch>
void float_normalise(const normalisation_shape& shape, std::span<const float> x, std::span<const float> scale,
                     std::span<const float> bias, std::span<float> y) noexcept {
  REQUANT_ASSERT(shape.item_size() > 0 && shape.groups > 0 && shape.channels % shape.groups == 0);
  REQUANT_ASSERT(x.size() == y.size() && x.size() % shape.item_size() == 0);
  REQUANT_ASSERT(scale.size() == shape.channels && (bias.empty() || bias.size() == shape.channels));
  const float* offsets = bias.empty() ? nullptr : bias.data();
  for (std::size_t first = 0; first < x.size(); first += shape.item_size()) {
    detail::normalise_floats<Arch>(shape, &x[first], scale.data(), offsets, &y[first]);
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
