// Powers.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdlib>

#include <requant/core/convert.hpp>
#include <requant/kernels/code_functions.hpp>
#include <requant/ops/arithmetic/binary.hpp>
#include <requant/ops/arithmetic/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<pow, Lazy> : pow, detail::binary_operator {
  double apply(double base, double exponent) const { return std::pow(base, exponent); }

  /// A computed operand of plain integers has no calibrated range.
  void quantize(quantize_context& context) const {
    const bool has_ranges = context.is_real_input(0) && (context.is_real_input(1) || context.input(1).constant);
    has_ranges ? binary_operator::quantize(context) : context.apply(quantize_rule::none);
  }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, detail::broadcast(context.input(0).extents, context.input(1).extents));
  }

  step prepare(float_form auto, plan_context& context) const {
    read_exponent_as(context, dtype::float32);
    return context.elementwise(detail::each_pair<float>(
        context, [](float base, float exponent) { return exponent == 2 ? base * base : std::pow(base, exponent); }));
  }

  step prepare(integer_form auto, plan_context& context) const {
    if (!is_floating(context.input(1).type)) {
      read_exponent_as(context, dtype::int64);
      return context.elementwise(detail::each_pair<std::int64_t>(context, functions::integer_power));
    }
    read_exponent_as(context, dtype::float64);
    return context.elementwise(detail::each_pair<std::int64_t, double>(context, [](std::int64_t base, double exponent) {
      return detail::convert_element<std::int64_t>(std::pow(static_cast<double>(base), exponent));
    }));
  }

  step prepare(wide_form auto, plan_context& context) const {
    read_exponent_as(context, dtype::wide);
    return detail::each_wide_pair(context,
                                  [](wide_real base, wide_real exponent) { return detail::math::pow(base, exponent); });
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const detail::binary_encodings x(context);
    const float least = std::min(x.a.map.scale, x.y.map.scale);
    detail::require(least > functions::code_power::least_scale, "a scale of ", least, " is too small");
    return detail::each_code_pair(context, functions::code_power(x.a.map, x.b.map, x.y.map));
  }

 private:
  static void read_exponent_as(plan_context& context, dtype type) {
    detail::require(!context.input(1).quantized, "the exponent is quantized but the base is not");
    context.read_as(1, type);
  }
};

}  // namespace requant::ops
