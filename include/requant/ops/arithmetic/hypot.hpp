// The length of a vector of two.
#pragma once

#include <cmath>
#include <cstdint>

#include <requant/ops/arithmetic/binary.hpp>
#include <requant/ops/arithmetic/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<hypot, Lazy> : hypot, detail::binary_operator {
  using signatures = forms<signature<any_quantized>, signature<float>, signature<wide_real>>;

  double apply(double a, double b) const { return std::hypot(a, b); }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(detail::each_float_pair(context, &detail::float_binary_kernels::hypotenuse));
  }

  step prepare(wide_form auto, plan_context& context) const {
    return detail::each_wide_pair(context, [](wide_real a, wide_real b) { return detail::math::hypot(a, b); });
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const detail::binary_encodings x(context);
    const auto scales = detail::hypotenuse_parameters::of(x.a.map, x.b.map, x.y.map);
    const auto kernel = detail::kernels_for<detail::binary_kernels>(context.instruction_set()).hypotenuse;
    return detail::each_widened_block(context, [=](auto a, auto b) { kernel(a, b, scales); });
  }
};

}  // namespace requant::ops
