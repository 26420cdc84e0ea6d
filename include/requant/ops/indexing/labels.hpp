// Operators on sequences of class labels. Their results are padded to a fixed length, so a run allocates nothing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/kernels/padded_lists.hpp>
#include <requant/ops/element_of.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>

namespace requant {
namespace detail {

/// Refuses an input 1 that is not one length for each row of input 0, and returns how many rows there are.
REQUANT_LAZY std::int64_t rows_with_lengths(const shape_context& context, std::size_t rank) {
  const operand& x = context.input(0);
  require(x.rank() == rank, "expected ", rank, " axes but found the shape ", x.extents);
  require(std::cmp_equal(index_input(context, 1).size(), x.extents[0]), "expected one length for each sample");
  return x.extents[0];
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<ctc_greedy_decoder, Lazy> : ctc_greedy_decoder {
  using signatures = forms<signature<float, std::int64_t>, signature<std::int64_t>, signature<centered, std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const std::int64_t rows = detail::rows_with_lengths(context, 3);
    const std::int64_t classes = context.input(0).extents[2];
    detail::require(classes > 0 && classes - 1 <= detail::end_marker(to), "the labels of ", classes,
                    " classes do not fit the output's type");
    context.set_output(0, detail::dtype_numbered(to), {rows, length});
  }

  template <class T>
  step prepare(signature<T, std::int64_t>, plan_context& context) const {
    context.read_as(1, dtype::int64);
    return [merges = merge_repeated, scores = detail::split_operand(context.input(0), 1),
            padding = detail::end_marker(to)](const frame& run) {
      const std::span labels = run.output<std::int64_t>(0);
      std::ranges::fill(labels, padding);
      const kernel_fault bad = kernels::ctc_greedy_decode(scores, merges, run.input<detail::element_of<T>>(0),
                                                          run.input<std::int64_t>(1), labels);
      if (bad) detail::fail("a sample has more than ", bad->limit, " labels");
    };
  }
};

template <class Lazy>
struct definition<collapse_repeated, Lazy> : collapse_repeated, detail::data_mover {
  void infer(shape_context& context) const {
    const std::int64_t rows = detail::rows_with_lengths(context, 2);
    context.set_output(0, context.input(0).type, {rows, length});
    context.set_output(1, dtype::int64, {rows});
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    const operand& x = context.input(0);
    return [steps = static_cast<std::size_t>(x.extents[1]), width = size_of(x.type),
            zero = detail::element_bytes::zero_of(x)](const frame& run) {
      zero.fill(run.output(0));
      kernels::collapse_repeated(steps, run.input<std::int64_t>(1), width, run.input(0), run.output(0),
                                 run.output<std::int64_t>(1));
    };
  }
};

template <class Lazy>
struct definition<accidental_hits, Lazy> : accidental_hits {
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    detail::require(detail::index_input(context, 0).rank() == 2 && detail::index_input(context, 1).rank() == 1,
                    "expected a matrix of labels and a vector of candidates");
    detail::require_outputs(context, 3);
    context.set_output(0, dtype::int64, {length});
    context.set_output(1, dtype::int64, {length});
    context.set_output(2, dtype::int64, {1});
  }

  step prepare(auto, plan_context& context) const {
    context.read_as(1, dtype::int64);
    return [row_length = context.input(0).extents[1]](const frame& run) {
      run.output<std::int64_t>(2)[0] =
          kernels::accidental_hits(row_length, run.input<std::int64_t>(0), run.input<std::int64_t>(1),
                                   run.output<std::int64_t>(0), run.output<std::int64_t>(1));
    };
  }
};

}  // namespace ops
}  // namespace requant
