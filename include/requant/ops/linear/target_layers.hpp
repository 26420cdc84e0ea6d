// The layers that lowering introduces. They are of this family so that they share its kernels.
#pragma once

#include <cstddef>
#include <string_view>

#include <requant/ops/linear/conv.hpp>
#include <requant/ops/linear/conv_transpose.hpp>
#include <requant/ops/linear/family.hpp>
#include <requant/ops/linear/matmul.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<fully_connected, Lazy> : definition<linear> {
  static constexpr std::string_view name = fully_connected::name;

  void infer(shape_context& context) const {
    definition<linear>::infer(context);
    const operand& x = context.input(0);
    const operand& w = context.input(1);
    detail::require(std::cmp_equal(x.size(), x.extents.back()), "the shape ", x.extents, " is not that of one vector");
    detail::require(!w.quantized || w.quantized->is_per_tensor(), "the weights must have one scale");
  }
};

template <class Lazy>
struct definition<flipped_conv_transpose, Lazy> : definition<conv_transpose> {
  static constexpr std::string_view name = flipped_conv_transpose::name;

  step prepare(auto form, plan_context& context) const {
    return plan(form, context, [&] {
      detail::filter given = detail::read_filter(form, context, stated);
      given.weights = detail::share(detail::flipped_kernel(*given.weights));
      return given;
    });
  }
};

template <class Lazy>
struct definition<add_mm, Lazy> : add_mm {
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const operand& a = context.input(0);
    const operand& b = context.input(1);
    const operand& c = context.input(2);
    detail::require(a.rank() == 2 && b.rank() == 2, "the shapes ", a.extents, " and ", b.extents, " are not matrices");
    detail::require(c.type == a.type, "input 2 is ", c.type, " but input 0 is not");
    const shape extents = detail::product_batch::of(a.extents, b.extents, false).output;
    detail::require(detail::broadcast(c.extents, extents) == extents, "the shape ", c.extents,
                    " does not broadcast to ", extents);
    context.set_output(0, a.type, extents);
  }

  step prepare(auto form, plan_context& context) const {
    step product = definition<matmul>{{.alpha = alpha}}.prepare(form, context);
    if (beta == 0) return product;
    const auto columns = static_cast<std::size_t>(context.output(0).extents[1]);
    return [product, columns, factor = beta,
            strides = detail::broadcast_strides(context.input(2).extents, 2)](const frame& run) {
      product(run);
      const std::span<float> y = run.output<float>(0);
      for (std::size_t i = 0; i < y.size(); ++i) {
        y[i] += factor * run.input<float>(2)[i / columns * strides[0] + i % columns * strides[1]];
      }
    };
  }
};

}  // namespace requant::ops
