// What an operator sees while a plan runs: its operands' memory, its scratch, and the threads.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include <requant/core/executor.hpp>
#include <requant/graph/shared_function.hpp>

namespace requant {

/// Working memory for `count` objects, reserved by `plan_context`. It holds anything when a step starts.
template <class T>
struct scratch {
  std::size_t offset = 0;
  std::size_t count = 0;
  std::size_t worker_stride = 0;
};

/// Memory that a context keeps from one run to the next. It is all zeros at first and after a reset.
template <class T>
struct state {
  std::size_t offset = 0;
  std::size_t count = 0;
};

namespace detail {

/// Every buffer in an arena starts on a cache line.
inline constexpr std::size_t arena_alignment = 64;

/// Where an operand's bytes lie: at a fixed address, or else at an offset into the arena. If it is bound, the arena
/// holds their address there.
struct location {
  std::byte* fixed = nullptr;
  std::size_t offset = 0;
  std::size_t bytes = 0;
  bool is_bound = false;

  std::span<std::byte> in(std::byte* arena) const noexcept {
    std::byte* start = fixed ? fixed : arena + offset;
    if (is_bound) std::memcpy(static_cast<void*>(&start), arena + offset, sizeof(start));
    return {start, bytes};
  }

  void bind(std::byte* arena, std::byte* start) const noexcept {
    std::memcpy(arena + offset, static_cast<void*>(&start), sizeof(start));
  }
};

class observer;

/// What one run of a plan works with.
struct run_environment {
  std::byte* arena = nullptr;
  std::byte* scratch = nullptr;
  std::byte* state = nullptr;
  executor* threads = nullptr;
  observer* watcher = nullptr;
};

using block_function = function_ref<void(std::size_t first, std::size_t count)>;

template <class T>
std::span<T> as_elements(std::span<std::byte> bytes) noexcept {
  return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
}

}  // namespace detail

class frame {
 public:
  REQUANT_LAZY frame(const detail::run_environment& environment, std::span<const detail::location> inputs,
                     std::span<const detail::location> outputs,
                     const detail::block_function* epilogue = nullptr) noexcept
      : environment_(environment), inputs_(inputs), outputs_(outputs), epilogue_(epilogue) {}

  /// The elements of an input; none if it is left out.
  template <class T = std::byte>
  std::span<const T> input(std::size_t index) const noexcept {
    return index < inputs_.size() ? detail::as_elements<T>(inputs_[index].in(environment_.arena)) : std::span<T>{};
  }

  template <class T = std::byte>
  std::span<T> output(std::size_t index) const noexcept {
    return index < outputs_.size() ? detail::as_elements<T>(outputs_[index].in(environment_.arena)) : std::span<T>{};
  }

  template <class T>
  std::span<T> get(const scratch<T>& area, std::size_t worker = 0) const noexcept {
    return {reinterpret_cast<T*>(environment_.scratch + area.offset + worker * area.worker_stride), area.count};
  }

  template <class T>
  std::span<T> get(const state<T>& area) const noexcept {
    return {reinterpret_cast<T*>(environment_.state + area.offset), area.count};
  }

  /// Calls `work(task, worker)` for each task, on the plan's threads if it has any.
  REQUANT_LAZY void parallel_for(std::size_t tasks, executor::task_function work) const {
    if (environment_.threads != nullptr && tasks > 1) {
      environment_.threads->parallel_for(tasks, work);
      return;
    }
    for (std::size_t task = 0; task < tasks; ++task) {
      work(task, 0);
    }
  }

  /// Tells the operators fused into this one that `count` elements of output 0, from `first`, are written. A step that
  /// called `accept_epilogue` reports each element once, from any thread, and does not touch it again.
  REQUANT_LAZY void finish_block(std::size_t first, std::size_t count) const {
    if (epilogue_ != nullptr) (*epilogue_)(first, count);
  }

  bool has_epilogue() const noexcept { return epilogue_ != nullptr; }

  const detail::run_environment& environment() const noexcept { return environment_; }

 private:
  const detail::run_environment& environment_;
  std::span<const detail::location> inputs_;
  std::span<const detail::location> outputs_;
  const detail::block_function* epilogue_;
};

/// A node, ready to run. It owns all that it needs, allocates nothing and may run on many contexts at once. It may
/// throw `error` for data that only a run can check, such as an index out of range, but not from a parallel task.
using step = shared_function<void(const frame&)>;

/// Computes `count` elements of output 0, from `first`. The output may share its memory with an input of its shape.
using block_step = shared_function<void(const frame&, std::size_t first, std::size_t count)>;

}  // namespace requant
