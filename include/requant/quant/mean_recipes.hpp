// How each arithmetic turns a sum of codes into their mean.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/quant/arithmetic.hpp>

namespace requant::detail {

/// Targets treat a sliding window and a whole axis differently.
enum class mean_extent : std::uint8_t { window, whole };

/// Whether the target's operator has no output scale of its own.
constexpr bool mean_keeps_scale(arithmetic_kind kind, mean_extent extent) noexcept {
  switch (kind) {
    case arithmetic_kind::exact:
    case arithmetic_kind::onnx:
    case arithmetic_kind::akida: return false;
    case arithmetic_kind::tflite:
    case arithmetic_kind::ethos_u:
    case arithmetic_kind::ethos_u_natural:
    case arithmetic_kind::ethos_u_truncate: return extent == mean_extent::window;
    default: return true;
  }
}

/// mean = rescale(sum of (code - input_zero), for_count(n), rounds) + output_zero. The count varies along a padded
/// border, so `for_count` runs with the kernel; it is integer code, but for ONNX Runtime's.
class mean_recipe {
 public:
  constexpr mean_recipe(arithmetic_kind kind, mean_extent extent, const affine& x, const affine& y) noexcept
      : input_zero(x.zero_point), output_zero(y.zero_point), input_scale_(x.scale), output_scale_(y.scale) {
    const double ratio = static_cast<double>(x.scale) / y.scale;
    const bool follows_tflite =
        mean_keeps_scale(kind, mean_extent::window) && !mean_keeps_scale(kind, mean_extent::whole);
    ratio_ = multiplier::nearest(ratio);
    if (kind == arithmetic_kind::onnx) {
      method_ = method::in_float;
      rounds = rounding::float32;
    } else if (mean_keeps_scale(kind, extent) && x == y) {
      method_ = kind == arithmetic_kind::compass ? method::short_reciprocal : method::reciprocal;
      if (kind == arithmetic_kind::compass) rounds = rounding::ties_even;
      if (follows_tflite) input_zero = output_zero = 0;  // it divides raw codes, so ties depend on their sign
    } else if (follows_tflite) {
      method_ = method::floored_ratio;
      ratio_ = rules_of(kind).from_ratio(ratio);
      rounds = rules_of(kind).rounds;
    }
  }

  /// `count` is from 1 to 2^32.
  constexpr multiplier for_count(std::int64_t count) const noexcept {
    const int floor_log = magnitude_bits(count) - 1;
    switch (method_) {
      case method::raised_ratio:
        return with(ceil_div(std::int64_t{ratio_.mantissa} << floor_log, count), ratio_.shift + floor_log);
      case method::floored_ratio: {
        const int shift = std::clamp<std::int32_t>(62 - ratio_.shift, 0, floor_log);
        return with((std::int64_t{ratio_.mantissa} << shift) / count, ratio_.shift + shift);
      }
      case method::reciprocal: {
        const int ceiling_log = magnitude_bits(count - 1);
        return with((std::int64_t{0x4000'0001} << ceiling_log) / count, 30 + ceiling_log);
      }
      case method::short_reciprocal: {
        const int shift = std::min(magnitude_bits(255 * count) - 1, 31);
        return with(divide_rounded(std::int64_t{1} << shift, count), shift);
      }
      case method::in_float: break;
    }
    return float_multiplier(input_scale_ / (output_scale_ * static_cast<float>(count)));
  }

  std::int32_t input_zero;
  std::int32_t output_zero;
  rounding rounds = rounding::ties_up;

 private:
  enum class method : std::uint8_t {
    raised_ratio,      ///< the ratio of the scales over the count, rounded up
    floored_ratio,     ///< the same rounded down: TensorFlow Lite's MEAN
    reciprocal,        ///< just over 1 / count, which sends ties away from zero: TOSA's and TensorFlow Lite's pooling
    short_reciprocal,  ///< 1 / count in 8 bits: Compass's pooling
    in_float,          ///< ONNX Runtime's global pooling
  };

  static constexpr multiplier with(std::int64_t mantissa, int shift) noexcept {
    return {static_cast<std::int32_t>(mantissa), shift};
  }

  method method_ = method::raised_ratio;
  multiplier ratio_;
  float input_scale_;
  float output_scale_;
};

}  // namespace requant::detail
