// Layers with constant weights: Conv and Linear.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/kernels/exact_products.hpp>
#include <requant/ops/linear/family.hpp>
#include <requant/ops/linear/layer_step.hpp>
#include <requant/ops/terms.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail {

/// Checks the operands against each other, and gives the kernel's spatial extents.
REQUANT_LAZY shape kernel_of(const convolution_attributes& given, const shape_context& context) {
  const shape& x = context.input(0).extents;
  const shape& w = context.input(1).extents;
  window_attributes::spatial_rank(x);
  require(w.size() == x.size(), "weights of shape ", w, " do not fit an input of shape ", x);
  require(given.group > 0 && x.back() % given.group == 0 && w.front() % given.group == 0, "attribute 'group' is ",
          given.group, ", which does not divide ", x.back(), " input and ", w.front(), " output channels");
  require(w.back() == x.back() / given.group, "the weights expect ", w.back(),
          " channels in a group but the input has ", x.back() / given.group);
  check_bias(context, w.front());
  return {w.begin() + 1, w.end() - 1};
}

REQUANT_LAZY convolution_shape geometry_of(const convolution_attributes& given, const shape_context& context,
                                           const window& space) {
  const shape& x = context.input(0).extents;
  return {static_cast<std::size_t>(x.front()), space, static_cast<std::size_t>(x.back()),
          static_cast<std::size_t>(context.input(1).extents.front()), static_cast<std::size_t>(given.group)};
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<conv, Lazy> : conv {
  static constexpr trait traits = trait::weighted | trait::keeps_rank;
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  void infer(shape_context& context) const {
    shape extents = place(context).output;
    extents.back() = context.input(1).extents.front();
    context.set_output(0, detail::output_type(stated, context.input(0)), extents);
  }

  step prepare(auto form, plan_context& context) const {
    return detail::plan_plain_layer(form, context, geometry_of(context), attributes.clamp, stated);
  }

  convolution_shape geometry_of(const shape_context& context) const {
    return detail::geometry_of(attributes, context, place(context).space);
  }

  double terms(operand_shapes inputs) const { return detail::filter_terms(inputs); }

 private:
  detail::placed_window place(const shape_context& context) const {
    detail::placed_window placed =
        attributes.window.place(context.input(0).extents, detail::kernel_of(attributes, context));
    const auto extent = [](const window_axis& axis) { return static_cast<std::int64_t>(axis.input); };
    detail::element_count(
        shape{extent(placed.padded.depth), extent(placed.padded.height), extent(placed.padded.width)});
    return placed;
  }
};

template <class Lazy>
struct definition<linear, Lazy> : linear {
  static constexpr trait traits = trait::weighted;
  using signatures = forms<signature<any_quantized>, signature<float>, signature<wide_real>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    const shape& w = context.input(1).extents;
    detail::require(w.size() == 2 && !extents.empty() && w.back() == extents.back(), "weights of shape ", w,
                    " do not fit an input of shape ", extents);
    detail::check_bias(context, w.front());
    extents.back() = w.front();
    context.set_output(0, detail::output_type(stated, context.input(0)), extents);
  }

  step prepare(auto form, plan_context& context) const {
    return detail::plan_plain_layer(form, context, geometry_of(context), clamp, stated);
  }

  step prepare(signature<wide_real>, plan_context& context) const {
    const bool has_wide_bias = !context.has_input(2) || context.input(2).type == dtype::wide;
    detail::require(context.input(1).type == dtype::wide && has_wide_bias, "the weights and the bias must be wide too");
    const auto columns = static_cast<std::size_t>(context.input(1).extents.front());
    const auto depth = static_cast<std::size_t>(context.input(1).extents.back());
    return [=, low = wide_real(clamp.min), high = wide_real(clamp.max)](const frame& run) {
      kernels::wide_linear(depth, columns, run.input<wide_real>(0), run.input<wide_real>(1), run.input<wide_real>(2),
                           low, high, run.output<wide_real>(0));
    };
  }

  static convolution_shape geometry_of(const plan_context& context) {
    const auto columns = static_cast<std::size_t>(context.input(1).extents.front());
    const auto depth = static_cast<std::size_t>(context.input(1).extents.back());
    return convolution_shape::matrix_product(context.output(0).size() / columns, depth, columns);
  }

  double terms(operand_shapes inputs) const { return detail::row_terms(inputs); }
};

}  // namespace ops
}  // namespace requant
