// Putting the maxima of a pooling back where they came from.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>
#include <requant/ops/position_order.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<unpool, Lazy> : unpool, detail::data_mover {
  static constexpr trait traits = trait::moves_data;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() == sizes.size() + 2, "the sizes ", sizes, " do not fit the shape ", x.extents);
    detail::require(detail::index_input(context, 1).extents == x.extents, "expected one position for each element");
    shape extents = x.extents;
    std::ranges::copy(sizes, extents.begin() + 1);
    context.set_output(0, x.type, extents);
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    const line_shape map = map_of(x);
    return [map, order = detail::position_order_named(flatten, map.extent, map.inner), width = size_of(x.type),
            zero = detail::element_bytes::zero_of(x)](const frame& run) {
      zero.fill(run.output(0));
      const kernel_fault bad =
          kernels::unpool(map, order, run.input<std::int64_t>(1), width, run.input(0), run.output(0));
      if (bad) detail::fail("the position ", bad->found, " is outside a map of ", bad->limit);
    };
  }

  /// The output as [samples, pixels, channels].
  line_shape map_of(const operand& x) const {
    return {static_cast<std::size_t>(x.extents.front()), detail::element_count(sizes),
            static_cast<std::size_t>(x.extents.back())};
  }
};

}  // namespace requant::ops
