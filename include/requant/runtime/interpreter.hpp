// Running a program, and planning on the way whatever had to wait for data.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <requant/graph/aligned_buffer.hpp>
#include <requant/graph/plan_context.hpp>

namespace requant::detail {

struct program;

REQUANT_API tensor copy_out(const operand& described, std::span<const std::byte> bytes);

/// A program and the memory in which it runs. All that it allocates counts towards the program's allowance.
class interpreter {
 public:
  /// Uses `arena` if it is not empty, and else allocates one.
  REQUANT_API explicit interpreter(std::shared_ptr<const program> code, std::span<std::byte> arena = {});

  const program& code() const noexcept { return *code_; }
  std::span<std::byte> state() noexcept { return state_; }
  REQUANT_API std::span<std::byte> input(std::size_t index) noexcept;

  /// Says where one of the region's `bound_inputs` lies.
  REQUANT_API void bind(std::size_t index, std::byte* start) noexcept;

  /// The interpreter that holds the outputs of the last run.
  const interpreter& last() const noexcept { return rest_ ? rest_->last() : *this; }

  REQUANT_API const operand& result(std::size_t index) const;
  REQUANT_API std::span<const std::byte> output(std::size_t index) const noexcept;

  REQUANT_API void run(executor* threads, observer* watcher);
  REQUANT_API void set_inputs(std::span<const tensor> inputs);

  /// Copies the inputs in and the outputs out.
  REQUANT_API std::vector<tensor> run(std::span<const tensor> inputs, executor* threads, observer* watcher);

 private:
  /// Runs this program alone, and gives the interpreter of the nodes that waited for it, if any did.
  REQUANT_API interpreter* run_stage(executor* threads, observer* watcher);
  REQUANT_API bool needed_values_changed() const;
  REQUANT_API void plan_rest();

  std::shared_ptr<const program> code_;
  aligned_buffer own_arena_{0};
  std::span<std::byte> arena_;
  std::span<std::byte> state_;
  std::unique_ptr<interpreter> rest_;
};

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/interpreter.ipp>
#endif
