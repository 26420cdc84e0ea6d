#pragma once

#include <cstddef>

#include <requant/core/function_ref.hpp>

namespace requant {

/// Threads that a plan may borrow. Use `thread_pool`, or implement this over the host program's own threads.
class executor {
 public:
  /// Does piece `task` of a job. `worker` is below `threads()`, and no two calls that overlap in time share it.
  using task_function = function_ref<void(std::size_t task, std::size_t worker)>;

  virtual ~executor() = default;

  virtual std::size_t threads() const noexcept = 0;

  /// Calls `work`, which never throws, once for each task in [0, tasks), and returns when all calls have.
  virtual void parallel_for(std::size_t tasks, task_function work) = 0;
};

}  // namespace requant
