// Arithmetics: policy types that say how a sum is brought to an output's scale. All but `exact` give a target's bits.
#pragma once

#include <concepts>
#include <cstdint>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/core/fixed_point.hpp>
#include <requant/quant/arithmetic_multipliers.hpp>
#include <requant/quant/rounding.hpp>
#include <requant/quant/scheme.hpp>

namespace requant {

/// What every arithmetic provides:
/// - `rounds`, which is all that a kernel needs to know of it;
/// - `from_ratio(r)`, the multiplier that stands for r;
/// - `from_scales(x, w, y)`, the multiplier for x * w / y, computed in the target's own order and precision;
/// - `rescale(sum, multiplier)` for sums of up to 48 bits, saturating to 32;
/// - `wide`, the arithmetic that the target uses for weighted sums of activations that have more than 8 bits;
/// - `weights` and `activations`, the schemes that the target expects at 8 bits.
template <class A>
concept arithmetic_policy = requires(double ratio, float scale, std::int64_t sum, multiplier factor) {
  { A::rounds } -> std::convertible_to<rounding>;
  { A::from_ratio(ratio) } -> std::same_as<multiplier>;
  { A::from_scales(scale, scale, scale) } -> std::same_as<multiplier>;
  { A::rescale(sum, factor) } -> std::same_as<std::int32_t>;
  { A::weights } -> std::convertible_to<scheme>;
  { A::activations } -> std::convertible_to<scheme>;
  typename A::wide;
};

namespace detail {

/// The members that most arithmetics share. `Self` adds `from_ratio`, and hides whatever else differs.
template <class Self, rounding Mode>
struct basic_arithmetic {
  using wide = Self;
  static constexpr rounding rounds = Mode;
  static constexpr scheme weights{.scales = granularity::per_channel};
  static constexpr scheme activations{.balance = symmetry::asymmetric};

  static constexpr multiplier from_scales(float input, float weight, float output) noexcept {
    return Self::from_ratio(static_cast<double>(input) * weight / output);
  }

  static constexpr std::int32_t rescale(std::int64_t sum, multiplier scale) noexcept {
    return detail::rescale(sum, scale, Mode);
  }
};

/// TensorFlow Lite and Ethos-U apply only 15 bits of a mantissa to 64-bit sums, and round once.
template <rounding Mode, int MaxShift>
struct reduced_arithmetic : basic_arithmetic<reduced_arithmetic<Mode, MaxShift>, Mode> {
  static constexpr multiplier from_ratio(double ratio) noexcept {
    return reduced_multiplier(flushed_multiplier(ratio, MaxShift));
  }
};

template <rounding Mode>
struct basic_ethos_u : basic_arithmetic<basic_ethos_u<Mode>, Mode> {
  using wide = reduced_arithmetic<Mode == rounding::twice ? rounding::ties_up : Mode, 63>;

  static constexpr multiplier from_ratio(double ratio) noexcept { return flushed_multiplier(ratio, 63); }
};

template <int Bits, rounding Mode>
struct basic_tosa : basic_arithmetic<basic_tosa<Bits, Mode>, Mode> {
  using wide = basic_tosa<15, rounding::ties_up>;  // 48-bit sums take only the 16-bit multiplier

  static constexpr multiplier from_ratio(double ratio) noexcept { return tosa_multiplier(ratio, Bits); }
};

template <int Bits>
struct basic_compass : basic_arithmetic<basic_compass<Bits>, rounding::ties_even> {
  using wide = basic_compass<15>;

  static constexpr multiplier from_ratio(double ratio) noexcept { return compass_multiplier(ratio, Bits); }

  /// Compass holds the reciprocals of scales.
  static constexpr multiplier from_scales(float input, float weight, float output) noexcept {
    return from_ratio((1 / output) / ((1 / input) * (1 / weight)));
  }
};

}  // namespace detail

namespace arithmetic {

/// The default: a 31-bit mantissa and one rounding, ties towards +infinity.
struct exact : detail::basic_arithmetic<exact, rounding::ties_up> {
  static constexpr scheme activations{.is_signed = false, .balance = symmetry::asymmetric};

