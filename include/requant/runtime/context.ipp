// A context's checks of what its caller hands it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include <requant/runtime/context.hpp>
#include <requant/runtime/nan_inputs.hpp>
#include <requant/runtime/program.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY std::span<std::byte> checked_arena(std::span<std::byte> arena, const plan& planned) {
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(arena.data()) % plan::arena_alignment == 0;
  require(arena.empty() || (is_aligned && arena.size() >= planned.arena_bytes()), "the arena needs ",
          planned.arena_bytes(), " bytes, aligned to ", plan::arena_alignment);
  return arena;
}

template <class Buffer>
void check_sizes(std::span<const Buffer> given, std::span<const operand> wanted, std::string_view role) {
  require(given.size() == wanted.size(), "the model has ", wanted.size(), " ", role, "s, not ", given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    require(given[i].size() == wanted[i].bytes(), role, " ", i, " has ", wanted[i].bytes(), " bytes, not ",
            given[i].size());
  }
}

}  // namespace detail

REQUANT_API context::context(const plan& planned, executor* threads, std::span<std::byte> arena)
    : interpreter_(planned.code_, detail::checked_arena(arena, planned)),
      threads_(threads),
      refuses_nan_(detail::loses_nan(*planned.code_->model)) {
  detail::require(threads == nullptr || threads->threads() <= planned.code_->settings.threads, "the plan was made for ",
                  planned.code_->settings.threads, " threads at most");
}

REQUANT_API void context::run() {
  const detail::program& code = interpreter_.code();
  for (std::size_t i = 0; refuses_nan_ && i < code.input_operands.size(); ++i) {
    detail::refuse_nan(*code.model, i, interpreter_.input(i), code.settings.instruction_set);
  }
  interpreter_.run(threads_, nullptr);
}

REQUANT_API void context::run(std::span<const std::span<const std::byte>> inputs,
                              std::span<const std::span<std::byte>> outputs) {
  detail::check_sizes(inputs, interpreter_.code().input_operands, "input");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::ranges::copy(inputs[i], interpreter_.input(i).begin());
  }
  run();
  detail::check_sizes(outputs, interpreter_.last().code().output_operands, "output");
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::ranges::copy(interpreter_.output(i), outputs[i].begin());
  }
}

REQUANT_API void context::reset() { std::ranges::fill(interpreter_.state(), std::byte{0}); }

REQUANT_API void context::restore(std::span<const std::byte> saved) {
  detail::require(saved.size() == interpreter_.state().size(), "the model's state has ", interpreter_.state().size(),
                  " bytes, not ", saved.size());
  std::ranges::copy(saved, interpreter_.state().begin());
}

REQUANT_API const operand& context::result(std::size_t index) const {
  detail::require(!interpreter_.last().code().deferred, "the outputs depend on data: run first");
  detail::require(index < interpreter_.last().code().output_operands.size(), "the model has no output ", index);
  return interpreter_.result(index);
}

REQUANT_API const operand& context::input_operand(std::size_t index) const {
  detail::require(index < interpreter_.code().input_operands.size(), "the model has no input ", index);
  return interpreter_.code().input_operands[index];
}

}  // namespace requant
