// What the operators that apply a function to broadcast operands share.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include <requant/graph/operator.hpp>
#include <requant/ops/arithmetic/broadcast.hpp>

namespace requant::detail {

/// The base of an operator whose inputs all broadcast to its output.
struct broadcast_operator {
  REQUANT_LAZY bool permute(layout_context& context) const {
    context.permute_all_inputs();
    return true;
  }

  REQUANT_LAZY static shape joint_extents(const shape_context& context, std::size_t inputs) {
    require(context.input_count() == inputs, "expected ", inputs, " inputs but found ", context.input_count());
    shape joint;
    for (std::size_t i = 0; i < inputs; ++i) {
      joint = broadcast(joint, context.input(i).extents);
    }
    return joint;
  }

  REQUANT_LAZY static void require_same_type(const operand& a, const operand& b) {
    require(a.type == b.type && a.quantized.has_value() == b.quantized.has_value(), "the types ", a.type, " and ",
            b.type, " do not match");
  }
};

template <class Out, class Function, class... In>
void map_block(Function function, std::size_t count, Out* __restrict y, const In* __restrict... x) noexcept {
  for (std::size_t i = 0; i < count; ++i) {
    y[i] = static_cast<Out>(function(x[i]...));
  }
}

/// The step that calls `function(count, y, x0, x1, ...)` for blocks of elements.
template <class Out, class... In, class Function, std::size_t... Index>
step map_blocks(const plan_context& context, Function function, std::index_sequence<Index...>) {
  static constexpr std::size_t block = 512;
  const std::array readers{broadcast_reader(context, Index)...};
  return [readers, function](const frame& run) {
    alignas(arena_alignment) std::array<std::array<std::byte, block * std::max({sizeof(In)...})>, sizeof...(In)> spelt;
    const std::span y = run.output<Out>(0);
    for (std::size_t first = 0; first < y.size(); first += block) {
      const std::size_t count = std::min(y.size() - first, block);
      const std::array x{readers[Index].read(run.input(Index).data(), first, count, spelt[Index].data())...};
      function(count, &y[first], reinterpret_cast<const In*>(x[Index])...);
    }
  };
}

/// The step y = function(x0, x1, ...), for inputs whose elements are `In...`.
template <class Out, class... In, class Function>
step map_broadcast(const plan_context& context, Function function) {
  const auto block = [function](std::size_t count, Out* y, const In*... x) { map_block(function, count, y, x...); };
  return map_blocks<Out, In...>(context, block, std::index_sequence_for<In...>{});
}

}  // namespace requant::detail
