// Operators that select by data, yet whose shapes are fixed: what they do not select is padding.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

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
    const std::size_t samples = detail::element_count(std::span(x.extents).first(batch_dims));
    detail::axis_split bytes = detail::split_operand(x, axis);
    bytes.outer /= samples;
    bytes.inner *= size_of(x.type);
    const bool pads_with_code_zero = context.arithmetic() == arithmetic_kind::compass;
    const auto zero = detail::element_bytes::zero_of(pads_with_code_zero ? operand{x.type} : x);
    return [samples, bytes, zero](const frame& run) {
      for (std::size_t sample = 0; sample < samples; ++sample) {
        const auto part = [&](auto all) { return all.subspan(all.size() / samples * sample, all.size() / samples); };
        zero.fill(gather_sample(part(run.input(0)), bytes, part(run.input<std::int64_t>(1)), part(run.output(0))));
      }
    };
  }

 private:
  /// Returns the part of `y` that is left over.
  static std::span<std::byte> gather_sample(std::span<const std::byte> x, const detail::axis_split& bytes,
                                            std::span<const std::int64_t> indices, std::span<std::byte> y) {
    const auto extent = static_cast<std::int64_t>(bytes.extent);
    for (std::size_t block = 0; block < bytes.outer; ++block) {
      for (const std::int64_t index : indices) {
        if (index == extent) continue;
        const std::size_t position = block * bytes.extent + detail::checked_index(index, extent);
        std::copy_n(&x[position * bytes.inner], bytes.inner, y.begin());
        y = y.subspan(bytes.inner);
      }
    }
    return y;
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
      const std::span counts = run.input<std::int64_t>(1);
      std::span rest = run.output<std::int64_t>(0);
      for (std::size_t i = 0; i < counts.size(); ++i) {
        detail::require(0 <= counts[i] && counts[i] <= std::ssize(rest), "the count ", counts[i],
                        " is negative or overfills the output");
        std::fill_n(rest.begin(), counts[i], run.input<std::int64_t>(0)[i]);
        rest = rest.subspan(counts[i]);
      }
      std::ranges::fill(rest, 0);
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
    return
        [view = detail::strided_view::of(context.input(0).extents), marker = detail::end_marker(to)](const frame& run) {
          const std::span x = run.input<detail::element_of<T>>(0);
          const std::span y = run.output<std::int64_t>(0);
          std::ranges::fill(y, 0);
          auto next = y.begin();
          for (std::int64_t position = 0; position < std::ssize(x); ++position) {
            for (std::size_t axis = 0; x[position] != 0 && axis < view.extents.size(); ++axis) {
              *next++ = position / view.strides[axis] % view.extents[axis];
            }
          }
          if (next != y.end()) std::fill_n(next, view.extents.size(), marker);
        };
  }
};

}  // namespace requant::ops
