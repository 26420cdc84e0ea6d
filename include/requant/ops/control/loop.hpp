// Running a body again and again.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/work_meter.hpp>
#include <requant/ops/control/body_operands.hpp>
#include <requant/ops/control/family.hpp>

namespace requant {
namespace detail {

/// Copies `slice` to position `trip` of the axis along which a loop stacks it.
REQUANT_LAZY void stack_slice(std::span<const std::byte> slice, const axis_split& around, std::size_t trip,
                              std::span<std::byte> stacked) noexcept {
  if (stacked.empty()) return;
  const std::size_t run = slice.size() / around.outer;
  for (std::size_t outer = 0; outer < around.outer; ++outer) {
    std::memcpy(&stacked[(outer * around.extent + trip) * run], &slice[outer * run], run);
  }
}

/// The step of a Loop whose shapes are the same on every trip.
struct planned_loop {
  std::shared_ptr<const planned_body> body;
  std::size_t input_count = 0;
  scratch<std::byte> body_memory{};
  std::vector<scratch<std::byte>> states{};  ///< apart from the body, whose outputs may be its inputs in another order
  std::vector<axis_split> stacks{};

  REQUANT_LAZY void operator()(const frame& run) const {
    const std::span memory = run.get(body_memory);
    for (std::size_t i = 0; i < states.size(); ++i) {
      copy_operand(run.input(2 + i), run.get(states[i]));
    }
    for (std::size_t i = 2 + states.size(); i < input_count; ++i) {
      copy_operand(run.input(i), body->input(memory, i));
    }
    const std::span limit = run.input<std::int64_t>(0);
    const bool has_condition = !run.input(1).empty();
    bool goes_on = !has_condition || is_true(run.input(1));
    work_meter meter;
    for (std::int64_t trip = 0; goes_on && (limit.empty() || trip < limit.front()); ++trip) {
      meter.count_trip();
      make_trip(run, memory, trip);
      goes_on = !has_condition || is_true(body->output(memory, 0));
    }
    for (std::size_t i = 0; i < states.size(); ++i) {
      copy_operand(run.get(states[i]), run.output(i));
    }
  }

