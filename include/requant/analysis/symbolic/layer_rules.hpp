// The symbolic shapes of the operators that compute.
#pragma once

#include <cstddef>
#include <vector>

#include <requant/analysis/symbolic/movement_rules.hpp>

namespace requant::detail::symbolic {

REQUANT_LAZY extents same_shape_rule(const node_facts& in) { return in.axes(0); }

REQUANT_LAZY extents broadcast_rule(const node_facts& in) {
  extents result;
  for (std::size_t index = 0; index < in.subject.inputs.size(); ++index) {
    if (in.subject.has_input(index)) result = broadcast_axes(in, result, in.axes(index));
  }
  return result;
}

/// The first axis is kept, and each other follows from the input's same axis.
REQUANT_LAZY extents axis_by_axis_rule(const node_facts& in) {
  extents result = in.axes(0);
  for (std::size_t axis = 1; axis < result.size(); ++axis) {
    result[axis] = in.fixed_if(result[axis].is_fixed());
  }
  return result;
}

REQUANT_LAZY extents convolution_rule(const node_facts& in) {
  require(are_fixed(in.axes(1)) && in.axes(0).size() > 1, "the weights are not fixed");
  extents result = axis_by_axis_rule(in);
  result.back() = as_noted();
  return result;
}

REQUANT_LAZY extents global_pool_rule(const node_facts& in) {
  extents result(in.axes(0).size(), extent{});
  require(result.size() > 1, "there are no channels");
  result.front() = in.axis(0, 0);
  result.back() = in.axis(0, -1);
  return result;
}

REQUANT_LAZY extents linear_rule(const node_facts& in) {
  extents result = in.axes(0);
  result[resolve_axis(-1, result.size())] = in.axis(1, 0);
  return result;
}

/// An operand of one axis adds none to the result.
REQUANT_LAZY extents matmul_rule(const node_facts& in) {
  const extents& a = in.axes(0);
  const extents& b = in.axes(1);
  const auto stack_of = [](const extents& axes) {
    return axes.size() > 2 ? extents(axes.begin(), axes.end() - 2) : extents{};
  };
  extents result = broadcast_axes(in, stack_of(a), stack_of(b));
  if (a.size() > 1) result.push_back(in.axis(0, -2));
  if (b.size() > 1) result.push_back(in.axis(1, in.subject.as<ops::matmul>().transpose_b ? -2 : -1));
  return result;
}

REQUANT_LAZY extents reduced(const node_facts& in, const std::vector<std::size_t>& gone, bool keeps_axes) {
  if (!keeps_axes) return without_axes(in.axes(0), gone);
  extents result = in.axes(0);
  for (const std::size_t axis : gone) {
    result[axis] = extent{};
  }
  return result;
}

REQUANT_LAZY extents reduction_rule(const node_facts& in) {
  const auto op = in.subject.as<ops::reduce_sum>();
  const bool takes_all = !in.subject.has_input(1) || in.elements(1).empty();
  if (takes_all && op.noop_with_empty_axes) return in.axes(0);
  const std::size_t rank = in.axes(0).size();
  return reduced(in, distinct_axes(takes_all ? first_axes(rank) : in.integers(1), rank), op.keepdims);
}

REQUANT_LAZY extents best_position_rule(const node_facts& in) {
  const auto op = in.subject.as<ops::arg_max>();
  return reduced(in, {in.resolved(op.axis)}, op.keepdims);
}

REQUANT_LAZY extents top_k_rule(const node_facts& in) {
  extents result = in.axes(0);
  result[in.resolved(in.subject.as<ops::top_k>().axis)] = in.fixed_if(!in.input(1).follows_symbols);
  return result;
}

REQUANT_LAZY extents resize_rule(const node_facts& in) {
  extents result = in.axes(0);
  const auto op = in.subject.as<ops::resize>();
  const auto named = distinct_axes(op.axes.empty() ? first_axes(result.size()) : op.axes, result.size());
  if (!in.subject.has_input(3) || in.elements(3).empty()) {
    for (const std::size_t axis : named) {
      result[axis] = in.fixed_if(result[axis].is_fixed() && !in.input(2).follows_symbols);
    }
    return result;
  }
  const extents sizes = listed_shape_rule<3>(in);
  require(sizes.size() == named.size(), "the sizes do not fit");
  const bool stretches = op.keep_aspect_ratio_policy == "stretch";
  const bool is_all_fixed =
      are_fixed(sizes) && std::ranges::all_of(named, [&](std::size_t axis) { return result[axis].is_fixed(); });
  for (std::size_t i = 0; i < named.size(); ++i) {
    result[named[i]] = stretches ? sizes[i] : in.fixed_if(is_all_fixed);
  }
  return result;
}

/// [batch, the grid's own axes, channels]
REQUANT_LAZY extents grid_sample_rule(const node_facts& in) {
  extents result = in.axes(1);
  result[resolve_axis(-1, result.size())] = in.axis(0, -1);
  return result;
}

/// [regions, height, width, channels]
REQUANT_LAZY extents region_pool_rule(const node_facts& in) {
  return {in.axis(1, 0), as_noted(), as_noted(), in.axis(0, -1)};
}

/// The first output is the sequence, and the others are the final states.
REQUANT_LAZY extents recurrent_shape(const node_facts& in, std::size_t output) {
  const extent& directions = in.axis(2, 0);
  const extent& hidden = in.axis(2, -1);
  if (in.subject.as<ops::rnn>().layout) {
    if (output > 0) return {in.axis(0, 0), directions, hidden};
    return {in.axis(0, 0), in.axis(0, 1), directions, hidden};
  }
  if (output > 0) return {directions, in.axis(0, 1), hidden};
  return {in.axis(0, 0), directions, in.axis(0, 1), hidden};
}

}  // namespace requant::detail::symbolic
