// What the Reduce operators share: their axes, and the loop.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/kernels/reduce.hpp>
#include <requant/ops/element_of.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/reduction/family.hpp>

namespace requant::detail {

REQUANT_LAZY shape result_extents(const reduction& given, shape_context& context, bool keeps_rank) {
  const shape axes = context.has_input(1) ? listed_integers(context, 1) : shape{};
  const shape& extents = context.input(0).extents;
  std::vector<bool> is_reduced(extents.size(), axes.empty() && !given.noop_with_empty_axes);
  for (const std::int64_t axis : axes) {
    is_reduced[resolve_axis(axis, extents.size())] = true;
  }
  shape result;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (!is_reduced[axis] || keeps_rank) result.push_back(is_reduced[axis] ? 1 : extents[axis]);
  }
  return result;
}

/// The innermost first. Neighbours that are both reduced, or both kept, count as one, so rows are as long as they can
/// be.
REQUANT_LAZY std::vector<reduction_axis> reduction_axes(const reduction& given, shape_context& context) {
  const shape& extents = context.input(0).extents;
  const shape strides = broadcast_strides(result_extents(given, context, true), extents.size());
  std::vector<reduction_axis> axes;
  for (std::size_t position = extents.size(); position-- > 0;) {
    const reduction_axis outer{static_cast<std::size_t>(extents[position]),
                               static_cast<std::size_t>(strides[position])};
    if (outer.count == 1) continue;
    if (!axes.empty() && axes.back().stride * axes.back().count == outer.stride) {
      axes.back().count *= outer.count;
    } else {
      axes.push_back(outer);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

REQUANT_LAZY fold_setting fold_setting_of(const plan_context& context) {
  const operand& x = context.input(0);
  const auto count = static_cast<std::int64_t>(x.size() / context.output(0).size());
  if (!x.quantized) return {count};
  return {count, x.map(), context.output(0).map(), context.arithmetic()};
}

template <class In, class Out = In, class Fold>
step reduce_step(const reduction& given, plan_context& context, Fold rules) {
  const auto area = context.reserve<typename Fold::total>(context.output(0).size());
  return [axes = reduction_axes(given, context), area, rules](const frame& run) {
    kernels::reduce<In, Out>(axes, rules, run.input<In>(0), run.output<Out>(0), run.get(area));
  };
}

/// The base of the Reduce operators.
template <class Operator>
struct reducer : Operator {
  bool permute(layout_context& context) const {
    if (!this->keepdims || !context.has_input(1)) return this->keepdims;
    const tensor* axes = context.constant(1);
    if (axes != nullptr) context.set_constant(1, vector_tensor(context.moved(to_vector<std::int64_t>(*axes))));
    return axes != nullptr;
  }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, result_extents(*this, context, this->keepdims));
  }
};

}  // namespace requant::detail
