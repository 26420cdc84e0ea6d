// Greyscale dilation and erosion.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include <requant/kernels/patches.hpp>
#include <requant/ops/vision/family.hpp>
#include <requant/ops/vision/sampling.hpp>

namespace requant {
namespace detail {

/// x[N, spatial..., C], weights[C, kernel..., 1] -> [N, output..., C]. Padding never wins, and a window that has
/// nothing else gives an infinity, or the last code.
template <class Operator, bool Erodes>
struct morphology : Operator, sampler {
  void infer(shape_context& context) const {
    require_reals(context, 1);
    context.set_output(0, context.input(0).type, placed(context).output);
  }

  template <class T>
  step prepare(signature<T>, plan_context& context) const {
    using real = real_of<T>;
    const operand& x = context.input(0);
    const auto channels = static_cast<std::size_t>(x.extents.back());
    const coordinate_reader<T> read_weight(context.input(1), x.quantized ? 1.0 / x.map().scale : 1);  // in x's steps
    return [space = placed(context).space, read_weight, write = sum_writer<T>(context),
            area = context.reserve<real>(channels)](const frame& run) {
      kernels::dilate(space, Erodes, read_weight, write, run.input<element_of<T>>(0), run.input<element_of<T>>(1),
                      run.output<element_of<T>>(0), run.get(area));
    };
  }

  placed_window placed(const shape_context& context) const {
    const shape& x = context.input(0).extents;
    const shape& weights = context.input(1).extents;
    require(
        weights.size() == window_attributes::spatial_rank(x) + 2 && weights.front() == x.back() && weights.back() == 1,
        "weights of shape ", weights, " do not fit an input of shape ", x);
    return this->place(x, {weights.begin() + 1, weights.end() - 1});
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<dilation, Lazy> : detail::morphology<dilation, false> {};

template <class Lazy>
struct definition<erosion, Lazy> : detail::morphology<erosion, true> {};

}  // namespace ops
}  // namespace requant
