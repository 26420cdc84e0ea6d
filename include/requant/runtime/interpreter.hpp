// Running a program, and planning on the way whatever had to wait for data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/counted_buffer.hpp>
#include <requant/graph/aligned_buffer.hpp>
#include <requant/runtime/program.hpp>

namespace requant::detail {

inline tensor copy_out(const operand& described, std::span<const std::byte> bytes) {
  tensor result(described.type, described.extents);
  std::ranges::copy(bytes, result.bytes().begin());
  return result;
}

/// A program and the memory in which it runs.
class interpreter {
 public:
  /// Uses `arena` if it is not empty, and else allocates one.
  explicit interpreter(std::shared_ptr<const program> code, std::span<std::byte> arena = {})
      : code_(std::move(code)),
        own_arena_(arena.empty() ? code_->memory_bytes() : 0),
        arena_(arena.empty() ? own_arena_.bytes() : arena),
        state_(arena_.subspan(code_->tensor_bytes + code_->scratch_bytes, code_->state_bytes)) {
    std::ranges::fill(state_, std::byte{0});
  }

  const program& code() const noexcept { return *code_; }
  std::span<std::byte> state() noexcept { return state_; }
  std::span<std::byte> input(std::size_t index) noexcept { return code_->input(arena_, index); }

  /// The interpreter that holds the outputs of the last run.
  const interpreter& last() const noexcept { return rest_ ? rest_->last() : *this; }

  const operand& result(std::size_t index) const { return last().code_->output_operands.at(index); }
  std::span<const std::byte> output(std::size_t index) const noexcept {
    return last().code_->output(last().arena_, index);
  }

  void run(executor* threads, observer* watcher) {
    std::size_t stages = 0;
    for (interpreter* stage = this; stage != nullptr; stage = stage->run_stage(threads, watcher)) {
      require(stages++ <= max_stages, "shapes depend on data more than the limit of ", max_stages, " times in a row");
    }
  }

  void set_inputs(std::span<const tensor> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!input(i).empty()) std::ranges::copy(inputs[i].bytes(), input(i).begin());
    }
  }

  /// Copies the inputs in and the outputs out.
  std::vector<tensor> run(std::span<const tensor> inputs, executor* threads, observer* watcher) {
    set_inputs(inputs);
    run(threads, watcher);
    std::vector<tensor> outputs;
    for (std::size_t i = 0; i < last().code_->output_operands.size(); ++i) {
      outputs.push_back(copy_out(result(i), output(i)));
    }
    return outputs;
  }

 private:
  /// Runs this program alone, and gives the interpreter of the nodes that waited for it, if any did.
  interpreter* run_stage(executor* threads, observer* watcher) {
    code_->execute(arena_.data(), state_.data(), threads, watcher);
    if (!code_->deferred) return nullptr;
    if (!rest_ || needed_values_changed()) plan_rest();
    for (std::size_t i = 0; i < code_->output_operands.size(); ++i) {
      if (!rest_->input(i).empty()) std::ranges::copy(code_->output(arena_, i), rest_->input(i).begin());
    }
    return rest_.get();
  }

  bool needed_values_changed() const {
    for (std::size_t i = 0; i < code_->output_operands.size(); ++i) {
      if (!code_->deferred->needed[i]) continue;
      const tensor& planned_for = *rest_->code_->input_operands[i].constant;
      if (!std::ranges::equal(planned_for.bytes(), code_->output(arena_, i))) return true;
    }
    return false;
  }

  void plan_rest() {
    rest_.reset();
    std::vector<operand> inputs = code_->output_operands;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (code_->deferred->needed[i]) inputs[i].constant = share(copy_out(inputs[i], code_->output(arena_, i)));
    }
    auto rest = code_->settings.plan(code_->deferred->rest, std::move(inputs), code_->settings);
    require(rest->state_bytes == 0, "an operator with state cannot follow a shape that depends on data");
    rest_ = std::make_unique<interpreter>(std::move(rest));
  }

  std::shared_ptr<const program> code_;
  aligned_buffer own_arena_;
  std::span<std::byte> arena_;
  std::span<std::byte> state_;
  std::unique_ptr<interpreter> rest_;
};

}  // namespace requant::detail
