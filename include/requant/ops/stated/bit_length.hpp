// The position of an integer's leading bit.
#pragma once

#include <cstdint>

#include <requant/ops/logic/broadcasting.hpp>
#include <requant/ops/stated/family.hpp>
#include <requant/quant/rounding.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<bit_length, Lazy> : bit_length, detail::broadcast_operator {
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, joint_extents(context, 1)); }

  step prepare(auto, plan_context& context) const {
    return detail::map_broadcast<std::int64_t, std::int64_t>(context,
                                                             [](std::int64_t x) { return detail::magnitude_bits(x); });
  }
};

}  // namespace requant::ops
