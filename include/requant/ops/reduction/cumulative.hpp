// Running totals along an axis.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <requant/ops/lines.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/reduction/family.hpp>
#include <requant/ops/reduction/reduction.hpp>

namespace requant {
namespace detail {

template <class Operator>
struct accumulator : Operator {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<centered>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  bool permute(layout_context& context) const {
    const tensor* axis = context.constant(1);
    if (axis == nullptr || axis->size() != 1) return false;
    context.set_constant(1, scalar_tensor(context.moved(to_vector<std::int64_t>(*axis).front())));
    return true;
  }

  void infer(shape_context& context) const {
    resolve_axis(single_number<std::int64_t>(context, 1), context.input(0).rank());
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  template <class T, class Fold>
  step accumulate(plan_context& context, Fold rules) const {
    const line_shape around = split_operand(context.input(0), single_number<std::int64_t>(context, 1));
    return [*this, around, rules](const frame& run) {
      kernels::accumulate(around, rules, this->exclusive, this->reverse, run.input<T>(0), run.output<T>(0));
    };
  }
};

/// log(e^a + e^b), arranged so that neither exponential can overflow.
struct adding_exponentials {
  static constexpr double identity = -std::numeric_limits<double>::infinity();

  double operator()(double a, double b) const noexcept {
    const double larger = choosing<double, true>{}(a, b);
    return std::isfinite(larger) ? larger + std::log1p(std::exp(-std::abs(a - b))) : larger;
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<cum_sum, Lazy> : detail::accumulator<cum_sum> {
  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using element = detail::element_of<T>;
    return accumulate<element>(context, folds::sum<element>(detail::fold_setting_of(context)));
  }
};

template <class Lazy>
struct definition<cum_prod, Lazy> : detail::accumulator<cum_prod> {
  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using element = detail::element_of<T>;
    return accumulate<element>(context, folds::product<element>(detail::fold_setting_of(context)));
  }
};

template <class Lazy>
struct definition<log_cum_sum_exp, Lazy> : detail::accumulator<log_cum_sum_exp> {
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return accumulate<T>(
        context, detail::fold{detail::adding_exponentials{}, detail::convert_to<double>{}, detail::convert_to<T>{}});
  }
};

}  // namespace ops
}  // namespace requant
