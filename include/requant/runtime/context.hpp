// The memory and the state of one user of a plan.
#pragma once

#include <cstddef>
#include <span>

#include <requant/runtime/interpreter.hpp>
#include <requant/runtime/plan.hpp>

namespace requant {

/// Write the inputs in place, call `run`, read the outputs in place. A run of a static plan allocates nothing.
class context {
 public:
  /// `threads` may have as many threads as the plan's options had, or fewer. `arena`, if given, is the caller's own
  /// memory: `arena_bytes()` of it, aligned to `plan::arena_alignment`. The context then allocates nothing.
  REQUANT_API explicit context(const plan& planned, executor* threads = nullptr, std::span<std::byte> arena = {});

  /// Where to write an input, as its own element type or as bytes. A run leaves it as it is.
  template <class T = std::byte>
  std::span<T> input(std::size_t index) {
    check_type<T>(input_operand(index));
    return detail::as_elements<T>(interpreter_.input(index));
  }

  /// A quantized model refuses NaN.
  REQUANT_API void run();

  /// Runs on the caller's own buffers, which have exactly the operands' sizes. They are copied in and out.
  REQUANT_API void run(std::span<const std::span<const std::byte>> inputs,
                       std::span<const std::span<std::byte>> outputs);

  /// An output of the last run, until the next.
  template <class T = std::byte>
  std::span<const T> output(std::size_t index) const {
    check_type<T>(result(index));
    const std::span<const std::byte> bytes = interpreter_.output(index);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  REQUANT_LAZY const shape& output_shape(std::size_t index) const { return result(index).extents; }

  /// Forgets what streaming operators remember.
  REQUANT_API void reset();

  /// All that streaming operators remember, until the next run. A copy of it can be given to `restore`.
  std::span<const std::byte> state() noexcept { return interpreter_.state(); }

  /// Takes up the stream of any context of the same model and input shapes, on a machine of the same byte order.
  REQUANT_API void restore(std::span<const std::byte> saved);

 private:
  REQUANT_API const operand& input_operand(std::size_t index) const;
  REQUANT_API const operand& result(std::size_t index) const;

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

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/context.ipp>
#endif
