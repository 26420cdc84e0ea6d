// Sums, norms, products and extremes over any set of axes.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>

#include <requant/core/integer_root.hpp>
#include <requant/core/wide_math.hpp>
#include <requant/ops/reduction/family.hpp>
#include <requant/ops/reduction/reduction.hpp>
#include <requant/quant/mean_recipes.hpp>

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
    if constexpr (std::same_as<T, centered>) {
      return sum_codes<std::int32_t, std::int64_t>(context, 0);
    } else {
      using total = total_of<T>;
      const auto count = static_cast<total>(divisor(context));
      const auto divide = [count](total sum) { return static_cast<T>(sum / count); };
      return reduce_step<T, T>(*this, context, fold{adding<total>{}, convert_to<total>{}, divide});
    }
  }

  /// Bytes are summed as they are, in 32 bits while that is enough.
  template <quantized_type Q>
  step prepare(signature<Q, centered>, plan_context& context) const {
    const std::int32_t zero_point = context.input(0).map().zero_point;
    if (reduced_count(context) < (1 << 23)) return sum_codes<storage_t<Q>, std::int32_t>(context, zero_point);
    context.read_as(0, dtype::int32);
    return sum_codes<std::int32_t, std::int64_t>(context, zero_point);
  }

 private:
  static std::int64_t divisor(const plan_context& context) {
    return IsMean ? std::max<std::int64_t>(reduced_count(context), 1) : 1;
  }

  /// `stored_zero` is the zero point, if the codes still include it.
  template <class Code, class Total>
  step sum_codes(plan_context& context, std::int32_t stored_zero) const {
    const affine& x = context.input(0).map();
    const mean_recipe mean(context.arithmetic(), mean_extent::whole, x, context.output(0).map());
    const total_rescaler encode =
        IsMean ? total_rescaler(mean.for_count(divisor(context)), mean.rounds) : total_rescaler(x.scale, context);
    const std::int64_t offset = reduced_count(context) * stored_zero;
    const auto finish = [encode, offset](std::int64_t sum) { return encode(sum - offset); };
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
    using total = total_of<T>;
    const auto power = [](total x) {
      const auto sign = static_cast<total>(x < 0 ? -1 : 1);
      return multiplying<total>{}(x, Power == 2 ? x : sign);
    };
    return reduce_step<element_of<T>, element_of<T>>(*this, context, fold{adding<total>{}, power, finish<T>(context)});
  }

 private:
  template <class T>
  static auto finish(const plan_context& context) {
    if constexpr (std::same_as<T, centered>) {
      const double scale = context.input(0).map().scale;
      const total_rescaler encode(Power == 2 && !TakesRoot ? scale * scale : scale, context);
      return [encode](std::int64_t sum) {
        if (!TakesRoot) return encode(sum);
        const int fraction_bits = (63 - magnitude_bits(sum)) / 2;
        return encode(integer_root(static_cast<std::uint64_t>(sum) << (2 * fraction_bits)), fraction_bits);
      };
    } else if constexpr (!TakesRoot) {
      return convert_to<T>{};
    } else if constexpr (std::integral<T>) {
      return [](std::int64_t sum) { return integer_root(static_cast<std::uint64_t>(sum)); };
    } else {
      return [](total_of<T> sum) { return static_cast<T>(math::sqrt(sum)); };
    }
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
    return reduce_step<element, element>(
        *this, context, fold{choosing<element, Largest>{}, convert_to<element>{}, convert_to<element>{}});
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
    return detail::reduce_step<detail::element_of<T>, detail::element_of<T>>(*this, context,
                                                                             detail::product_fold<T>(context));
  }
};

}  // namespace ops
}  // namespace requant
