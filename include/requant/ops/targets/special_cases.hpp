// Special cases of other operators, for which a target has a kernel of their own.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include <requant/ops/movement/transpose.hpp>
#include <requant/ops/pointwise/function.hpp>
#include <requant/ops/reduction/reduce.hpp>

namespace requant::ops::inline REQUANT_TARGET {

struct relu6 : detail::pointwise<relu6> {
  static constexpr std::string_view name = "Relu6";

  template <class T>
  T operator()(T x) const {
    return std::clamp<T>(x, 0, 6);
  }
};

/// A Transpose that exchanges two axes.
struct swap_axes : detail::axis_permuter<swap_axes> {
  static constexpr std::string_view name = "SwapAxes";

  std::int64_t axis1 = 0;
  std::int64_t axis2 = 1;

  void fields(auto& visit) {
    visit("axis1", axis1);
    visit("axis2", axis2);
  }

  shape order(std::size_t rank) const {
    shape axes = detail::first_axes(rank);
    std::swap(axes[detail::resolve_axis(axis1, rank)], axes[detail::resolve_axis(axis2, rank)]);
    return axes;
  }
};

/// The Euclidean norm of all elements, as a scalar.
struct vector_norm : reduce_l2 {
  static constexpr std::string_view name = "VectorNorm";

  vector_norm() { keepdims = false; }

  void fields(auto&) {}

  void infer(shape_context& context) const {
    detail::require(!context.has_input(1), "it takes no axes");
    reduce_l2::infer(context);
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET
