// Operators that select by data, yet whose shapes are fixed: what they do not select is padding.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/kernels/padded_lists.hpp>
#include <requant/ops/element_of.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>
#include <requant/ops/lines.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<batch_gather, Lazy> : batch_gather, detail::data_mover {
  static constexpr trait traits = trait::rearranges;

  void infer(shape_context& context) const {
    const shape& data = context.input(0).extents;
    const shape& indices = detail::index_input(context, 1).extents;
    detail::require(batch_dims >= 0 && std::cmp_less_equal(batch_dims, detail::resolve_axis(axis, data.size())) &&
                        batch_dims <= std::ssize(indices) &&
                        std::equal(data.begin(), data.begin() + batch_dims, indices.begin()),
                    "indices of shape ", indices, " and data of shape ", data, " do not share ", batch_dims,
                    " axes before axis ", axis);
    const detail::axis_indexing picked(data, {indices.begin() + batch_dims, indices.end()}, axis);
    context.set_output(0, context.input(0).type, picked.selected_extents());
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    const auto zero = detail::element_bytes::zero_of(pads_with_code_zero(context) ? operand{x.type} : x);
    return [count = samples(context), data = sample_shape(context), width = size_of(x.type), zero](const frame& run) {
      zero.fill(run.output(0));
      detail::refuse_bad_index(
          kernels::batch_gather(count, data, run.input<std::int64_t>(1), width, run.input(0), run.output(0)));
    };
  }

  static bool pads_with_code_zero(const plan_context& context) {
    return context.arithmetic() == arithmetic_kind::compass;
  }

  std::size_t samples(const shape_context& context) const {
    return detail::element_count(std::span(context.input(0).extents).first(batch_dims));
  }

  line_shape sample_shape(const shape_context& context) const {
    line_shape data = detail::split_operand(context.input(0), axis);
    data.outer /= samples(context);
    return data;
  }
};

template <class Lazy>
struct definition<repeat, Lazy> : repeat {
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const operand& x = detail::index_input(context, 0);
    detail::require(x.rank() == 1 && detail::index_input(context, 1).extents == x.extents,
                    "expected a vector, and one count for each of its elements");
    context.set_output(0, x.type, {length});
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    return [](const frame& run) {
      const kernel_fault bad =
          kernels::repeat(run.input<std::int64_t>(0), run.input<std::int64_t>(1), run.output<std::int64_t>(0));
      if (bad) detail::fail("the count ", bad->found, " is negative or overfills the output");
    };
  }
};

template <class Lazy>
struct definition<non_zero_rows, Lazy> : non_zero_rows {
  using signatures = forms<signature<float, std::int64_t>, signature<std::int64_t>, signature<centered, std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const auto fits = [marker = detail::end_marker(to)](std::int64_t extent) { return extent <= marker; };
    detail::require(std::ranges::all_of(x.extents, fits), "the shape ", x.extents,
                    " is too large for the output's type");
    context.set_output(0, detail::dtype_numbered(to), {static_cast<std::int64_t>(x.size()), std::ssize(x.extents)});
  }

  template <class T>
  step prepare(signature<T, std::int64_t>, plan_context& context) const {
    return [extents = context.input(0).extents, marker = detail::end_marker(to)](const frame& run) {
      using element = detail::element_of<T>;
      kernels::non_zero_rows(extents, run.input<element>(0), element{0}, marker, run.output<std::int64_t>(0));
    };
  }
};

}  // namespace requant::ops
