// Choosing slices without changing a tensor's shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/placement.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>
#include <requant/ops/lines.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<compact, Lazy> : compact, detail::data_mover {
  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const operand& selector = detail::index_input(context, 1);
    detail::require(selector.rank() == 1 && selector.size() <= detail::split_operand(x, axis).extent,
                    "a selector of shape ", selector.extents, " does not fit axis ", axis, " of ", x.extents);
    context.set_output(0, x.type, x.extents);
    context.set_output(1, dtype::int64, {1});
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::boolean);
    return [around = detail::split_operand(context.input(0), axis), width = size_of(context.input(0).type),
            zero = detail::element_bytes::zero_of(context.output(0))](const frame& run) {
      zero.fill(run.output(0));
      const std::int64_t count = kernels::compact(around, run.input<bool>(1), width, run.input(0), run.output(0));
      std::ranges::fill(run.output<std::int64_t>(1), count);
    };
  }
};

}  // namespace requant::ops
