// Running a body whose states outlive a run.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/ops/control/body_operands.hpp>
#include <requant/ops/control/family.hpp>

namespace requant {
namespace detail {

struct planned_states {
  std::shared_ptr<const planned_body> body;
  std::size_t input_count = 0;
  scratch<std::byte> body_memory{};
  state<std::byte> has_run{};
  std::vector<state<std::byte>> states{};

  REQUANT_LAZY void operator()(const frame& run) const {
    const std::span memory = run.get(body_memory);
    const bool remembers = run.get(has_run).front() != std::byte{0};
    for (std::size_t i = 0; i < input_count; ++i) {
      copy_operand(remembers && i < states.size() ? run.get(states[i]) : run.input(i), body->input(memory, i));
    }
    body->run(memory, run);
    for (std::size_t i = 0; i < body->outputs().size(); ++i) {
      copy_operand(body->output(memory, i), i < states.size() ? run.get(states[i]) : run.output(i - states.size()));
    }
    run.get(has_run).front() = std::byte{1};
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<with_state, Lazy> : with_state {
  static constexpr trait traits = trait::stateful;
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    const auto body = plan(context);
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand& result = body->outputs()[state_count() + i];
      context.set_output(i, result.type, result.extents);
    }
  }

  /// A state has one quantization, wide enough for what the body reads and for what it writes.
  void quantize(quantize_context& context) const {
    const graph& body = detail::only_body(context);
    detail::require(states >= 0 && state_count() <= std::min(body.inputs.size(), body.outputs.size()),
                    "attribute 'states' does not fit the body");
    detail::body_codes inputs(state_count());
    for (std::size_t i = 0; i < state_count(); ++i) {
      if (!context.is_real_input(i)) continue;
      const real_range before = context.range(body.values[body.inputs[i]]);
      const real_range after = context.range(body.values[body.outputs[i]]);
      const scheme wanted = context.activation_scheme();
      const affine map = wanted.fit({std::min(before.min, after.min), std::max(before.max, after.max)});
      inputs[i] = quantization{{map}, wanted.codes()};
      context.convert_input(i, *inputs[i]);
    }
    detail::body_codes outputs = inputs;
    detail::append_quantized_inputs(context, state_count(), inputs);
    for (std::size_t i = 0; i < context.current().outputs.size(); ++i) {
      outputs.push_back(context.is_real_output(i) ? std::optional(context.calibrated(i)) : std::nullopt);
      if (outputs.back()) context.set_output(i, *outputs.back());
    }
    context.quantize_body(0, inputs, outputs);
  }

  step prepare(auto, plan_context& context) const {
    detail::planned_states planned{.body = plan(context), .input_count = context.input_count()};
    planned.body_memory = context.reserve<std::byte>(planned.body->memory_bytes());
    planned.has_run = context.reserve_state<std::byte>(1);
    for (std::size_t i = 0; i < state_count(); ++i) {
      detail::require_same_codes(planned.body->outputs()[i], context.input(i));
      planned.states.push_back(context.reserve_state<std::byte>(context.input(i).bytes()));
    }
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      if (!context.has_output(i)) continue;
      detail::require_same_codes(planned.body->outputs()[state_count() + i], context.output(i));
    }
    return planned;
  }

 private:
  std::size_t state_count() const { return static_cast<std::size_t>(states); }

  std::shared_ptr<const planned_body> plan(shape_context& context) const {
    detail::require(states >= 0 && state_count() <= context.input_count(),
                    "attribute 'states' does not fit the operands");
    std::vector<operand> operands;
    detail::append_operands(context, 0, operands);
    for (std::size_t i = 0; i < state_count(); ++i) {
      operands[i].constant = nullptr;
    }
    auto body = context.plan_body(0, operands);
    detail::require(body != nullptr, "a shape in its body depends on data");
    detail::require_body_outputs(body->outputs().size(), state_count() + context.output_count());
    for (std::size_t i = 0; i < state_count(); ++i) {
      detail::require(detail::have_same_form(body->outputs()[i], operands[i]), "state ", i,
                      " changes its type or its shape");
    }
    return body;
  }
};

}  // namespace ops
}  // namespace requant
