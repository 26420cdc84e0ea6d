// Choosing slices without changing a tensor's shape.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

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
    const detail::axis_split around = detail::split_operand(context.input(0), axis);
    return [around, bytes = around.inner * size_of(context.input(0).type),
            zero = detail::element_bytes::zero_of(context.output(0))](const frame& run) {
      const std::span selector = run.input<bool>(1);
      zero.fill(run.output(0));
      for (std::size_t block = 0; block < around.outer; ++block) {
        std::byte* y = run.output(0).data() + block * around.extent * bytes;
        for (std::size_t slice = 0; slice < selector.size(); ++slice) {
          if (selector[slice]) y = std::copy_n(run.input(0).data() + (block * around.extent + slice) * bytes, bytes, y);
        }
      }
      std::ranges::fill(run.output<std::int64_t>(1), std::ranges::count(selector, true));
    };
  }
};

}  // namespace requant::ops
