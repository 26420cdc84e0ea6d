// Running one of two bodies.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include <requant/ops/control/body_operands.hpp>
#include <requant/ops/control/family.hpp>
#include <requant/ops/conversion/family.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/movement/family.hpp>

namespace requant {
namespace detail {

/// The input of an If whose elements output `index` holds, whichever branch is taken. `no_value` if there is none.
REQUANT_LAZY value_id input_passed_through(const node& choice, std::size_t index) {
  const auto through = [&](const graph& body) {
    value_id id = index < body.outputs.size() ? body.outputs[index] : no_value;
    for (const node& inner : body.nodes | std::views::reverse) {
      const auto output = std::ranges::find(inner.outputs, id);
      if (output == inner.outputs.end()) continue;
      if (inner.is<ops::branch>()) {
        id = input_passed_through(inner, static_cast<std::size_t>(output - inner.outputs.begin()));
      } else {
        const bool selects = inner.is<ops::expand, ops::flatten, ops::gather, ops::identity, ops::reshape, ops::slice,
                                      ops::squeeze, ops::tile, ops::transpose, ops::unsqueeze>();
        id = inner.has_input(0) && selects ? inner.inputs[0] : no_value;
      }
      if (id == no_value) return no_value;
    }
    const auto position = static_cast<std::size_t>(std::ranges::find(body.inputs, id) - body.inputs.begin());
    return choice.has_input(1 + position) ? choice.inputs[1 + position] : no_value;
  };
  if (choice.bodies.size() != 2) return no_value;
  const value_id source = through(choice.bodies[0]);
  return source == through(choice.bodies[1]) ? source : no_value;
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<branch, Lazy> : branch {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    detail::require_condition(context.input(0));
    const auto [if_true, if_false] = plan_branches(context);
    if (!if_true) return detail::evaluate_body(context, taken(context), 1);
    detail::require_body_outputs(if_true->outputs().size(), context.output_count());
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand& result = if_true->outputs()[i];
      if (if_true == if_false && result.constant) {
        context.set_constant(i, *result.constant);
      } else {
        context.set_output(i, result.type, result.extents);
      }
    }
  }

  /// An output that is only an input rearranged keeps its codes, so branches that compute nothing need no samples.
  void quantize(quantize_context& context) const {
    detail::body_codes inputs;
    detail::body_codes outputs;
    detail::append_quantized_inputs(context, 1, inputs);
    const node& subject = context.current();
    for (std::size_t i = 0; i < subject.outputs.size(); ++i) {
      std::optional<quantization>& codes = outputs.emplace_back();
      if (const value_id source = detail::input_passed_through(subject, i); source != no_value) {
        codes = context.input(std::ranges::find(subject.inputs, source) - subject.inputs.begin()).quantized;
      } else if (context.is_real_output(i)) {
        codes = context.calibrated(i);
      }
      if (codes && subject.has_output(i)) context.set_output(i, *codes);
    }
    context.quantize_body(0, inputs, outputs);
    context.quantize_body(1, inputs, outputs);
  }

  step prepare(auto, plan_context& context) const {
    const planned_branches bodies = plan_branches(context);
    std::vector<std::size_t> computed;
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      if (!context.has_output(i) || context.output(i).constant) continue;
      detail::require_same_codes(bodies[0]->outputs()[i], context.output(i));
      detail::require_same_codes(bodies[1]->outputs()[i], context.output(i));
      computed.push_back(i);
    }
    const auto area = context.reserve<std::byte>(std::max(bodies[0]->memory_bytes(), bodies[1]->memory_bytes()));
    return [bodies, computed, area, inputs = context.input_count()](const frame& run) {
      const planned_body& body = *bodies[detail::is_true(run.input(0)) ? 0 : 1];
      const std::span memory = run.get(area);
      for (std::size_t i = 1; i < inputs; ++i) {
        detail::copy_operand(run.input(i), body.input(memory, i - 1));
      }
      body.run(memory, run);
      for (const std::size_t i : computed) {
        detail::copy_operand(body.output(memory, i), run.output(i));
      }
    };
  }

 private:
  /// For a true and a false condition. They are the same if that is known, and null if its branch has shapes that
  /// depend on data.
  using planned_branches = std::array<std::shared_ptr<const planned_body>, 2>;

  static std::size_t taken(shape_context& context) { return detail::is_true(context.constant(0).bytes()) ? 0 : 1; }

  static planned_branches plan_branches(shape_context& context) {
    std::vector<operand> operands;
    detail::append_operands(context, 1, operands);
    if (!context.input(0).constant) {
      const planned_branches both = try_both(context, operands);
      if (both[0] && both[1] && std::ranges::equal(both[0]->outputs(), both[1]->outputs(), detail::have_same_form)) {
        return both;
      }
    }
    const auto only = context.plan_body(taken(context), operands);
    return {only, only};
  }

  /// A branch need not suit shapes for which it is never taken. If it is taken, planning it again reports the error.
  static planned_branches try_both(shape_context& context, const std::vector<operand>& operands) {
    const auto plan_both = [&] {
      return planned_branches{context.plan_body(0, operands), context.plan_body(1, operands)};
    };
    return detail::catching<error>(plan_both, [](const error&) { return planned_branches{}; });
  }
};

}  // namespace ops
}  // namespace requant
