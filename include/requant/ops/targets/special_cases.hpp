// Special cases of other operators, for which a target has a kernel of their own.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/ops/movement/transpose.hpp>
#include <requant/ops/pointwise/function.hpp>
#include <requant/ops/reduction/reduce.hpp>
#include <requant/ops/targets/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<relu6, Lazy> : detail::pointwise<relu6> {
  auto operator()(auto x) const { return functions::relu6(x); }
};

template <class Lazy>
struct definition<swap_axes, Lazy> : detail::axis_permuter<swap_axes> {
  static constexpr trait traits = trait::rearranges;
};

template <class Lazy>
struct definition<vector_norm, Lazy> : detail::power_sum<vector_norm, 2, true> {
  void infer(shape_context& context) const {
    detail::require(!context.has_input(1), "it takes no axes");
    power_sum::infer(context);
  }
};

}  // namespace requant::ops
