// The position of an integer's leading bit.
#pragma once

#include <cstdint>
#include <string_view>

#include <requant/ops/logic/broadcasting.hpp>
#include <requant/quant/rounding.hpp>

namespace requant::ops::inline REQUANT_TARGET {

/// How many bits a plain integer needs beside its sign: 0 for 0 and -1, and 8 for 255 and -256.
struct bit_length : detail::broadcast_operator {
  static constexpr std::string_view name = "BitLength";
  using signatures = forms<signature<std::int64_t>>;
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const { context.set_output(0, context.input(0).type, joint_extents(context, 1)); }

  step prepare(auto, plan_context& context) const {
    return detail::map_broadcast<std::int64_t, std::int64_t>(context,
                                                             [](std::int64_t x) { return detail::magnitude_bits(x); });
  }
};

}  // namespace requant::ops::inline REQUANT_TARGET
