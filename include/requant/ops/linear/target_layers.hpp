// The layers that lowering introduces. They are of this family so that they share its kernels.
#pragma once

#include <cstddef>
#include <string_view>

#include <requant/ops/linear/conv.hpp>
#include <requant/ops/linear/conv_transpose.hpp>
#include <requant/ops/linear/matmul.hpp>

namespace requant::ops::inline REQUANT_TARGET {

/// Linear, for one vector and weights with one scale.
struct fully_connected : linear {
  static constexpr std::string_view name = "FullyConnected";
  static constexpr trait traits = trait::weighted;

  void infer(shape_context& context) const {
    linear::infer(context);
    const operand& x = context.input(0);
    const operand& w = context.input(1);
    detail::require(std::cmp_equal(x.size(), x.extents.back()), "the shape ", x.extents, " is not that of one vector");
    detail::require(!w.quantized || w.quantized->is_per_tensor(), "the weights must have one scale");
  }
};

/// ConvTranspose with its kernel stored in reverse, as a convolution over the spread-out input reads it.
struct flipped_conv_transpose : conv_transpose {
  static constexpr std::string_view name = "FlippedConvTranspose";
  static constexpr trait traits = trait::weighted;

  step prepare(auto form, plan_context& context) const {
    return plan(form, context, [&] {
      detail::filter given = detail::read_filter(form, context, stated);
      given.weights = detail::share(detail::flipped_kernel(*given.weights));
      return given;
    });
  }
};

/// y = alpha * a b + beta * c, for matrices a and b. The inputs come in that order, and c is broadcast.
struct add_mm {
  static constexpr std::string_view name = "AddMm";
  using signatures = forms<signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  float alpha = 1;
  float beta = 1;

  void fields(auto& visit) {
    visit("alpha", alpha);
    visit("beta", beta);
  }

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
    step product = matmul{.alpha = alpha}.prepare(form, context);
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

}  // namespace requant::ops::inline REQUANT_TARGET
