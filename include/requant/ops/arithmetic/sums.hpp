// Sums, differences and products, with a fused clamp; maxima, minima and PReLU.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>
#include <vector>

#include <requant/core/convert.hpp>
#include <requant/kernels/binary_functions.hpp>
#include <requant/ops/arithmetic/binary.hpp>
#include <requant/ops/arithmetic/family.hpp>
#include <requant/ops/stated_multipliers.hpp>

namespace requant {
namespace detail {

/// Three multipliers: that of the result, then a whole weight for each operand.
REQUANT_LAZY sum_recipe stated_sum(const stated_multipliers& stated, const binary_encodings& x, arithmetic_kind kind) {
  const std::vector<multiplier> scales = stated.spread(3);
  const std::int64_t reach = scales[1].mantissa * reach_of(x.a) + scales[2].mantissa * reach_of(x.b);
  require(scales[1].shift == 0 && scales[2].shift == 0 && qint<32>::codes.contains(reach),
          "the operands' weights must be whole, and keep their sum within 32 bits");
  return {.a = {scales[1].mantissa}, .b = {scales[2].mantissa}, .scale = scales[0], .rounds = rules_of(kind).rounds};
}

/// `Form` delays the instantiation of the kernels until an operator is registered.
template <class Form>
step prepare_sum(Form, plan_context& context, combination operation, code_range kept,
                 const stated_multipliers& stated = {}) {
  const binary_encodings x(context);
  sum_parameters parameters = sum_parameters::of(operation, context.arithmetic(), x.a, x.b, x.y);
  if (!stated.empty()) parameters = {stated_sum(stated, x, context.arithmetic()), {}, x.codes(), operation};
  parameters.codes.y.codes = kept;
  const auto kernel = kernels_for<binary_kernels>(context.instruction_set()).add;
  return each_code_block(context, [=](code_source a, code_source b, code_target y, std::size_t count) {
    kernel(a, b, parameters, y, count);
  });
}

/// y = clamp(Function(a, b), min, max). Integers wrap.
template <class Operator, class Function, float_pair_kernel float_binary_kernels::* Entry,
          wide_pair_kernel wide_kernels::* WideEntry>
struct clamped_operator : Operator, binary_operator {
  void infer(shape_context& context) const {
    require(this->min <= this->max, "attribute 'min' is above 'max'");
    binary_operator::infer(context);
  }

  double apply(double a, double b) const { return std::clamp<double>(Function{}(a, b), this->min, this->max); }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(each_float_pair(context, Entry, {this->min, this->max}));
  }

  step prepare(integer_form auto, plan_context& context) const {
    return context.elementwise(
        each_pair<std::int64_t>(context, [kept = kept_integers()](std::int64_t a, std::int64_t b) {
          return kept.clamp(functions::wrapping<Function>(a, b));
        }));
  }

  step prepare(wide_form auto, plan_context& context) const {
    return each_wide_block(context, WideEntry, {this->min, this->max});
  }

  code_range kept_integers() const {
    return {convert_element<std::int64_t>(this->min), convert_element<std::int64_t>(this->max)};
  }

  code_range kept_codes(const plan_context& context) const {
    const encoding y = binary_encodings(context).y;
    return {y.map.quantize(this->min, y.codes), y.map.quantize(this->max, y.codes)};
  }
};

/// The larger or the smaller operand. NaN wins.
template <combination Choice>
struct choosing_operator : binary_operator {
  using signatures = ordered_forms;

  template <class T>
  static T choose(T a, T b) {
    const bool b_wins = Choice == combination::maximum ? a < b : b < a;
    return b_wins || b != b ? b : a;  // NOLINT(misc-redundant-expression)
  }

  double apply(double a, double b) const { return choose(a, b); }

  template <class T>
  step prepare(signature<T> form, plan_context& context) const {
    if constexpr (quantized_form<signature<T>>) {
      return prepare_sum(form, context, Choice, binary_encodings(context).y.codes);
    } else {
      return context.elementwise(each_pair<T>(context, [](T a, T b) { return choose(a, b); }));
    }
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<add, Lazy>
    : detail::clamped_operator<add, std::plus<>, &detail::float_binary_kernels::add, &detail::wide_kernels::add> {
  using clamped_operator::prepare;
  step prepare(quantized_form auto form, plan_context& context) const {
    return detail::prepare_sum(form, context, detail::combination::sum, kept_codes(context), stated);
  }
};

template <class Lazy>
struct definition<sub, Lazy> : detail::clamped_operator<sub, std::minus<>, &detail::float_binary_kernels::subtract,
                                                        &detail::wide_kernels::subtract> {
  using clamped_operator::prepare;
  step prepare(quantized_form auto form, plan_context& context) const {
    return detail::prepare_sum(form, context, detail::combination::difference, kept_codes(context), stated);
  }
};

template <class Lazy>
struct definition<mul, Lazy> : detail::clamped_operator<mul, std::multiplies<>, &detail::float_binary_kernels::multiply,
                                                        &detail::wide_kernels::multiply> {
  using clamped_operator::prepare;
  step prepare(quantized_form auto, plan_context& context) const {
    const detail::binary_encodings x(context);
    auto parameters = detail::product_parameters::of(context.arithmetic(), x.a, x.b, x.y);
    if (!stated.empty()) parameters.scale = stated.spread(1).front();
    parameters.codes.y.codes = kept_codes(context);
    const auto kernel = detail::kernels_for<detail::binary_kernels>(context.instruction_set()).multiply;
    return detail::each_code_block(context, [=](auto a, auto b, auto y, std::size_t count) {  //
      kernel(a, b, parameters, y, count);
    });
  }
};

template <class Lazy>
struct definition<max, Lazy> : max, detail::choosing_operator<detail::combination::maximum> {};

template <class Lazy>
struct definition<min, Lazy> : min, detail::choosing_operator<detail::combination::minimum> {};

template <class Lazy>
struct definition<prelu, Lazy> : prelu, detail::binary_operator {
  static constexpr trait traits = trait::elementwise;

  double apply(double x, double slope) const { return x < 0 ? x * slope : x; }

  step prepare(float_form auto, plan_context& context) const {
    return context.elementwise(detail::each_float_pair(context, &detail::float_binary_kernels::prelu));
  }

  step prepare(integer_form auto, plan_context& context) const {
    return context.elementwise(detail::each_pair<std::int64_t>(
        context, [](std::int64_t x, std::int64_t slope) { return functions::prelu(x, slope); }));
  }

  step prepare(wide_form auto, plan_context& context) const {
    return detail::each_wide_pair(context, [](wide_real x, wide_real slope) { return functions::prelu(x, slope); });
  }

  step prepare(quantized_form auto, plan_context& context) const {
    const detail::binary_encodings x(context);
    const multiplier positive =
        detail::product_multiplier(context.arithmetic(), x.a, encoding{affine{}, x.a.codes}, x.y);
    const auto negative = detail::product_parameters::of(context.arithmetic(), x.a, x.b, x.y);
    const auto kernel = detail::kernels_for<detail::binary_kernels>(context.instruction_set()).prelu;
    return detail::each_code_block(context, [=](auto values, auto slopes, auto y, std::size_t count) {
      kernel(values, slopes, positive, negative, y, count);
    });
  }
};

}  // namespace ops
}  // namespace requant
