// A layer of a quantized Compass model that takes several operators to compute.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <requant/ops/control/body_operands.hpp>
#include <requant/ops/stated/family.hpp>

namespace requant::ops {

template <class Lazy>
struct definition<compass_layer, Lazy> : compass_layer {
  using signatures = forms<signature<any_type>>;
  static constexpr quantize_rule rule = quantize_rule::custom;

  void infer(shape_context& context) const {
    const auto body = plan(context);
    if (!body) return detail::evaluate_body(context, 0, 0);
    detail::require_body_outputs(body->outputs().size(), context.output_count());
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      context.set_output(i, body->outputs()[i].type, body->outputs()[i].extents);
    }
  }

  /// Its arithmetic is settled, so it only needs the floats that it was made for.
  void quantize(quantize_context& context) const {
    const graph& body = detail::only_body(context);
    const auto is_float = [&](value_id id) { return is_floating(body.values[id].type); };
    if (std::ranges::any_of(body.inputs, is_float)) context.apply(quantize_rule::none);
  }

  step prepare(auto, plan_context& context) const {
    const auto body = plan(context);
    for (std::size_t i = 0; i < context.output_count(); ++i) {
      if (context.has_output(i)) detail::require_same_codes(body->outputs()[i], context.output(i));
    }
    const auto area = context.reserve<std::byte>(body->memory_bytes());
    return [body, area, inputs = context.input_count()](const frame& run) {
      const std::span memory = run.get(area);
      for (std::size_t i = 0; i < inputs; ++i) {
        detail::copy_operand(run.input(i), body->input(memory, i));
      }
      body->run(memory, run);
      for (std::size_t i = 0; i < body->outputs().size(); ++i) {
        detail::copy_operand(body->output(memory, i), run.output(i));
      }
    };
  }

 private:
  /// Null if a shape in the body depends on data.
  static std::shared_ptr<const planned_body> plan(shape_context& context) {
    std::vector<operand> operands;
    detail::append_operands(context, 0, operands);
    return context.plan_body(0, std::move(operands));
  }
};

}  // namespace requant::ops
