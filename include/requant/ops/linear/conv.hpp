// Layers with constant weights: Conv and Linear.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <requant/graph/operator.hpp>
#include <requant/ops/linear/layer_step.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant {
namespace detail::inline REQUANT_TARGET {

/// What Conv and ConvTranspose share: x[N, spatial..., C], w[O, kernel..., C / group], and an optional bias[O].
struct convolution_attributes {
  window_attributes window;
  std::int64_t group = 1;
  layer_clamp clamp;

  void fields(auto& visit) {
    window.fields(visit);
    visit("group", group);
    clamp.fields(visit);
  }

  /// Checks the operands against each other, and gives the kernel's spatial extents.
  shape kernel_of(const shape_context& context) const {
    const shape& x = context.input(0).extents;
    const shape& w = context.input(1).extents;
    window_attributes::spatial_rank(x);
    require(w.size() == x.size(), "weights of shape ", w, " do not fit an input of shape ", x);
    require(group > 0 && x.back() % group == 0 && w.front() % group == 0, "attribute 'group' is ", group,
            ", which does not divide ", x.back(), " input and ", w.front(), " output channels");
    require(w.back() == x.back() / group, "the weights expect ", w.back(), " channels in a group but the input has ",
            x.back() / group);
    check_bias(context, w.front());
    return {w.begin() + 1, w.end() - 1};
  }

  convolution_shape geometry_of(const shape_context& context, const requant::window& space) const {
    const shape& x = context.input(0).extents;
    return {static_cast<std::size_t>(x.front()), space, static_cast<std::size_t>(x.back()),
            static_cast<std::size_t>(context.input(1).extents.front()), static_cast<std::size_t>(group)};
  }
};

}  // namespace detail::inline REQUANT_TARGET

namespace ops::inline REQUANT_TARGET {

/// y = clamp(x * w + bias, min, max), channel-last.
struct conv {
  static constexpr std::string_view name = "Conv";
  static constexpr trait traits = trait::weighted | trait::keeps_rank;
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  detail::convolution_attributes attributes;
  detail::stated_stage stated;

  void fields(auto& visit) {
    attributes.fields(visit);
    stated.fields(visit);
  }

  void infer(shape_context& context) const {
    shape extents = place(context).output;
    extents.back() = context.input(1).extents.front();
    context.set_output(0, stated.output_type(context.input(0)), extents);
  }

  step prepare(auto form, plan_context& context) const {
    return detail::plan_plain_layer(form, context, geometry_of(context), attributes.clamp, stated);
  }

  convolution_shape geometry_of(const shape_context& context) const {
    return attributes.geometry_of(context, place(context).space);
  }

 private:
  detail::placed_window place(const shape_context& context) const {
    detail::placed_window placed = attributes.window.place(context.input(0).extents, attributes.kernel_of(context));
    const auto extent = [](const window_axis& axis) { return static_cast<std::int64_t>(axis.input); };
    detail::element_count(
        shape{extent(placed.padded.depth), extent(placed.padded.height), extent(placed.padded.width)});
    return placed;
  }
};

/// y[..., n] = clamp(the sum over k of x[..., k] * w[n, k] + bias[n], min, max)
struct linear {
  static constexpr std::string_view name = "Linear";
  static constexpr trait traits = trait::weighted;
  using signatures = forms<signature<any_quantized>, signature<float>>;
  static constexpr quantize_rule rule = quantize_rule::weighted;

  detail::layer_clamp clamp;
  detail::stated_stage stated;

  void fields(auto& visit) {
    clamp.fields(visit);
    stated.fields(visit);
  }

  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    const shape& w = context.input(1).extents;
    detail::require(w.size() == 2 && !extents.empty() && w.back() == extents.back(), "weights of shape ", w,
                    " do not fit an input of shape ", extents);
    detail::check_bias(context, w.front());
    extents.back() = w.front();
    context.set_output(0, stated.output_type(context.input(0)), extents);
  }

  step prepare(auto form, plan_context& context) const {
    return detail::plan_plain_layer(form, context, geometry_of(context), clamp, stated);
  }

  static convolution_shape geometry_of(const plan_context& context) {
    const auto columns = static_cast<std::size_t>(context.input(1).extents.front());
    const auto depth = static_cast<std::size_t>(context.input(1).extents.back());
    return convolution_shape::matrix_product(context.output(0).size() / columns, depth, columns);
  }
};

}  // namespace ops::inline REQUANT_TARGET
}  // namespace requant