  REQUANT_LAZY void make_trip(const frame& run, std::span<std::byte> memory, std::int64_t trip) const {
    copy_operand(std::as_bytes(std::span(&trip, 1)), body->input(memory, 0));
    for (std::size_t i = 0; i < states.size(); ++i) {
      copy_operand(run.get(states[i]), body->input(memory, 2 + i));
    }
    body->run(memory, run);
    for (std::size_t i = 0; i < states.size(); ++i) {
      copy_operand(body->output(memory, 1 + i), run.get(states[i]));
    }
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      const std::size_t output = states.size() + i;
      stack_slice(body->output(memory, 1 + output), stacks[i], static_cast<std::size_t>(trip), run.output(output));
    }
  }
};

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<loop, Lazy> : loop {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    check_operands(context);
    const auto body = plan_trip(context);
    if (!body || !has_fixed_shapes(context, *body)) return evaluate(context, body.get());
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand& result = body->outputs()[1 + i];
      context.set_output(i, result.type,
                         i < state_count() ? result.extents : stacked(i, result.extents, most_trips(context)));
    }
  }

  /// A state has one quantization, wide enough for its first value and for every later one. At 16 bits it also has
  /// room for more trips than calibration saw.
  void quantize(quantize_context& context) const {
    const graph& body = detail::only_body(context);
    detail::require(states >= 0 && 2 + state_count() <= body.inputs.size() && state_count() < body.outputs.size(),
                    "attribute 'states' does not fit the body");
    detail::body_codes inputs(2 + state_count());
    detail::body_codes outputs(1 + state_count());
    for (std::size_t i = 0; i < state_count(); ++i) {
      if (!context.is_real_input(2 + i)) continue;
      const real_range before = context.range(body.values[body.inputs[2 + i]]);
      const real_range after = context.range(body.values[body.outputs[1 + i]]);
      const scheme wanted = context.activation_scheme();
      const float room = wanted.bits > 8 ? 2 : 1;
      const affine map = wanted.fit({room * std::min(before.min, after.min), room * std::max(before.max, after.max)});
      inputs[2 + i] = outputs[1 + i] = quantization{{map}, wanted.codes()};
      context.convert_input(2 + i, *inputs[2 + i]);
      if (context.current().has_output(i)) context.set_output(i, *inputs[2 + i]);
    }
    detail::append_quantized_inputs(context, inputs.size(), inputs);
    for (std::size_t i = state_count(); i < context.current().outputs.size(); ++i) {
      outputs.push_back(context.is_real_output(i) ? std::optional(context.calibrated(i)) : std::nullopt);
      if (outputs.back()) context.set_output(i, *outputs.back());
    }
    context.quantize_body(0, inputs, outputs);
  }

  step prepare(auto, plan_context& context) const {
    detail::planned_loop planned{.body = plan_trip(context), .input_count = context.input_count()};
    planned.body_memory = context.reserve<std::byte>(planned.body->memory_bytes());
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand& result = planned.body->outputs()[1 + i];
      if (context.has_output(i)) detail::require_same_codes(result, context.output(i));
      if (i < state_count()) {
        planned.states.push_back(context.reserve<std::byte>(result.bytes()));
      } else {
        planned.stacks.push_back(split_stack(i, stacked(i, result.extents, most_trips(context))));
      }
    }
    return planned;
  }

 private:
  std::size_t state_count() const { return static_cast<std::size_t>(states); }

  void check_operands(const shape_context& context) const {
    detail::require(
        states >= 0 && 2 + state_count() <= context.input_count() && state_count() <= context.output_count(),
        "attribute 'states' does not fit the operands");
    detail::require(scan_output_axes.empty() || scan_output_axes.size() == context.output_count() - state_count(),
                    "attribute 'scan_output_axes' does not fit the outputs");
    detail::require(context.has_input(0) || context.has_input(1), "with no count and no condition, it would never end");
    if (context.has_input(0)) {
      detail::require(context.input(0).type == dtype::int64 && context.input(0).size() == 1,
                      "the count of trips must be one int64");
    }
    if (context.has_input(1)) detail::require_condition(context.input(1));
  }

  std::shared_ptr<const planned_body> plan_trip(shape_context& context) const {
    std::vector<operand> operands{{.type = dtype::int64},
                                  {.type = dtype::boolean, .constant = detail::share(detail::scalar_tensor(true))}};
    detail::append_operands(context, 2, operands);
    for (std::size_t i = 0; i < state_count(); ++i) {
      operands[2 + i].constant = nullptr;
    }
    auto body = context.plan_body(0, std::move(operands));
    if (body) detail::require_body_outputs(body->outputs().size(), 1 + context.output_count());
    return body;
  }

  bool has_fixed_shapes(shape_context& context, const planned_body& body) const {
    for (std::size_t i = 0; i < state_count(); ++i) {
      if (!detail::have_same_form(context.input(2 + i), body.outputs()[1 + i])) return false;
    }
    if (!context.has_input(1)) return true;
    const operand& condition = body.outputs().front();
    detail::require_condition(condition);
    const bool never_breaks = condition.constant && detail::is_true(condition.constant->bytes());
    return state_count() == context.output_count() || (never_breaks && context.has_input(0));
  }

  static std::int64_t most_trips(shape_context& context) {
    if (context.has_input(1) && !detail::is_true(context.constant(1).bytes())) return 0;
    if (!context.has_input(0)) return std::numeric_limits<std::int64_t>::max();
    return std::max<std::int64_t>(context.integers(0).front(), 0);
  }

  std::size_t stack_axis(std::size_t output, std::size_t rank) const {
    return scan_output_axes.empty() ? 0 : detail::resolve_axis(scan_output_axes[output - state_count()], rank);
  }

  shape stacked(std::size_t output, shape slice, std::int64_t trips) const {
    slice.insert(slice.begin() + static_cast<std::ptrdiff_t>(stack_axis(output, slice.size() + 1)), trips);
    return slice;
  }

  detail::axis_split split_stack(std::size_t output, const shape& extents) const {
    return detail::split_at(extents, stack_axis(output, extents.size()));
  }

  /// Runs the whole loop now. `first_trip`, if there is one, tells the shapes of stacks that stay empty.
  void evaluate(shape_context& context, const planned_body* first_trip) const {
    std::vector<tensor> inputs{tensor(), detail::scalar_tensor(true)};
    detail::append_contents(context, 2, inputs);
    std::vector<std::vector<tensor>> slices(context.output_count());
    const std::int64_t limit = most_trips(context);
    for (std::int64_t trip = 0; trip < limit; ++trip) {
      inputs.front() = detail::scalar_tensor(trip);
      std::vector<tensor> results = context.run_body(0, inputs);
      detail::require_body_outputs(results.size(), 1 + context.output_count());
      for (std::size_t i = 0; i < context.output_count(); ++i) {
        (i < state_count() ? inputs[2 + i] : slices[i].emplace_back()) = std::move(results[1 + i]);
      }
      if (!context.has_input(1)) continue;
      detail::require_condition({results.front().type(), results.front().extents()});
      if (!detail::is_true(results.front().bytes())) break;
    }
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      const operand usual = first_trip != nullptr ? first_trip->outputs()[1 + i] : operand{};
      context.set_constant(i, i < state_count() ? inputs[2 + i] : stack(i, slices[i], usual));
    }
  }

  tensor stack(std::size_t output, const std::vector<tensor>& slices, operand like) const {
    if (!slices.empty()) like = {slices.front().type(), slices.front().extents()};
    tensor all(like.type, stacked(output, like.extents, std::ssize(slices)));
    for (std::size_t trip = 0; trip < slices.size(); ++trip) {
      detail::require(detail::have_same_form({slices[trip].type(), slices[trip].extents()}, like), "output ", output,
                      " cannot stack the shapes ", like.extents, " and ", slices[trip].extents());
      detail::stack_slice(slices[trip].bytes(), split_stack(output, all.extents()), trip, all.bytes());
    }
    return all;
  }
};

}  // namespace ops
}  // namespace requant