  static constexpr multiplier from_ratio(double ratio) noexcept { return multiplier::nearest(ratio); }
};

/// The reference kernels of TensorFlow Lite (LiteRT), and gemmlowp: a 31-bit mantissa and two roundings.
struct tflite : detail::basic_arithmetic<tflite, rounding::twice> {
  using wide = detail::reduced_arithmetic<rounding::ties_up, 62>;

  static constexpr multiplier from_ratio(double ratio) noexcept { return detail::flushed_multiplier(ratio, 62); }
};

/// ONNX Runtime: the rescale is a float multiplication, ties to even.
struct onnx : detail::basic_arithmetic<onnx, rounding::float32> {
  static constexpr scheme activations = exact::activations;

  static constexpr multiplier from_ratio(double ratio) noexcept { return detail::float_multiplier(ratio); }

  static constexpr multiplier from_scales(float input, float weight, float output) noexcept {
    return from_ratio(input * weight / output);
  }
};

/// TOSA's RESCALE: a 32-bit multiplier with SINGLE_ROUND or with DOUBLE_ROUND, or a 16-bit multiplier.
using tosa = detail::basic_tosa<31, rounding::ties_up>;
using tosa_double_round = detail::basic_tosa<31, rounding::twice>;
using tosa_16 = detail::basic_tosa<15, rounding::ties_up>;

/// Arm China's Compass: an 8-bit mantissa, ties to even.
using compass = detail::basic_compass<8>;

/// Arm's Ethos-U, in its rounding modes TFL, NATURAL and TRUNCATE.
using ethos_u = detail::basic_ethos_u<rounding::twice>;
using ethos_u_natural = detail::basic_ethos_u<rounding::ties_up>;
using ethos_u_truncate = detail::basic_ethos_u<rounding::toward_zero>;

/// BrainChip's Akida: an 8-bit mantissa, ties towards +infinity, and signed symmetric activations.
struct akida : detail::basic_arithmetic<akida, rounding::ties_up> {
  static constexpr scheme activations{.balance = symmetry::restricted};

  static constexpr multiplier from_ratio(double ratio) noexcept { return detail::akida_multiplier(ratio); }
};

}  // namespace arithmetic

namespace detail {

/// Calls `action(A{})` with the arithmetic named `kind`.
template <class Action>
constexpr decltype(auto) visit_arithmetic(arithmetic_kind kind, Action&& action) {
  switch (kind) {
    case arithmetic_kind::tflite: return action(arithmetic::tflite{});
    case arithmetic_kind::onnx: return action(arithmetic::onnx{});
    case arithmetic_kind::tosa: return action(arithmetic::tosa{});
    case arithmetic_kind::tosa_double_round: return action(arithmetic::tosa_double_round{});
    case arithmetic_kind::tosa_16: return action(arithmetic::tosa_16{});
    case arithmetic_kind::compass: return action(arithmetic::compass{});
    case arithmetic_kind::ethos_u: return action(arithmetic::ethos_u{});
    case arithmetic_kind::ethos_u_natural: return action(arithmetic::ethos_u_natural{});
    case arithmetic_kind::ethos_u_truncate: return action(arithmetic::ethos_u_truncate{});
    case arithmetic_kind::akida: return action(arithmetic::akida{});
    case arithmetic_kind::exact: break;
  }
  return action(arithmetic::exact{});
}

/// An arithmetic as a value, so that operators derive their multipliers without being templates on it.
struct arithmetic_rules {
  rounding rounds;
  multiplier (*from_ratio)(double ratio) noexcept;
  multiplier (*from_scales)(float input, float weight, float output) noexcept;
  scheme weights;
  scheme activations;

  template <arithmetic_policy A>
  static constexpr arithmetic_rules of() noexcept {
    return {A::rounds, &A::from_ratio, &A::from_scales, A::weights, A::activations};
  }
};

/// The rules of `kind`. A layer with weights passes the width of its input, and gets the `wide` form above 8 bits.
constexpr arithmetic_rules rules_of(arithmetic_kind kind, int input_bits = 8) noexcept {
  return visit_arithmetic(kind, [&]<class A>(A) {
    return input_bits > 8 ? arithmetic_rules::of<typename A::wide>() : arithmetic_rules::of<A>();
  });
}

}  // namespace detail
}  // namespace requant
