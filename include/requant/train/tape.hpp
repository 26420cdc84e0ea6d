// Reverse-mode differentiation of a float graph.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/runtime/node_planner.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/train/gradients.hpp>

namespace requant::detail::train {

/// Runs a graph forwards on the operators' float forms, keeping every value, and then backwards on their gradient
/// rules. It is planned again whenever the shapes of its inputs change.
class tape {
 public:
  /// `trained` lists constants or inputs. Their gradients add up from run to run, until the caller clears them. Whoever
  /// changes such a constant raises its revision.
  REQUANT_LAZY tape(graph model, std::span<const value_id> trained, const registry& operators)
      : model_(std::make_shared<const graph>(std::move(model))),
        settings_(settings_for({}, operators)),
        variables_(model_->values.size()),
        is_trained_(model_->values.size()) {
    for (const value_id id : trained) {
      is_trained_[id] = true;
    }
    for (const node& current : model_->nodes) {
      std::ranges::for_each(current.inputs, [&](value_id id) { load_constant(id); });
    }
    std::ranges::for_each(model_->outputs, [&](value_id id) { load_constant(id); });
  }

  tape(const tape&) = delete;
  tape& operator=(const tape&) = delete;

  const graph& model() const noexcept { return *model_; }
  variable& operator[](value_id id) { return variables_.at(id); }
  variable& output(std::size_t index) { return variables_[model_->outputs.at(index)]; }
  dropping& drops() noexcept { return drops_; }

  /// Leaves the gradients of all computed values at zero, for the caller to fill in those of the outputs.
  REQUANT_LAZY void forward(std::span<const tensor> inputs) {
    const auto planned_shape = [&](value_id id) -> const shape& { return variables_[id].extents(); };
    if (!is_planned_ || !std::ranges::equal(model_->inputs, inputs, {}, planned_shape, &tensor::extents)) plan(inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      variable& input = variables_[model_->inputs[i]];
      convert_elements(inputs[i].type(), inputs[i].bytes().data(), input.contents->type(),
                       input.contents->bytes().data(), inputs[i].size());
      ++input.revision;
    }
    for (variable* result : computed_) {
      std::ranges::fill(result->gradient, 0.0F);
      ++result->revision;
    }
    for (const action& run : forward_) {
      run();
    }
  }

  REQUANT_LAZY void backward() {
    for (const action& run : std::views::reverse(backward_)) {
      run();
    }
  }

 private:
  REQUANT_LAZY void define(value_id id, tensor contents, bool is_constant, bool has_gradient) {
    if (is_floating(contents.type()) && contents.type() != dtype::float32)
      contents = converted(contents, dtype::float32);
    variable& defined = variables_[id];
    defined.contents = std::make_shared<tensor>(std::move(contents));
    defined.gradient.assign(has_gradient && defined.is_real() ? defined.contents->size() : 0, 0);
    defined.is_constant = is_constant;
  }

  REQUANT_LAZY void load_constant(value_id id) {
    if (id == no_value || !model_->values[id].constant || variables_[id].contents) return;
    const value& held = model_->values[id];
    define(id, held.quantized ? dequantize_tensor(*held.constant, *held.quantized) : *held.constant, !is_trained_[id],
           is_trained_[id]);
  }

  REQUANT_LAZY void plan(std::span<const tensor> inputs) {
    require(inputs.size() == model_->inputs.size(), "the model takes ", model_->inputs.size(), " inputs");
    is_planned_ = false;
    forward_.clear();
    backward_.clear();
    computed_.clear();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      define(model_->inputs[i], inputs[i], false, is_trained_[model_->inputs[i]]);
    }
    for (const node& current : model_->nodes) {
      try {
        current.is<fake_quantize>() ? add_rounding(current) : add_node(current);
      } catch (const value_needed&) {
        fail(describe(current), ": a node whose shapes or weights depend on data cannot be trained through");
      }
    }
    is_planned_ = true;
  }

  REQUANT_LAZY bool any_has_gradient(const std::vector<value_id>& ids) const {
    return std::ranges::any_of(ids, [&](value_id id) { return id != no_value && variables_[id].has_gradient(); });
  }

