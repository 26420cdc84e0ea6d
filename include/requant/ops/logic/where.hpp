// Choosing between two tensors, element by element.
#pragma once

#include <cstdint>

#include <requant/ops/logic/broadcasting.hpp>
#include <requant/ops/logic/family.hpp>
#include <requant/ops/movement/data_mover.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<where, Lazy> : where, detail::broadcast_operator {
  static constexpr trait traits = trait::elementwise;
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    detail::require(context.input(0).type == dtype::boolean, "the condition is ", context.input(0).type, ", not bool");
    require_same_type(context.input(1), context.input(2));
    context.set_output(0, context.input(1).type, joint_extents(context, 3));
  }

  void quantize(quantize_context& context) const { detail::quantize_joined(context, {1, 2}); }

  step prepare(auto, plan_context& context) const {
    const operand& y = context.output(0);
    detail::require(context.input(1).quantized == y.quantized && context.input(2).quantized == y.quantized,
                    "both choices must have the output's quantization");
    switch (size_of(y.type)) {
      case 1: return choose<std::uint8_t>(context);
      case 2: return choose<std::uint16_t>(context);
      case 4: return choose<std::uint32_t>(context);
      default: return choose<std::uint64_t>(context);
    }
  }

 private:
  template <class Bits>
  static step choose(const plan_context& context) {
    return detail::map_broadcast<Bits, std::uint8_t, Bits, Bits>(
        context, [](std::uint8_t condition, Bits a, Bits b) { return condition != 0 ? a : b; });
  }
};

}  // namespace requant::ops
