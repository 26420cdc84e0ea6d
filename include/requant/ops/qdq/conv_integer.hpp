// A convolution of plain integers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/graph/operator.hpp>
#include <requant/kernels/exact_products.hpp>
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
    return [layer = geometry_of(context)](const frame& run) {
      kernels::integer_convolution(layer, run.input<std::int32_t>(0), run.input<std::int32_t>(1),
                                   run.output<std::int32_t>(0));
    };
  }

  convolution_shape geometry_of(const shape_context& context) const {
    const auto count = [](std::int64_t extent) { return static_cast<std::size_t>(extent); };
    const shape& x = context.input(0).extents;
    return {count(x.front()), placed(context).space, count(x.back()), count(context.input(1).extents.front()),
            count(group)};
  }

  double terms(operand_shapes inputs) const { return detail::filter_terms(inputs); }

 private:
  detail::placed_window placed(const shape_context& context) const {
    const shape& w = context.input(1).extents;
    return place(context.input(0).extents, shape(w.begin() + 1, w.end() - 1));
  }
};

}  // namespace requant::ops
