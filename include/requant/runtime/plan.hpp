// A model made ready to run on inputs of given shapes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <requant/runtime/builtin.hpp>
#include <requant/runtime/planner.hpp>

namespace requant {

struct plan_options {
  isa instruction_set = isa::best;  ///< `best`, or one of `compiled_isas`
  executor* threads = nullptr;      ///< none: all work is done by the calling thread
};

namespace detail {

inline planning_settings settings_for(const plan_options& options, const registry& operators) {
  return {.operators = &operators,
          .instruction_set = options.instruction_set,
          .threads = options.threads == nullptr ? 1 : std::max<std::size_t>(options.threads->threads(), 1),
          .memo = std::make_shared<memo_table>(),
          .plan = &planner::plan};
}

/// Refuses a shape that the input's declaration rules out.
inline void check_input_shape(const value& input, const shape& given) {
  element_count(given);
  const auto fits = [](std::int64_t declared, std::int64_t actual) {
    return declared == dynamic_extent || declared == actual;
  };
  if (input.extents && !std::ranges::equal(*input.extents, given, fits)) {
    fail("input '", input.name, "' has the shape ", *input.extents, ", not ", given);
  }
}

inline std::shared_ptr<const program> plan_graph(const std::shared_ptr<const graph>& model,
                                                 std::span<const shape> input_shapes,
                                                 const planning_settings& settings) {
  require(input_shapes.size() == model->inputs.size(), "the model takes ", model->inputs.size(), " inputs, not ",
          input_shapes.size());
  std::vector<operand> inputs;
  for (std::size_t i = 0; i < input_shapes.size(); ++i) {
    const value& input = model->values[model->inputs[i]];
    check_input_shape(input, input_shapes[i]);
    if (input.quantized) check_fits(*input.quantized, input_shapes[i]);
    inputs.push_back({input.quantized ? input.quantized->storage() : input.type, input_shapes[i], input.quantized});
  }
  return planner::plan(region::whole(model), std::move(inputs), settings);
}

inline std::shared_ptr<const graph> share_checked(graph model) {
  check_structure(model);
  return std::make_shared<const graph>(std::move(model));
}

}  // namespace detail

/// The shapes of a model's inputs for one sample: a symbolic first axis is 1. Refuses any other symbolic axis.
inline std::vector<shape> declared_shapes(const graph& model) {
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

/// Shape arithmetic is folded, kernels are chosen, weights are packed and the arena is laid out. A plan is immutable,
/// its copies are cheap, and any number of contexts may run it at once.
class plan {
 public:
  plan(graph model, std::span<const shape> input_shapes, const plan_options& options = {},
       const registry& operators = builtin_operators())
      : code_(detail::plan_graph(detail::share_checked(std::move(model)), input_shapes,
                                 detail::settings_for(options, operators))) {}

  static constexpr std::size_t arena_alignment = detail::arena_alignment;

  /// The types and shapes that a run takes.
  std::span<const operand> inputs() const noexcept { return code_->input_operands; }

  /// Those that it gives; none if the plan is not static.
  std::span<const operand> outputs() const noexcept { return is_static() ? code_->outputs() : std::span<operand>(); }

  /// The memory that a context needs: tensors, the kernels' scratch, and what streaming operators remember.
  std::size_t arena_bytes() const noexcept { return code_->memory_bytes(); }

  /// Whether every shape is settled. If not, some depend on data, and a run allocates when that data changes.
  bool is_static() const noexcept { return !code_->deferred; }

 private:
  friend class context;

  std::shared_ptr<const detail::program> code_;
};

}  // namespace requant
