// Running a graph on tensors of whatever shapes come.
#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <requant/runtime/interpreter.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/runtime/planner.hpp>

namespace requant::detail {

/// Keeps an interpreter for each of the last few sets of input shapes. They share their packed weights.
class runner {
 public:
  REQUANT_LAZY runner(graph model, planning_settings settings, executor* threads)
      : model_(share_checked(std::move(model))), settings_(std::move(settings)), threads_(threads) {}

  /// A runner whose `watcher` sees every value of every run.
  REQUANT_LAZY static runner observed(graph model, const plan_options& options, const registry& operators,
                                      observer& watcher) {
    planning_settings settings = settings_for(options, operators);
    settings.keeps_values = true;
    settings.body_watcher = &watcher;
    return {std::move(model), std::move(settings), options.threads};
  }

  const graph& model() const noexcept { return *model_; }

  REQUANT_LAZY std::vector<tensor> run(std::span<const tensor> inputs) { return run(inputs, settings_.body_watcher); }

  REQUANT_LAZY std::vector<tensor> run(std::span<const tensor> inputs, observer* watcher) {
    return prepare(inputs).run(inputs, threads_, watcher);
  }

  /// The interpreter for these inputs, planned now if need be.
  REQUANT_LAZY interpreter& prepare(std::span<const tensor> inputs) {
    const auto fits = [&](const interpreter& candidate) {
      return std::ranges::equal(candidate.code().input_operands, inputs, {}, &operand::extents, &tensor::extents);
    };
    if (const auto found = std::ranges::find_if(recent_, fits); found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
    } else {
      add_interpreter(inputs);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const dtype wanted = recent_.front().code().input_operands[i].type;
      require(inputs[i].type() == wanted, "input '", model_->values[model_->inputs[i]].name, "' takes ", wanted,
              ", not ", inputs[i].type());
    }
    return recent_.front();
  }

  REQUANT_LAZY void reset() {
    if (!recent_.empty() && recent_.front().code().state_bytes > 0) recent_.clear();
  }

 private:
  static constexpr std::size_t most_kept = 8;

  REQUANT_LAZY void add_interpreter(std::span<const tensor> inputs) {
    require(recent_.empty() || recent_.front().code().state_bytes == 0,
            "a streaming model takes frames of one shape until it is reset");
    std::vector<shape> shapes;
    for (const tensor& input : inputs) {
      shapes.push_back(input.extents());
    }
    if (recent_.size() == most_kept) recent_.pop_back();
    recent_.emplace_front(plan_graph(model_, shapes, settings_));
  }

  std::shared_ptr<const graph> model_;
  planning_settings settings_;
  executor* threads_;
  std::list<interpreter> recent_;  ///< the latest first
};

}  // namespace requant::detail
