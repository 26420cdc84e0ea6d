// The interpreter's stages.
#pragma once

#include <algorithm>
#include <utility>

#include <requant/runtime/interpreter.hpp>
#include <requant/runtime/program.hpp>

namespace requant::detail {

REQUANT_API tensor copy_out(const operand& described, std::span<const std::byte> bytes) {
  tensor result(described.type, described.extents);
  std::ranges::copy(bytes, result.bytes().begin());
  return result;
}

REQUANT_API interpreter::interpreter(std::shared_ptr<const program> code, std::span<std::byte> arena)
    : code_(std::move(code)), arena_(arena) {
  if (arena.empty()) {
    const allowance_use use(code_->settings.allowed);
    own_arena_ = aligned_buffer(code_->memory_bytes());
    arena_ = own_arena_.bytes();
  }
  state_ = arena_.subspan(code_->tensor_bytes + code_->scratch_bytes, code_->state_bytes);
  std::ranges::fill(state_, std::byte{0});
}

REQUANT_API std::span<std::byte> interpreter::input(std::size_t index) noexcept { return code_->input(arena_, index); }

REQUANT_API void interpreter::bind(std::size_t index, std::byte* start) noexcept {
  code_->input_locations[index].bind(arena_.data(), start);
}

REQUANT_API const operand& interpreter::result(std::size_t index) const {
  return last().code_->output_operands.at(index);
}

REQUANT_API std::span<const std::byte> interpreter::output(std::size_t index) const noexcept {
  return last().code_->output(last().arena_, index);
}

REQUANT_API void interpreter::run(executor* threads, observer* watcher) {
  const allowance_use use(code_->settings.allowed);
  std::size_t stages = 0;
  for (interpreter* stage = this; stage != nullptr; stage = stage->run_stage(threads, watcher)) {
    require(stages++ <= max_stages, "shapes depend on data more than the limit of ", max_stages, " times in a row");
  }
}

REQUANT_API void interpreter::set_inputs(std::span<const tensor> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!input(i).empty()) std::ranges::copy(inputs[i].bytes(), input(i).begin());
  }
}

REQUANT_API std::vector<tensor> interpreter::run(std::span<const tensor> inputs, executor* threads, observer* watcher) {
  set_inputs(inputs);
  run(threads, watcher);
  const allowance_use use(code_->settings.allowed);
  std::vector<tensor> outputs;
  for (std::size_t i = 0; i < last().code_->output_operands.size(); ++i) {
    outputs.push_back(copy_out(result(i), output(i)));
  }
  return outputs;
}

REQUANT_API interpreter* interpreter::run_stage(executor* threads, observer* watcher) {
  code_->execute(arena_.data(), state_.data(), threads, watcher);
  if (!code_->deferred) return nullptr;
  if (!rest_ || needed_values_changed()) plan_rest();
  for (std::size_t i = 0; i < code_->output_operands.size(); ++i) {
    if (!rest_->input(i).empty()) std::ranges::copy(code_->output(arena_, i), rest_->input(i).begin());
  }
  return rest_.get();
}

REQUANT_API bool interpreter::needed_values_changed() const {
  for (std::size_t i = 0; i < code_->output_operands.size(); ++i) {
    if (!code_->deferred->needed[i]) continue;
    const tensor& planned_for = *rest_->code_->input_operands[i].constant;
    if (!std::ranges::equal(planned_for.bytes(), code_->output(arena_, i))) return true;
  }
  return false;
}

REQUANT_API void interpreter::plan_rest() {
  rest_.reset();
  std::vector<operand> inputs = code_->output_operands;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (code_->deferred->needed[i]) inputs[i].constant = share(copy_out(inputs[i], code_->output(arena_, i)));
  }
  auto rest = code_->settings.plan(code_->deferred->rest, std::move(inputs), code_->settings);
  require(rest->state_bytes == 0, "an operator with state cannot follow a shape that depends on data");
  rest_ = std::make_unique<interpreter>(std::move(rest));
}

}  // namespace requant::detail
