// The memory and the state of one user of a plan.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <requant/runtime/interpreter.hpp>
#include <requant/runtime/nan_inputs.hpp>
#include <requant/runtime/plan.hpp>

namespace requant {

/// Write the inputs in place, call `run`, read the outputs in place. A run of a static plan allocates nothing.
class context {
 public:
  /// `threads` may have as many threads as the plan's options had, or fewer. `arena`, if given, is the caller's own
  /// memory: `arena_bytes()` of it, aligned to `plan::arena_alignment`. The context then allocates nothing.
  explicit context(const plan& planned, executor* threads = nullptr, std::span<std::byte> arena = {})
      : interpreter_(planned.code_, checked(arena, planned)),
        threads_(threads),
        refuses_nan_(detail::loses_nan(*planned.code_->model)) {
    detail::require(threads == nullptr || threads->threads() <= planned.code_->settings.threads,
                    "the plan was made for ", planned.code_->settings.threads, " threads at most");
  }

  /// Where to write an input, as its own element type or as bytes. A run leaves it as it is.
  template <class T = std::byte>
  std::span<T> input(std::size_t index) {
    detail::require(index < interpreter_.code().input_operands.size(), "the model has no input ", index);
    check_type<T>(interpreter_.code().input_operands[index]);
    return detail::as_elements<T>(interpreter_.input(index));
  }

  /// A quantized model refuses NaN.
  void run() {
    const detail::program& code = interpreter_.code();
    for (std::size_t i = 0; refuses_nan_ && i < code.input_operands.size(); ++i) {
      detail::refuse_nan(*code.model, i, interpreter_.input(i));
    }
    interpreter_.run(threads_, nullptr);
  }

  /// Runs on the caller's own buffers, which have exactly the operands' sizes. They are copied in and out.
  void run(std::span<const std::span<const std::byte>> inputs, std::span<const std::span<std::byte>> outputs) {
    check_sizes(inputs, interpreter_.code().input_operands, "input");
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      std::ranges::copy(inputs[i], interpreter_.input(i).begin());
    }
    run();
    check_sizes(outputs, interpreter_.last().code().output_operands, "output");
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      std::ranges::copy(interpreter_.output(i), outputs[i].begin());
    }
  }

  /// An output of the last run, until the next.
  template <class T = std::byte>
  std::span<const T> output(std::size_t index) const {
    check_type<T>(result(index));
    const std::span<const std::byte> bytes = interpreter_.output(index);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  const shape& output_shape(std::size_t index) const { return result(index).extents; }

  /// Forgets what streaming operators remember.
  void reset() { std::ranges::fill(interpreter_.state(), std::byte{0}); }

  /// All that streaming operators remember, until the next run. A copy of it can be given to `restore`.
  std::span<const std::byte> state() noexcept { return interpreter_.state(); }

  /// Takes up the stream of any context of the same model and input shapes, on a machine of the same byte order.
  void restore(std::span<const std::byte> saved) {
    detail::require(saved.size() == interpreter_.state().size(), "the model's state has ", interpreter_.state().size(),
                    " bytes, not ", saved.size());
    std::ranges::copy(saved, interpreter_.state().begin());
  }

 private:
  static std::span<std::byte> checked(std::span<std::byte> arena, const plan& planned) {
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(arena.data()) % plan::arena_alignment == 0;
    detail::require(arena.empty() || (is_aligned && arena.size() >= planned.arena_bytes()), "the arena needs ",
                    planned.arena_bytes(), " bytes, aligned to ", plan::arena_alignment);
    return arena;
  }

  template <class Buffer>
  static void check_sizes(std::span<const Buffer> given, std::span<const operand> wanted, std::string_view role) {
    detail::require(given.size() == wanted.size(), "the model has ", wanted.size(), " ", role, "s, not ", given.size());
    for (std::size_t i = 0; i < given.size(); ++i) {
      detail::require(given[i].size() == wanted[i].bytes(), role, " ", i, " has ", wanted[i].bytes(), " bytes, not ",
                      given[i].size());
    }
  }

  const operand& result(std::size_t index) const {
    detail::require(!interpreter_.last().code().deferred, "the outputs depend on data: run first");
    detail::require(index < interpreter_.last().code().output_operands.size(), "the model has no output ", index);
    return interpreter_.result(index);
  }

  template <class T>
  static void check_type(const operand& subject) {
    if constexpr (!std::is_same_v<T, std::byte>) {
      detail::require(subject.type == dtype_of<T>, "the elements are ", subject.type, ", not ", dtype_of<T>);
    }
  }

  detail::interpreter interpreter_;
  executor* threads_;
  bool refuses_nan_;
};

}  // namespace requant
