// Operators on sequences of class labels. Their results are padded to a fixed length, so a run allocates nothing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/ops/element_of.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>
#include <requant/ops/reduction/best_position.hpp>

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
    return [*this, steps = context.input(0).extents[1], classes = detail::split_operand(context.input(0), 2),
            padding = detail::end_marker(to)](const frame& run) {
      std::ranges::fill(run.output<std::int64_t>(0), padding);
      const std::span lengths = run.input<std::int64_t>(1);
      for (std::size_t row = 0; row < lengths.size(); ++row) {
        const std::int64_t used = lengths[row] > 0 ? std::min(lengths[row], steps) : steps;
        decode(run.input<detail::element_of<T>>(0).subspan(row * steps * classes.extent, used * classes.extent),
               classes, run.output<std::int64_t>(0).subspan(row * length, length));
      }
    };
  }

 private:
  template <class T>
  void decode(std::span<const T> scores, const detail::axis_split& classes, std::span<std::int64_t> labels) const {
    const std::size_t blank = classes.extent - 1;
    std::size_t count = 0;
    std::size_t previous = blank;
    for (std::size_t time = 0; time < scores.size() / classes.extent; ++time) {
      const std::size_t best =
          detail::position_of_best(detail::line(scores, classes, time), classes.extent, true, false);
      if (best != blank && !(merge_repeated && best == previous)) {
        detail::require(count < labels.size(), "a sample has more than ", length, " labels");
        labels[count++] = static_cast<std::int64_t>(best);
      }
      previous = best;
    }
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
    return [room = length, steps = x.extents[1], width = size_of(x.type),
            zero = detail::element_bytes::zero_of(x)](const frame& run) {
      zero.fill(run.output(0));
      const std::span lengths = run.input<std::int64_t>(1);
      for (std::size_t row = 0; row < lengths.size(); ++row) {
        const auto label = [&](std::int64_t time) { return run.input(0).subspan((row * steps + time) * width, width); };
        std::int64_t count = 0;
        for (std::int64_t time = 0; time < std::min(lengths[row], steps); ++time) {
          if (time > 0 && std::ranges::equal(label(time), label(time - 1))) continue;
          if (count < room && !run.output(0).empty()) {
            std::ranges::copy(label(time), &run.output(0)[(row * room + count) * width]);
          }
          ++count;
        }
        if (!run.output(1).empty()) run.output<std::int64_t>(1)[row] = count;
      }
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
      const std::span labels = run.input<std::int64_t>(0);
      const std::span candidates = run.input<std::int64_t>(1);
      const std::span rows = run.output<std::int64_t>(0);
      const std::span positions = run.output<std::int64_t>(1);
      std::ranges::fill(rows, 0);
      std::ranges::fill(positions, 0);
      std::int64_t count = 0;
      for (std::int64_t i = 0; i < std::ssize(labels); ++i) {
        for (std::int64_t j = 0; j < std::ssize(candidates) && count < std::ssize(rows); ++j) {
          if (labels[i] != candidates[j]) continue;
          rows[count] = i / row_length;
          positions[count++] = j;
        }
      }
      run.output<std::int64_t>(2)[0] = count;
    };
  }
};

}  // namespace ops
}  // namespace requant
