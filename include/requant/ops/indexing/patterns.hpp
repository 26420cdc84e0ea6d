// Operators that keep, place or reorder elements by their coordinates.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/placement.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<one_hot, Lazy> : one_hot {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    detail::require(!context.input(0).quantized, "the indices are quantized");
    detail::require(context.input(2).size() == 2, "expected two values, for off and on");
    shape extents = context.input(0).extents;
    const auto along = static_cast<std::ptrdiff_t>(detail::resolve_axis(axis, extents.size() + 1));
    extents.insert(extents.begin() + along, detail::single_number<std::int64_t>(context, 1));
    context.set_output(0, context.input(2).type, std::move(extents));
  }

  void quantize(quantize_context& context) const {
    if (context.is_real_input(0) || !context.is_real_input(2)) {
      context.apply(quantize_rule::none);
    } else {
      context.set_output(0, context.quantize_input(2));
    }
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(0, dtype::int64);
    const operand& y = context.output(0);
    const line_shape around = detail::split_operand(y, axis);
    return [around, type = y.type](const frame& run) {
      detail::element_bytes(type, run.input(2).data(), type).fill(run.output(0));
      kernels::one_hot(around, run.input<std::int64_t>(0), run.input(2).subspan(size_of(type)), run.output(0));
    };
  }
};

template <class Lazy>
struct definition<trilu, Lazy> : trilu, detail::data_mover {
  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() >= 2, "expected matrices but found the shape ", x.extents);
    detail::require(!context.has_input(1) || detail::index_input(context, 1).size() == 1, "k is not one number");
    context.set_output(0, x.type, x.extents);
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    return [keeps_upper = upper, matrices = detail::split_operand(x, -2), width = size_of(x.type),
            zero = detail::element_bytes::zero_of(x)](const frame& run) {
      const std::int64_t k = run.input(1).empty() ? 0 : run.input<std::int64_t>(1)[0];
      zero.fill(run.output(0));
      kernels::copy_triangle(matrices, k, keeps_upper, width, run.input(0), run.output(0));
    };
  }
};

template <class Lazy>
struct definition<reverse_sequence, Lazy> : reverse_sequence, detail::data_mover {
  static constexpr trait traits = trait::rearranges;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    detail::require(x.rank() >= 2 && (time_axis == 0 || time_axis == 1) && batch_axis == 1 - time_axis,
                    "time and batch must be the first two axes");
    detail::require(detail::index_input(context, 1).extents == shape{x.extents[batch_axis]},
                    "expected one length for each sample");
    context.set_output(0, x.type, x.extents);
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    return [steps = detail::split_operand(context.input(0), time_axis).extent,
            is_batch_first = batch_axis == 0](const frame& run) {
      const kernel_fault bad =
          kernels::reverse_sequences(steps, is_batch_first, run.input<std::int64_t>(1), run.input(0), run.output(0));
      if (bad) detail::fail("the length ", bad->found, " is outside a sequence of ", bad->limit);
    };
  }
};

}  // namespace requant::ops
