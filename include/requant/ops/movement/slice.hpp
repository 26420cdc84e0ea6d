// Operators that read each axis with a stride of their own: slicing, broadcasting and tiling.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/movement/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<slice, Lazy> : slice, detail::data_mover {
  static constexpr trait traits = trait::rearranges | trait::keeps_rank;

  bool permute(layout_context& context) const {
    const tensor* listed = context.constant(context.has_input(3) ? 3 : 1);
    if (listed == nullptr) return false;
    const shape axes =
        context.has_input(3) ? detail::to_vector<std::int64_t>(*listed) : detail::first_axes(listed->size());
    context.set_constant(3, detail::vector_tensor(context.moved(axes)));
    return true;
  }

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, source(context).extents); }

  step prepare(auto, plan_context& context) const { return detail::copy_view(context, source(context)); }

 private:
  static detail::strided_view source(shape_context& context) {
    const shape starts = context.integers(1);
    const shape ends = context.integers(2);
    const shape listed = context.has_input(3) ? context.integers(3) : detail::first_axes(starts.size());
    const shape steps = context.has_input(4) ? context.integers(4) : shape(starts.size(), 1);
    detail::require(ends.size() == starts.size() && listed.size() == starts.size() && steps.size() == starts.size(),
                    "starts, ends, axes and steps differ in length");
    auto view = detail::strided_view::of(context.input(0).extents);
    const std::vector<std::size_t> axes = detail::distinct_axes(listed, view.extents.size());
    for (std::size_t i = 0; i < axes.size(); ++i) {
      narrow(view, axes[i], starts[i], ends[i], steps[i]);
    }
    return view;
  }

  static void narrow(detail::strided_view& view, std::size_t axis, std::int64_t start, std::int64_t end,
                     std::int64_t stride) {
    detail::require(stride != 0, "a step is 0");
    const std::int64_t extent = view.extents[axis];
    if (extent == 0) return;
    const auto position = [&](std::int64_t bound, std::int64_t low, std::int64_t high) {
      return std::clamp(bound < 0 ? bound + extent : bound, low, high);
    };
    const bool is_forward = stride > 0;
    start = position(start, 0, is_forward ? extent : extent - 1);
    end = is_forward ? position(end, 0, extent) : position(end, -1, extent - 1);
    stride = std::clamp(stride, -extent, extent);
    const std::int64_t distance = is_forward ? end - start : start - end;
    view.narrow(axis, start, distance > 0 ? (distance - 1) / std::abs(stride) + 1 : 0, stride);
  }
};

template <class Lazy>
struct definition<expand, Lazy> : expand, detail::data_mover {
  static constexpr trait traits = trait::rearranges;

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, detail::broadcast(context.input(0).extents, context.integers(1)));
  }

  step prepare(auto, plan_context& context) const {
    const shape& extents = context.output(0).extents;
    return detail::copy_view(context, {extents, detail::broadcast_strides(context.input(0).extents, extents.size())});
  }
};

template <class Lazy>
struct definition<tile, Lazy> : tile, detail::data_mover {
  static constexpr trait traits = trait::rearranges;

  bool permute(layout_context& context) const {
    if (context.constant(1) == nullptr) return false;
    const shape repeats = detail::to_vector<std::int64_t>(*context.constant(1));
    context.set_constant(
        1, detail::vector_tensor(detail::permuted(repeats, detail::inverse_permutation(context.order()))));
    return true;
  }

  void infer(shape_context& context) const {
    shape extents = context.input(0).extents;
    const shape repeats = context.integers(1);
    detail::require(repeats.size() == extents.size(), "the repeats ", repeats, " do not fit the shape ", extents);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      extents[axis] = static_cast<std::int64_t>(detail::element_count(shape{extents[axis], repeats[axis]}));
    }
    context.set_output(0, context.input(0).type, std::move(extents));
  }

  /// Each axis becomes two, the outer of which has a stride of 0.
  step prepare(auto, plan_context& context) const {
    const auto x = detail::strided_view::of(context.input(0).extents);
    const shape repeats = context.integers(1);
    detail::strided_view repeated;
    for (std::size_t axis = 0; axis < repeats.size(); ++axis) {
      repeated.extents.insert(repeated.extents.end(), {repeats[axis], x.extents[axis]});
      repeated.strides.insert(repeated.strides.end(), {0, x.strides[axis]});
    }
    return detail::copy_view(context, repeated);
  }
};

}  // namespace requant::ops
