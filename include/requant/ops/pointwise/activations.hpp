// Activation functions.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>

#include <requant/ops/operand_checks.hpp>
#include <requant/ops/pointwise/family.hpp>
#include <requant/ops/pointwise/function.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<relu, Lazy> : detail::pointwise<relu> {
  using signatures = detail::float_and_integer_forms;
  template <class T>
  T operator()(T x) const {
    return x < 0 ? 0 : x;
  }
};

template <class Lazy>
struct definition<leaky_relu, Lazy> : detail::pointwise<leaky_relu> {
  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * x : x;
  }

  using pointwise::prepare;
  step prepare(signature<float>, plan_context& context) const {
    return detail::activation_step(context, &detail::activation_kernels::leaky_relu, alpha);
  }
};

template <class Lazy>
struct definition<thresholded_relu, Lazy> : detail::pointwise<thresholded_relu> {
  template <class T>
  T operator()(T x) const {
    return x > alpha ? x : 0;
  }
};

template <class Lazy>
struct definition<elu, Lazy> : detail::pointwise<elu> {
  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * detail::math::expm1(x) : x;
  }
};

template <class Lazy>
struct definition<celu, Lazy> : detail::pointwise<celu> {
  template <class T>
  T operator()(T x) const {
    return x < 0 ? alpha * detail::math::expm1(x / alpha) : x;
  }
};

template <class Lazy>
struct definition<selu, Lazy> : detail::pointwise<selu> {
  template <class T>
  T operator()(T x) const {
    return gamma * (x < 0 ? alpha * detail::math::expm1(x) : x);
  }
};

template <class Lazy>
struct definition<sigmoid, Lazy> : detail::pointwise<sigmoid> {
  template <class T>
  T operator()(T x) const {
    return 1 / (1 + detail::math::exp(-x));
  }
};

template <class Lazy>
struct definition<swish, Lazy> : detail::pointwise<swish> {
  template <class T>
  T operator()(T x) const {
    return x * definition<sigmoid>{}(alpha * x);
  }
};

template <class Lazy>
struct definition<hard_sigmoid, Lazy> : detail::pointwise<hard_sigmoid> {
  template <class T>
  T operator()(T x) const {
    return std::clamp<T>(alpha * x + beta, 0, 1);
  }

  using pointwise::prepare;
  step prepare(signature<float>, plan_context& context) const {
    return detail::activation_step(context, &detail::activation_kernels::hard_sigmoid, alpha, beta);
  }
};

template <class Lazy>
struct definition<hard_swish, Lazy> : detail::pointwise<hard_swish> {
  template <class T>
  T operator()(T x) const {
    return x * std::clamp<T>(x / 6 + T{0.5}, 0, 1);
  }

  using pointwise::prepare;
  step prepare(signature<float>, plan_context& context) const {
    return detail::activation_step(context, &detail::activation_kernels::hard_swish);
  }
};

template <class Lazy>
struct definition<softplus, Lazy> : detail::pointwise<softplus> {
  template <class T>
  T operator()(T x) const {
    return std::max<T>(x, 0) + detail::math::log1p(detail::math::exp(-detail::math::abs(x)));
  }
};

template <class Lazy>
struct definition<softsign, Lazy> : detail::pointwise<softsign> {
  template <class T>
  T operator()(T x) const {
    return x / (1 + detail::math::abs(x));
  }
};

template <class Lazy>
struct definition<mish, Lazy> : detail::pointwise<mish> {
  template <class T>
  T operator()(T x) const {
    return x * detail::math::tanh(definition<softplus>{}(x));
  }
};

template <class Lazy>
struct definition<shrink, Lazy> : detail::pointwise<shrink> {
  template <class T>
  T operator()(T x) const {
    if (x < -lambd) return x + bias;
    return x > lambd ? x - bias : 0;
  }
};

template <class Lazy>
struct definition<gelu, Lazy> : detail::pointwise<gelu> {
  void infer(shape_context& context) const {
    detail::require_one_of("approximate", approximate, {"none", "tanh"});
    pointwise::infer(context);
  }

  template <class T>
  T operator()(T x) const {
    constexpr auto root_2 = static_cast<T>(std::numbers::sqrt2);
    constexpr auto slope = static_cast<T>(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    constexpr auto bend = static_cast<T>(0.044715);
    if (approximate != "tanh") return x / 2 * (1 + detail::math::erf(x / root_2));
    const T cubic = x + bend * x * x * x;
    return x / 2 * (1 + detail::math::tanh(slope * cubic));
  }
};

template <class Lazy>
struct definition<clip, Lazy> : detail::pointwise<clip> {
  using signatures = detail::float_and_integer_forms;

  template <class T>
  T operator()(T x) const {
    return between<T>(x, min, max);
  }

  using pointwise::prepare;

  /// The bounds are truncated. One that is NaN bounds nothing, as in floating point.
  step prepare(signature<std::int64_t>, plan_context& context) const {
    using limits = std::numeric_limits<std::int64_t>;
    const std::int64_t low = std::isnan(min) ? limits::min() : detail::convert_element<std::int64_t>(min);
    const std::int64_t high = std::isnan(max) ? limits::max() : detail::convert_element<std::int64_t>(max);
    return context.elementwise([low, high](const frame& run, std::size_t first, std::size_t count) {
      std::ranges::transform(run.input<std::int64_t>(0).subspan(first, count),
                             run.output<std::int64_t>(0).subspan(first).begin(),
                             [&](std::int64_t x) { return between(x, low, high); });
    });
  }

 private:
  template <class T>
  static T between(T x, T low, T high) {
    return std::min(std::max(x, low), high);
  }
};

}  // namespace requant::ops
