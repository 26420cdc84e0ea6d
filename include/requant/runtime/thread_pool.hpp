// The default executor. It does not exist where the standard library has no threads, as on bare metal.
#pragma once

#include <cstddef>
#include <memory>

#include <requant/core/config.hpp>
#include <requant/core/executor.hpp>
#include <requant/core/threads.hpp>

#ifdef REQUANT_HAS_STD_THREADS

namespace requant {
namespace detail {

class worker_team;

}  // namespace detail

/// Threads for jobs that last microseconds. The caller is worker 0; the others spin briefly after a job, then sleep.
///
/// Each worker starts on the same share of every job, so what one layer wrote is in its cache for the next. A job never
/// waits for a worker that has taken no task. Jobs from several threads take turns; a task must not start one.
class thread_pool final : public executor {
 public:
  /// `count` includes the caller.
  REQUANT_API explicit thread_pool(std::size_t count);
  ~thread_pool() override;

  std::size_t threads() const noexcept override;
  void parallel_for(std::size_t tasks, task_function work) override;

 private:
  std::unique_ptr<detail::worker_team> team_;
};

}  // namespace requant

#endif

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/runtime/thread_pool.ipp>
#endif
