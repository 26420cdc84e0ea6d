// Comparisons, and the tests for numbers that are not finite.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/kernels/table/elementwise.hpp>
#include <requant/ops/element_of.hpp>
#include <requant/ops/logic/broadcasting.hpp>
#include <requant/ops/logic/family.hpp>

namespace requant {
namespace detail {

/// Compares the real numbers that codes of two scales stand for. A float scale is a 24-bit integer times a power of
/// two, so the result is exact unless one scale is over 2^17 times the other.
struct code_comparison {
  static constexpr int widest_codes = 20;

  ordering_test test;
  std::int64_t a_factor;
  std::int64_t b_factor;

  REQUANT_LAZY static code_comparison between(ordering_test test, const operand& a, const operand& b) {
    const double unit = power_of_two(40 - floor_log2(std::max(a.map().scale, b.map().scale)));
    const auto factor = [&](const operand& side) {
      const bool fits =
          side.quantized->codes.bits() <= widest_codes && qint<widest_codes>::codes.contains(side.map().zero_point);
      require(fits, "an input has more than ", widest_codes, " bits");
      return std::max<std::int64_t>(round_half_even(side.map().scale * unit), 1);
    };
    return {test, factor(a), factor(b)};
  }

  bool operator()(std::int32_t a, std::int32_t b) const noexcept { return test(a * a_factor, b * b_factor); }
};

template <class T>
step prepare_comparison(ordering_test test, const plan_context& context) {
  if constexpr (std::same_as<T, centered>) {
    const auto scaled = code_comparison::between(test, context.input(0), context.input(1));
    return map_broadcast<bool, std::int32_t, std::int32_t>(context, scaled);
  } else {
    const auto compare =
        std::get<comparison_kernel<T>>(kernels_for<comparison_kernels>(context.instruction_set()).compare);
    const auto block = [=](std::size_t count, bool* y, const T* a, const T* b) { compare(test, a, b, y, count); };
    return map_blocks<bool, T, T>(context, block, std::index_sequence_for<T, T>{});
  }
}

template <ordering_test Test>
struct comparison : broadcast_operator {
  using signatures = forms<signature<float, bool>, signature<double, bool>, signature<std::int64_t, bool>,
                           signature<std::uint64_t, bool>, signature<centered, bool>, signature<wide_real, bool>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    if (!context.input(0).quantized || !context.input(1).quantized) {
      require_same_type(context.input(0), context.input(1));
    }
    context.set_output(0, dtype::boolean, joint_extents(context, 2));
  }

  /// A constant is rounded to the other side's scale, so that numbers which were equal to it still are. It gets wider
  /// codes, so that one past the other side's range stays past it.
  void quantize(quantize_context& context) const {
    const auto is_computed_float = [](const value& side) { return !side.constant && !side.quantized; };
    if (is_computed_float(context.input(0)) && is_computed_float(context.input(1))) return quantize_alike(context);
    const std::size_t fixed = context.input(0).constant ? 0 : 1;
    const quantization varying = context.quantize_input(1 - fixed);
    if (const value& bound = context.input(fixed); bound.constant && !bound.quantized) {
      const quantization wide{{affine{varying.per_tensor().scale}}, qint<code_comparison::widest_codes>::codes};
      context.set_constant(fixed, quantize_tensor(*bound.constant, wide), wide);
    } else {
      context.quantize_input(fixed);
    }
  }

  template <class T>
  step prepare(signature<T, bool>, plan_context& context) const {
    return prepare_comparison<ranked_as<T>>(Test, context);
  }

 private:
  /// Sides that are both still floats get the same codes, so that equal numbers stay equal. Wide codes have steps to
  /// spare, and cover twice the range.
  static void quantize_alike(quantize_context& context) {
    const real_range a = context.range(context.input(0));
    const real_range b = context.range(context.input(1));
    scheme wanted = context.activation_scheme();
    wanted.is_signed = wanted.is_signed || wanted.balance != symmetry::asymmetric;
    const float room = wanted.bits > 8 ? 2 : 1;
    const quantization shared{{wanted.fit({room * std::min(a.min, b.min), room * std::max(a.max, b.max)})},
                              wanted.codes()};
    context.convert_input(0, shared);
    context.convert_input(1, shared);
  }
};

/// The base of an operator whose member `bool operator()(double) const` is false for every finite number.
template <class Operator>
struct finiteness_test : Operator, broadcast_operator {
  using signatures = forms<signature<float, bool>, signature<double, bool>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    if (x.quantized) {
      context.set_constant(0, tensor(dtype::boolean, x.extents));  // codes are finite
    } else {
      context.set_output(0, dtype::boolean, x.extents);
    }
  }

  template <class T>
  step prepare(signature<T, bool>, plan_context& context) const {
    return map_broadcast<bool, T>(context, static_cast<const ops::definition<Operator>&>(*this));
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<equal, Lazy> : equal, detail::comparison<detail::ordering_test{.if_equal = true}> {};

template <class Lazy>
struct definition<less, Lazy> : less, detail::comparison<detail::ordering_test{.if_less = true}> {};

template <class Lazy>
struct definition<less_or_equal, Lazy>
    : less_or_equal, detail::comparison<detail::ordering_test{.if_less = true, .if_equal = true}> {};

template <class Lazy>
struct definition<greater, Lazy> : greater, detail::comparison<detail::ordering_test{.if_greater = true}> {};

template <class Lazy>
struct definition<greater_or_equal, Lazy>
    : greater_or_equal, detail::comparison<detail::ordering_test{.if_equal = true, .if_greater = true}> {};

template <class Lazy>
struct definition<is_nan, Lazy> : detail::finiteness_test<is_nan> {
  bool operator()(double x) const { return std::isnan(x); }
};

template <class Lazy>
struct definition<is_inf, Lazy> : detail::finiteness_test<is_inf> {
  bool operator()(double x) const { return std::isinf(x) && (x < 0 ? detect_negative : detect_positive); }
};

}  // namespace ops
}  // namespace requant