  REQUANT_LAZY bound_node bind(const node& current) {
    const auto find = [&](const std::vector<value_id>& ids) {
      std::vector<variable*> found;
      for (const value_id id : ids) {
        found.push_back(id == no_value ? nullptr : &variables_[id]);
      }
      return found;
    };
    return {current, *settings_.operators, drops_, find(current.inputs), find(current.outputs), {}};
  }

  REQUANT_LAZY void add_rounding(const node& current) {
    const value_id output = current.outputs.at(0);
    define(output, *variables_[current.inputs.at(0)].contents, false, any_has_gradient(current.inputs));
    computed_.push_back(&variables_[output]);
    const auto rounding = std::make_shared<fake_quantize>(bind(current));
    forward_.emplace_back([rounding] { rounding->forward(); });
    if (variables_[output].has_gradient()) backward_.emplace_back([rounding] { rounding->backward(); });
  }

  REQUANT_LAZY void add_node(const node& current) {
    bound_node bound = bind(current);
    node_planner<> single(model_, current, operands_of(bound), settings_);
    single.infer();
    const auto changes = [](const variable* input) { return input != nullptr && !input->is_constant; };
    const bool has_changing_weights = is_layer(current, *model_, bound.operators) &&
                                      (changes(bound.optional_input(1)) || changes(bound.optional_input(2)));
    if (!has_changing_weights) single.prepare();
    require(single.requests().state_bytes == 0, describe(current),
            ": an operator with state cannot be trained through");
    if (single.has_constant_inputs()) single.fold();
    define_outputs(current, single.planned().results);
    if (std::ranges::all_of(single.planned().results, is_settled)) return;

    bound.forward = has_changing_weights ? action(layer_forward(bound)) : interpreted(single, bound);
    forward_.push_back(bound.forward);
    if (!any_has_gradient(current.outputs)) return;
    const gradient_rule rule = gradient_of(current, *model_, bound.operators);
    require(rule != nullptr, describe(current), ": the operator has no gradient");
    backward_.push_back(within(describe(current), [&] { return rule(bound); }));
  }

  static bool is_settled(const operand& result) { return result.constant || result.size() == 0; }

  REQUANT_LAZY static std::vector<std::optional<operand>> operands_of(const bound_node& bound) {
    std::vector<std::optional<operand>> operands(bound.inputs.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const variable* input = bound.inputs[i];
      if (input == nullptr) continue;
      operands[i] =
          operand{input->contents->type(), input->extents(), {}, input->is_constant ? input->contents : nullptr};
    }
    return operands;
  }

  REQUANT_LAZY void define_outputs(const node& current, const std::vector<operand>& results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!current.has_output(i)) continue;
      const operand& result = results[i];
      if (result.constant) {
        define(current.outputs[i], *result.constant, true, false);
        continue;
      }
      require(result.type == dtype::float32 || !is_floating(result.type), describe(current),
              ": training needs float32, not ", result.type);
      define(current.outputs[i], tensor(result.type, result.extents), false, any_has_gradient(current.inputs));
      computed_.push_back(&variables_[current.outputs[i]]);
    }
  }

  /// The interpreter's own step, pointed at the tape's values.
  REQUANT_LAZY action interpreted(node_planner<>& single, const bound_node& bound) {
    if (single.requests().is_view) {
      return [&x = *bound.input(0).contents, &y = *bound.output().contents] {
        std::ranges::copy(x.bytes(), y.bytes().begin());
      };
    }
    const auto planned = std::make_shared<instruction>(std::move(single.planned()));
    const auto locate = [](const variable* held) { return held ? locate_constant(*held->contents) : location{}; };
    std::ranges::transform(bound.inputs, std::back_inserter(planned->inputs), locate);
    std::ranges::transform(bound.outputs, std::back_inserter(planned->outputs), locate);
    planned->locate_staged(0);
    if (planned->scratch_bytes > scratch_.bytes().size()) scratch_ = aligned_buffer(planned->scratch_bytes);
    return [this, planned] {
      std::byte* const memory = scratch_.bytes().data();
      planned->execute({.arena = memory, .scratch = memory});
    };
  }

  std::shared_ptr<const graph> model_;
  planning_settings settings_;
  std::vector<variable> variables_;
  std::vector<bool> is_trained_;
  dropping drops_;

  bool is_planned_ = false;
  std::vector<variable*> computed_;
  std::vector<action> forward_;
  std::vector<action> backward_;
  aligned_buffer scratch_{0};
};

}  // namespace requant::detail::train
