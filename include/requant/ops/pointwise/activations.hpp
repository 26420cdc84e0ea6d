// Activation functions.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <requant/ops/operand_checks.hpp>
#include <requant/ops/pointwise/family.hpp>
#include <requant/ops/pointwise/function.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<relu, Lazy> : detail::pointwise<relu> {
  using signatures = detail::float_and_integer_forms;
  auto operator()(auto x) const { return functions::relu(x); }
};

template <class Lazy>
struct definition<leaky_relu, Lazy> : detail::pointwise<leaky_relu> {
  auto operator()(auto x) const { return functions::leaky_relu(x, alpha); }

  using pointwise::prepare;
  step prepare(signature<float>, plan_context& context) const {
    return detail::activation_step(context, &detail::activation_kernels::leaky_relu, alpha);
  }
};

template <class Lazy>
struct definition<thresholded_relu, Lazy> : detail::pointwise<thresholded_relu> {
  auto operator()(auto x) const { return functions::thresholded_relu(x, alpha); }
};

template <class Lazy>
struct definition<elu, Lazy> : detail::pointwise<elu> {
  auto operator()(auto x) const { return functions::elu(x, alpha); }
};

template <class Lazy>
struct definition<celu, Lazy> : detail::pointwise<celu> {
  auto operator()(auto x) const { return functions::celu(x, alpha); }
};

template <class Lazy>
struct definition<selu, Lazy> : detail::pointwise<selu> {
  auto operator()(auto x) const { return functions::selu(x, alpha, gamma); }
};

template <class Lazy>
struct definition<sigmoid, Lazy> : detail::pointwise<sigmoid> {
  auto operator()(auto x) const { return functions::sigmoid(x); }
};

template <class Lazy>
struct definition<swish, Lazy> : detail::pointwise<swish> {
  auto operator()(auto x) const { return functions::swish(x, alpha); }
};

template <class Lazy>
struct definition<hard_sigmoid, Lazy> : detail::pointwise<hard_sigmoid> {
  auto operator()(auto x) const { return functions::hard_sigmoid(x, alpha, beta); }

  using pointwise::prepare;
  step prepare(signature<float>, plan_context& context) const {
    return detail::activation_step(context, &detail::activation_kernels::hard_sigmoid, alpha, beta);
  }
};

template <class Lazy>
struct definition<hard_swish, Lazy> : detail::pointwise<hard_swish> {
  auto operator()(auto x) const { return functions::hard_swish(x); }

  using pointwise::prepare;
  step prepare(signature<float>, plan_context& context) const {
    return detail::activation_step(context, &detail::activation_kernels::hard_swish);
  }
};

template <class Lazy>
struct definition<softplus, Lazy> : detail::pointwise<softplus> {
  auto operator()(auto x) const { return functions::softplus(x); }
};

template <class Lazy>
struct definition<softsign, Lazy> : detail::pointwise<softsign> {
  auto operator()(auto x) const { return functions::softsign(x); }
};

template <class Lazy>
struct definition<mish, Lazy> : detail::pointwise<mish> {
  auto operator()(auto x) const { return functions::mish(x); }
};

template <class Lazy>
struct definition<shrink, Lazy> : detail::pointwise<shrink> {
  auto operator()(auto x) const { return functions::shrink(x, lambd, bias); }
};

template <class Lazy>
struct definition<gelu, Lazy> : detail::pointwise<gelu> {
  void infer(shape_context& context) const {
    detail::require_one_of("approximate", approximate, {"none", "tanh"});
    pointwise::infer(context);
  }

  auto operator()(auto x) const { return functions::gelu(x, approximate == "tanh"); }
};

template <class Lazy>
struct definition<clip, Lazy> : detail::pointwise<clip> {
  using signatures = detail::float_and_integer_forms;

  auto operator()(auto x) const { return functions::clip(x, min, max); }

  using pointwise::prepare;

  /// The bounds are truncated. One that is NaN bounds nothing, as in floating point.
  code_range integer_bounds() const {
    using limits = std::numeric_limits<std::int64_t>;
    return {std::isnan(min) ? limits::min() : detail::convert_element<std::int64_t>(min),
            std::isnan(max) ? limits::max() : detail::convert_element<std::int64_t>(max)};
  }

  step prepare(signature<std::int64_t>, plan_context& context) const {
    return context.elementwise([bounds = integer_bounds()](const frame& run, std::size_t first, std::size_t count) {
      std::ranges::transform(run.input<std::int64_t>(0).subspan(first, count),
                             run.output<std::int64_t>(0).subspan(first).begin(),
                             [&](std::int64_t x) { return functions::clip(x, bounds.min, bounds.max); });
    });
  }
};

}  // namespace requant::ops
