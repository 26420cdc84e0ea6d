// Quotients and remainders.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <utility>

#include <requant/kernels/code_functions.hpp>
#include <requant/ops/arithmetic/binary.hpp>
#include <requant/ops/arithmetic/family.hpp>
#include <requant/ops/operand_checks.hpp>

namespace requant {
namespace detail {

/// An integer step that first refuses a divisor of zero.
template <std::integral T>
step refusing_zero_divisor(block_step compute) {
  return [compute = std::move(compute)](const frame& run) {
    const std::size_t count = run.output<T>(0).size();
    require(count == 0 || std::ranges::count(run.input<T>(1), T{0}) == 0, "integer division by zero");
    compute(run, 0, count);
  };
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<div, Lazy> : div, detail::binary_operator {
  using signatures = detail::ordered_forms;

  double apply(double a, double b) const { return a / b; }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(detail::each_float_pair(context, &detail::float_binary_kernels::divide));
  }

  step prepare(wide_form auto, plan_context& context) const {
    return detail::each_wide_pair(context, [](wide_real a, wide_real b) { return a / b; });
  }

  template <std::integral T>
  step prepare(signature<T>, plan_context& context) const {
    return detail::refusing_zero_divisor<T>(
        detail::each_pair<T>(context, [](T a, T b) { return functions::quotient(a, b); }));
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const detail::binary_encodings x(context);
    return detail::each_code_pair(context, functions::code_quotient(x.a.map, x.b.map, x.y.map));
  }
};

template <class Lazy>
struct definition<mod, Lazy> : mod, detail::binary_operator {
  using signatures = detail::ordered_forms;

  template <std::floating_point T>
  T remainder(T a, T b) const {
    const T truncated = std::fmod(a, b);
    if (fmod) return truncated;
    if (truncated == 0) return std::copysign(T{0}, b);
    return (truncated < 0) == (b < 0) ? truncated : truncated + b;
  }

  template <class T>
  T remainder(T a, T b) const {
    return functions::remainder(a, b, fmod);
  }

  double apply(double a, double b) const { return remainder(a, b); }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    if constexpr (quantized_form<signature<T>>) {
      const detail::binary_encodings x(context);
      return detail::each_code_pair(context, functions::code_remainder(x.a.map, x.b.map, x.y.map, fmod));
    } else {
      block_step compute = detail::each_pair<T>(context, [op = *this](T a, T b) { return op.remainder(a, b); });
      if constexpr (std::integral<T>) return detail::refusing_zero_divisor<T>(compute);
      return context.elementwise(compute);
    }
  }
};

template <class Lazy>
struct definition<div_mod, Lazy> : div_mod, detail::binary_operator {
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    detail::require_outputs(context, 2);
    binary_operator::infer(context);
    context.set_output(1, context.input(0).type, detail::broadcast(context.input(0).extents, context.input(1).extents));
  }

  step prepare(auto, plan_context& context) const {
    const block_step remainders = detail::each_pair<std::int64_t>(
        context, [truncates = fmod](std::int64_t a, std::int64_t b) { return functions::remainder(a, b, truncates); });
    const block_step quotients = detail::each_pair<std::int64_t>(
        context, [truncates = fmod](std::int64_t a, std::int64_t b) { return functions::quotient(a, b, truncates); });
    return [remainders, quotients, count = context.output(0).size()](const frame& run) {
      remainders(run, 0, count);  // a block step writes output 0
      std::ranges::copy(run.output(0), run.output(1).begin());
      quotients(run, 0, count);
    };
  }
};

}  // namespace ops
}  // namespace requant
