// Finding the largest or smallest elements along an axis.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/graph/operator.hpp>
#include <requant/kernels/ranking.hpp>
#include <requant/ops/element_of.hpp>
#include <requant/ops/lines.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/reduction/family.hpp>

namespace requant {
namespace detail {

template <class T>
step prepare_positions(line_shape around, ranking_order order) {
  return
      [=](const frame& run) { kernels::best_positions(around, order, run.input<T>(0), run.output<std::int64_t>(0)); };
}

template <class Operator, bool Largest>
struct arg_extremum : Operator {
  using signatures =
      forms<signature<float, std::int64_t>, signature<std::int64_t>, signature<std::uint64_t, std::int64_t>,
            signature<centered, std::int64_t>, signature<wide_real, std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  bool permute(layout_context& context) {
    this->axis = context.moved(this->axis);
    return this->keepdims;
  }

  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    const auto reduced = extents.begin() + static_cast<std::ptrdiff_t>(resolve_axis(this->axis, extents.size()));
    require(*reduced > 0, "axis ", this->axis, " is empty");
    *reduced = 1;
    if (!this->keepdims) extents.erase(reduced);
    context.set_output(0, dtype::int64, extents);
  }

  template <class T>
  step prepare(signature<T, std::int64_t>, plan_context& context) const {
    return prepare_positions<element_of<ranked_as<T>>>(split_operand(context.input(0), this->axis),
                                                       {Largest, this->select_last_index});
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<arg_max, Lazy> : detail::arg_extremum<arg_max, true> {};

template <class Lazy>
struct definition<arg_min, Lazy> : detail::arg_extremum<arg_min, false> {};

template <class Lazy>
struct definition<hardmax, Lazy> : hardmax {
  using signatures = forms<signature<float>, signature<centered>>;
  static constexpr quantize_rule rule = quantize_rule::rescale;

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return true;
  }

  void infer(shape_context& context) const {
    detail::resolve_axis(axis, context.input(0).rank());
    context.set_output(0, context.input(0).type, context.input(0).extents);
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using element = detail::element_of<T>;
    element one = 1;
    if constexpr (std::same_as<T, centered>) one = steps_in_one(context);
    return [one, around = detail::split_operand(context.input(0), axis)](const frame& run) {
      kernels::hardmax(around, run.input<element>(0), element{0}, one, run.output<element>(0));
    };
  }

  static std::int32_t steps_in_one(const plan_context& context) {
    return saturate<qint<32>>(detail::round_half_even(1.0 / context.output(0).map().scale));
  }
};

template <class Lazy>
struct definition<top_k, Lazy> : top_k {
  using signatures = forms<signature<float>, signature<double>, signature<std::int64_t>, signature<std::uint64_t>,
                           signature<centered>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  bool permute(layout_context& context) {
    axis = context.moved(axis);
    return true;
  }

  void infer(shape_context& context) const {
    detail::require_outputs(context, 2);
    const auto k = detail::single_number<std::int64_t>(context, 1);
    shape extents = context.input(0).extents;
    std::int64_t& extent = extents[detail::resolve_axis(axis, extents.size())];
    detail::require(0 <= k && k <= extent, "cannot take ", k, " of ", extent, " elements");
    extent = k;
    context.set_output(0, context.input(0).type, extents);
    context.set_output(1, dtype::int64, extents);
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    detail::require(context.input(0).quantized == context.output(0).quantized,
                    "the output must keep the input's codes");
    const line_shape all = detail::split_operand(context.input(0), axis);
    return [all, count = detail::split_operand(context.output(0), axis).extent, best = order(),
            area = context.reserve<std::size_t>(all.extent)](const frame& run) {
      using element = detail::element_of<T>;
      kernels::top_k(all, count, best, run.input<element>(0), run.output<element>(0), run.output<std::int64_t>(1),
                     run.get(area));
    };
  }

  ranking_order order() const { return {largest, select_last_index.value_or(false)}; }
};

}  // namespace ops
}  // namespace requant
