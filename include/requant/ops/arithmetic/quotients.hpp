// Quotients and remainders.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <utility>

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

/// Whether `divisor` is -1, by which the lowest integer cannot be divided.
template <std::integral T>
constexpr bool is_minus_one(T divisor) noexcept {
  return std::cmp_equal(divisor, -1);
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
    return detail::refusing_zero_divisor<T>(detail::each_pair<T>(context, [](T a, T b) {
      return detail::is_minus_one(b) ? static_cast<T>(0 - static_cast<std::uint64_t>(a)) : a / b;
    }));
  }

  step prepare(quantized_form auto, plan_context& context) const {
    constexpr int fraction_bits = 36;
    const detail::binary_encodings x(context);
    const double ratio = static_cast<double>(x.a.map.scale) / x.b.map.scale / x.y.map.scale;
    const multiplier scale = multiplier::nearest(ratio * detail::power_of_two(-fraction_bits));
    return detail::each_code_pair(context, [scale](std::int64_t a, std::int64_t b) -> std::int64_t {
      if (b == 0) return a << 30;
      return detail::rescale((a << fraction_bits) / b, scale, rounding::ties_up);
    });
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

  template <std::integral T>
  T remainder(T a, T b) const {
    const T truncated = b == 0 || detail::is_minus_one(b) ? 0 : a % b;
    return fmod || truncated == 0 || std::cmp_less(truncated, 0) == std::cmp_less(b, 0) ? truncated : truncated + b;
  }

  wide_real remainder(wide_real a, wide_real b) const {
    const wide_real quotient = a / b;
    return a - b * (fmod && quotient < 0 ? detail::math::ceil(quotient) : detail::math::floor(quotient));
  }

  double apply(double a, double b) const { return remainder(a, b); }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    if constexpr (quantized_form<signature<T>>) {
      // Both operands move to a shared scale that is fine enough to hold both of their scales exactly,
      // unless those are over 2^13 apart.
      const detail::binary_encodings x(context);
      const double unit = detail::power_of_two(detail::floor_log2(std::max(x.a.map.scale, x.b.map.scale)) - 36);
      const std::int64_t weight_a = detail::round_half_even(x.a.map.scale / unit);
      const std::int64_t weight_b = detail::round_half_even(x.b.map.scale / unit);
      const multiplier scale = multiplier::nearest(unit / x.y.map.scale);
      return detail::each_code_pair(context, [=, op = *this](std::int64_t a, std::int64_t b) {
        return detail::rescale(op.remainder(a * weight_a, b * weight_b), scale, rounding::ties_up);
      });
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
    const definition<mod> modulo{{.fmod = fmod}, {}};
    const block_step remainders = detail::each_pair<std::int64_t>(
        context, [modulo](std::int64_t a, std::int64_t b) { return modulo.remainder(a, b); });
    const block_step quotients = detail::each_pair<std::int64_t>(context, [modulo](std::int64_t a, std::int64_t b) {
      if (b == 0) return b;
      if (detail::is_minus_one(b)) return static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(a));
      return a / b - (modulo.remainder(a, b) == a % b ? 0 : 1);
    });
    return [remainders, quotients, count = context.output(0).size()](const frame& run) {
      remainders(run, 0, count);  // a block step writes output 0
      std::ranges::copy(run.output(0), run.output(1).begin());
      quotients(run, 0, count);
    };
  }
};

}  // namespace ops
}  // namespace requant
