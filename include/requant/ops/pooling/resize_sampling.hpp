// Where each output of a resized axis samples its input, and with which weights. No floating-point product here is
// both inexact and followed by a sum, so fused multiply-adds change nothing and every machine plans the same weights.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <requant/core/fixed_point.hpp>
#include <requant/core/qint.hpp>
#include <requant/core/shape.hpp>
#include <requant/kernels/resize_passes.hpp>

namespace requant::detail {

enum class coordinate_mode : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

inline constexpr auto coordinate_mode_names =
    std::to_array<std::string_view>({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});

/// `simple` is the rule of ONNX's first Resize: up when shrinking, and otherwise down.
enum class nearest_rule : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil, simple };

inline constexpr auto nearest_rule_names =
    std::to_array<std::string_view>({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"});

/// One axis of a resize. Its scale is a fraction, so that one which comes from sizes is exact.
struct resized_axis {
  std::int64_t input = 1;
  std::int64_t output = 1;
  double stretched = 1;  ///< the scale is stretched / original
  double original = 1;
  float crop_start = 0;
  float crop_end = 1;

  bool shrinks() const noexcept { return stretched < original; }

  bool is_unchanged() const noexcept {
    return input == output && stretched == original && crop_start == 0 && crop_end == 1;
  }

  /// The input coordinate of output `index`, or nothing if a crop puts it outside.
  REQUANT_LAZY std::optional<double> coordinate(std::int64_t index, coordinate_mode mode) const noexcept {
    const auto unscaled = [&](double position) { return position * original / stretched; };
    const auto i = static_cast<double>(index);
    const auto last_input = static_cast<double>(input - 1);
    const auto last_output = static_cast<double>(output - 1);
    switch (mode) {
      case coordinate_mode::half_pixel: return unscaled(i + 0.5) - 0.5;
      case coordinate_mode::half_pixel_symmetric: return unscaled(i - last_output / 2) + last_input / 2;
      case coordinate_mode::pytorch_half_pixel: return output == 1 ? 0 : unscaled(i + 0.5) - 0.5;
      case coordinate_mode::align_corners: return output == 1 ? 0 : i * last_input / last_output;
      case coordinate_mode::asymmetric: return unscaled(i);
      case coordinate_mode::tf_half_pixel_for_nn: return unscaled(i + 0.5);
      case coordinate_mode::tf_crop_and_resize: break;
    }
    const double span = (static_cast<double>(crop_end) - crop_start) * last_input;
    const double position = crop_start * last_input + (output == 1 ? span / 2 : i * span / last_output);
    // Rounding to float keeps the last sample of a crop that ends at 1 inside the input.
    const auto rounded = static_cast<float>(position);
    if (!(rounded >= 0 && rounded <= last_input)) return std::nullopt;
    return position;
  }

  /// The input that each output copies.
  REQUANT_LAZY shape nearest_sources(coordinate_mode mode, nearest_rule rule) const {
    if (rule == nearest_rule::simple) rule = shrinks() ? nearest_rule::ceil : nearest_rule::floor;
    shape sources(static_cast<std::size_t>(output), resize_pass::outside);
    for (std::int64_t index = 0; index < output; ++index) {
      const std::optional<double> exact = coordinate(index, mode);
      if (!exact) continue;
      // A scale such as 1/3 has been rounded to float; rounding the coordinate likewise restores whole numbers.
      const double position = *exact < 0x1p22 ? static_cast<float>(*exact) : *exact;
      double nearest = std::floor(position);
      if (rule == nearest_rule::round_prefer_floor) nearest = std::ceil(position - 0.5);
      if (rule == nearest_rule::round_prefer_ceil) nearest = std::floor(position + 0.5);
      if (rule == nearest_rule::ceil) nearest = std::ceil(position);
      sources[index] = static_cast<std::int64_t>(std::clamp(nearest, 0.0, static_cast<double>(input - 1)));
    }
    return sources;
  }
};

/// Each output is a weighted sum of `taps` inputs. Its weights add up to exactly one.
struct axis_weights {
  std::size_t taps = 0;
  shape sources{};  ///< [outputs, taps]; `resize_pass::outside` throughout for an extrapolated output
  std::vector<std::int32_t> weights{};
};

/// Linear or cubic interpolation.
struct resize_filter {
  bool is_cubic = false;
  float cubic_slope = -0.75F;  ///< at a distance of one
  bool antialias = false;
  bool exclude_outside = false;

  REQUANT_LAZY axis_weights weights_of(const resized_axis& axis, coordinate_mode mode) const {
    // Antialiasing widens the filter by as much as the axis shrinks.
    const double width = antialias && axis.shrinks() ? axis.original / axis.stretched : 1;
    const auto radius = static_cast<std::int64_t>(std::ceil(is_cubic ? 2 * width : width));
    const std::size_t size = element_count(shape{axis.output, 2 * radius});
    axis_weights table{static_cast<std::size_t>(2 * radius), shape(size, resize_pass::outside),
                       std::vector<std::int32_t>(size)};

    for (std::int64_t index = 0; index < axis.output; ++index) {
      const std::optional<double> centre = axis.coordinate(index, mode);
      if (!centre) continue;
      const std::size_t first = static_cast<std::size_t>(index) * table.taps;
      auto source = static_cast<std::int64_t>(std::floor(*centre)) + 1 - radius;
      for (std::size_t tap = first; tap < first + table.taps; ++tap, ++source) {
        table.sources[tap] = std::clamp<std::int64_t>(source, 0, axis.input - 1);
        if (exclude_outside && table.sources[tap] != source) continue;
        table.weights[tap] = response((static_cast<double>(source) - *centre) / width);
      }
      normalise(std::span(table.weights).subspan(first, table.taps));
    }
    return table;
  }

 private:
  static constexpr std::int64_t one = std::int64_t{1} << resize_weight_bits;

  /// The triangle, or Keys's cubic, in fixed point.
  REQUANT_LAZY std::int32_t response(double distance) const noexcept {
    const auto times = [](std::int64_t p, std::int64_t q) { return shift_right_rounded(p * q, resize_weight_bits); };
    const std::int64_t t = std::abs(round_half_even(distance * one));
    const std::int64_t a = round_half_even(static_cast<double>(cubic_slope) * one);
    std::int64_t weight = 0;
    if (!is_cubic) {
      weight = std::max<std::int64_t>(one - t, 0);
    } else if (t <= one) {
      weight = times(times(times(a + 2 * one, t) - (a + 3 * one), t), t) + one;
    } else if (t < 2 * one) {
      weight = times(a, times(times(t - 2 * one, t - 2 * one), t - one));
    }
    return static_cast<std::int32_t>(weight);
  }

  /// The largest weight takes up what rounding leaves over, so that a flat input stays flat.
  REQUANT_LAZY static void normalise(std::span<std::int32_t> weights) {
    const std::int64_t total = std::accumulate(weights.begin(), weights.end(), std::int64_t{0});
    if (total <= 0) return;
    std::int64_t left_over = one;
    for (std::int32_t& weight : weights) {
      weight = saturate<qint<30>>(divide_rounded(weight * one, total));
      left_over -= weight;
    }
    *std::ranges::max_element(weights) += static_cast<std::int32_t>(left_over);
  }
};

}  // namespace requant::detail
