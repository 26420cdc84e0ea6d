// A convolution of plain integers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/kernels/pooling_shape.hpp>
#include <requant/ops/qdq/family.hpp>
#include <requant/ops/terms.hpp>
#include <requant/ops/window_attributes.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<conv_integer, Lazy> : conv_integer {
  using signatures = forms<signature<std::int32_t>>;
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const shape& x = context.input(0).extents;
    const shape& w = context.input(1).extents;
    spatial_rank(x);
    detail::require(w.size() == x.size() && group > 0 && w.front() % group == 0 && x.back() % group == 0 &&
                        w.back() == x.back() / group,
                    "weights of shape ", w, " do not fit the input ", x, " in ", group, " groups");
    shape extents = placed(context).output;
    extents.back() = w.front();
    context.set_output(0, dtype::int32, std::move(extents));
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int32);
    const auto count = [](std::int64_t extent) { return static_cast<std::size_t>(extent); };
    const shape& x = context.input(0).extents;
    const convolution_shape layer{count(x.front()), placed(context).space, count(x.back()),
                                  count(context.input(1).extents.front()), count(group)};
    return [layer](const frame& run) {
      const std::span<std::uint32_t> y = run.output<std::uint32_t>(0);
      for (std::size_t i = 0; i < y.size(); ++i) {
        y[i] = sum_for(layer, i, run.input<std::uint32_t>(0).data(), run.input<std::uint32_t>(1).data());
      }
    };
  }

  double terms(operand_shapes inputs) const { return detail::filter_terms(inputs); }

 private:
  detail::placed_window placed(const shape_context& context) const {
    const shape& w = context.input(1).extents;
    return place(context.input(0).extents, shape(w.begin() + 1, w.end() - 1));
  }

  static std::uint32_t sum_for(const convolution_shape& layer, std::size_t output, const std::uint32_t* x,
                               const std::uint32_t* w) {
    const std::size_t channel = output % layer.output_channels;
    x += channel / layer.group_outputs() * layer.group_inputs();
    w += channel * layer.terms();

    std::uint32_t sum = 0;
    detail::for_each_tap(layer.space, output / layer.output_channels, [&](std::size_t tap, std::size_t source) {
      const std::uint32_t* inputs = x + source * layer.input_channels;
      sum = std::inner_product(inputs, inputs + layer.group_inputs(), w + tap * layer.group_inputs(), sum);
    });
    return sum;
  }
};

}  // namespace requant::ops
