// From a caller's options to the planner.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/runtime/isas.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/runtime/planner.hpp>

namespace requant {
namespace detail {

REQUANT_API planning_settings settings_for(const plan_options& options, const registry& operators) {
  require_available(options.instruction_set);
  return {.operators = &operators,
          .instruction_set = options.instruction_set,
          .threads = options.threads == nullptr ? 1 : std::max<std::size_t>(options.threads->threads(), 1),
          .memo = std::make_shared<memo_table>(),
          .allowed = allowance_for(options.limits),
          .plan = plan_region};
}

}  // namespace detail

REQUANT_API std::vector<shape> declared_shapes(const graph& model) {
  std::vector<shape> shapes;
  for (const value_id id : model.inputs) {
    const value& input = model.values.at(id);
    shape& extents = shapes.emplace_back(input.extents.value_or(shape{}));
    if (!extents.empty() && extents.front() == dynamic_extent) extents.front() = 1;
    detail::require(input.extents && detail::is_static(extents), "input '", input.name,
                    "' has a symbolic axis besides its first, so its shape has to be given");
  }
  return shapes;
}

REQUANT_API plan::plan(graph model, std::span<const shape> input_shapes, const plan_options& options,
                       const registry& operators)
    : code_(detail::plan_graph(detail::share_checked(std::move(model)), input_shapes,
                               detail::settings_for(options, operators))) {}

REQUANT_API std::span<const operand> plan::inputs() const noexcept { return code_->input_operands; }

REQUANT_API std::span<const operand> plan::outputs() const noexcept {
  return is_static() ? code_->outputs() : std::span<operand>();
}

REQUANT_API std::size_t plan::arena_bytes() const noexcept { return code_->memory_bytes(); }
REQUANT_API bool plan::is_static() const noexcept { return !code_->deferred; }

}  // namespace requant
