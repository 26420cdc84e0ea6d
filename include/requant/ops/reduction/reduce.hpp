// Sums, norms, products and extremes over any set of axes.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>

#include <requant/ops/reduction/family.hpp>
#include <requant/ops/reduction/reduction.hpp>

namespace requant {
namespace detail {

/// The sum of the elements, or their mean.
template <class Operator, bool IsMean>
struct summation : reducer<Operator> {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<quint<8>, centered>,
                           signature<qint<8>, centered>, signature<centered>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    return reduce_step<element_of<T>>(*this, context, sum_fold<element_of<T>>(fold_setting_of(context), IsMean));
  }

  /// Bytes are summed as they are, in 32 bits while that is enough.
  template <quantized_type Q>
  step prepare(signature<Q, centered>, plan_context& context) const {
    const fold_setting setting = fold_setting_of(context);
    if (setting.count < (1 << 23)) return sum_stored<storage_t<Q>, std::int32_t>(context, setting);
    context.read_as(0, dtype::int32);
    return sum_stored<std::int32_t, std::int64_t>(context, setting);
  }

 private:
  /// For codes that still include their zero point.
  template <class Code, class Total>
  step sum_stored(plan_context& context, const fold_setting& setting) const {
    const auto finish = [encode = sum_rescaler(setting, IsMean), offset = setting.count * setting.x.zero_point](
                            std::int64_t sum) { return encode(sum - offset); };
    return reduce_step<Code, std::int32_t>(*this, context, fold{adding<Total>{}, convert_to<Total>{}, finish});
  }
};

/// The sum of |x|^Power, or its root.
template <class Operator, int Power, bool TakesRoot>
struct power_sum : reducer<Operator> {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<centered>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    const auto rules = power_fold<element_of<T>, Power, TakesRoot>(fold_setting_of(context));
    return reduce_step<element_of<T>>(*this, context, rules);
  }
};

template <class Operator, bool Largest>
struct extremum : reducer<Operator> {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<std::uint64_t>, signature<quint<8>>,
                           signature<qint<8>>, signature<centered>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  /// The largest of nothing is the lowest value of the stored type, which a form no longer knows.
  void infer(shape_context& context) const {
    reducer<Operator>::infer(context);
    if (context.input(0).size() > 0) return;
    const dtype type = context.input(0).type;
    const tensor bound = type == dtype::boolean ? scalar_tensor(!Largest)
                                                : converted(scalar_tensor(choosing<double, Largest>::identity), type);
    context.set_constant(0, broadcast_to(bound, result_extents(*this, context, this->keepdims)));
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    require(context.input(0).quantized == context.output(0).quantized, "the output must keep the input's codes");
    using element = element_of<ranked_as<T>>;
    return reduce_step<element>(*this, context, extreme_fold<element, Largest>());
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<reduce_sum, Lazy> : detail::summation<reduce_sum, false> {};

template <class Lazy>
struct definition<reduce_mean, Lazy> : detail::summation<reduce_mean, true> {};

template <class Lazy>
struct definition<reduce_l1, Lazy> : detail::power_sum<reduce_l1, 1, false> {};

template <class Lazy>
struct definition<reduce_l2, Lazy> : detail::power_sum<reduce_l2, 2, true> {};

template <class Lazy>
struct definition<reduce_sum_square, Lazy> : detail::power_sum<reduce_sum_square, 2, false> {};

template <class Lazy>
struct definition<reduce_max, Lazy> : detail::extremum<reduce_max, true> {};

template <class Lazy>
struct definition<reduce_min, Lazy> : detail::extremum<reduce_min, false> {};

template <class Lazy>
struct definition<reduce_prod, Lazy> : detail::reducer<reduce_prod> {
  using signatures = forms<signature<float>, signature<std::int64_t>, signature<centered>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using element = detail::element_of<T>;
    return detail::reduce_step<element>(*this, context, folds::product<element>(detail::fold_setting_of(context)));
  }
};

}  // namespace ops
}  // namespace requant
