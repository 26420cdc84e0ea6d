// Operators that give the same bytes another shape or type. They cost nothing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include <requant/ops/movement/data_mover.hpp>
#include <requant/ops/movement/family.hpp>

namespace requant {
namespace detail {

struct view_operator : data_mover {
  step prepare(auto, plan_context& context) const { return context.view(); }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<reshape, Lazy> : reshape, detail::view_operator {
  static constexpr trait traits = trait::reshapes;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const shape wanted = context.integers(1);
    shape extents = wanted;
    for (std::size_t axis = 0; axis < std::min(extents.size(), x.rank()); ++axis) {
      if (extents[axis] == 0 && !allowzero) extents[axis] = x.extents[axis];
    }
    if (const auto rest = std::ranges::find(extents, -1); rest != extents.end()) {
      *rest = 1;
      *rest = static_cast<std::int64_t>(x.size() / std::max<std::size_t>(detail::element_count(extents), 1));
    }
    detail::require(detail::element_count(extents) == x.size(), "the shape ", x.extents, " cannot become ", wanted);
    context.set_output(0, x.type, std::move(extents));
  }
};

template <class Lazy>
struct definition<flatten, Lazy> : flatten, detail::view_operator {
  static constexpr trait traits = trait::reshapes;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const std::size_t cut = std::cmp_equal(axis, x.rank()) ? x.rank() : detail::resolve_axis(axis, x.rank());
    const std::span extents(x.extents);
    context.set_output(0, x.type,
                       {static_cast<std::int64_t>(detail::element_count(extents.first(cut))),
                        static_cast<std::int64_t>(detail::element_count(extents.subspan(cut)))});
  }
};

template <class Lazy>
struct definition<squeeze, Lazy> : squeeze, detail::view_operator {
  static constexpr trait traits = trait::reshapes;

  void infer(shape_context& context) const {
    constexpr std::int64_t dropped = -1;
    const operand& x = context.input(0);
    shape extents = x.extents;
    if (context.has_input(1)) {
      for (const std::size_t axis : detail::distinct_axes(context.integers(1), x.rank())) {
        detail::require(extents[axis] == 1, "axis ", axis, " of the shape ", x.extents, " is not 1");
        extents[axis] = dropped;
      }
    }
    std::erase(extents, context.has_input(1) ? dropped : 1);
    context.set_output(0, x.type, std::move(extents));
  }
};

template <class Lazy>
struct definition<unsqueeze, Lazy> : unsqueeze, detail::view_operator {
  static constexpr trait traits = trait::reshapes;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const shape added = context.integers(1);
    detail::require(added.size() <= detail::max_rank, "it adds more than ", detail::max_rank, " axes");
    std::vector<std::size_t> axes = detail::distinct_axes(added, x.rank() + added.size());
    std::ranges::sort(axes);
    shape extents = x.extents;
    for (const std::size_t axis : axes) {
      extents.insert(extents.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    }
    context.set_output(0, x.type, std::move(extents));
  }
};

template <class Lazy>
struct definition<bit_cast, Lazy> : bit_cast, detail::view_operator {
  static constexpr quantize_rule rule = quantize_rule::none;

  void infer(shape_context& context) const {
    const operand& x = context.input(0);
    const dtype type = detail::dtype_numbered(to);
    detail::require(size_of(type) == size_of(x.type) && type != dtype::boolean, "the bits of ", x.type,
                    " cannot be read as ", type);
    context.set_output(0, type, x.extents);
  }
};

}  // namespace ops
}  // namespace requant
