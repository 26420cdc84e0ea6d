// Division by a power of two, to the nearest integer.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/kernels/binary_functions.hpp>
#include <requant/ops/logic/broadcasting.hpp>
#include <requant/ops/stated/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<rounding_shift, Lazy> : rounding_shift, detail::broadcast_operator {
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    require_same_type(context.input(0), context.input(1));
    context.set_output(0, context.input(0).type, joint_extents(context, 2));
  }

  step prepare(auto, plan_context& context) const {
    using number = std::int64_t;
    return detail::map_broadcast<number, number, number>(
        context, [](number x, number shift) { return functions::rounding_shift(x, shift); });
  }
};

}  // namespace requant::ops
