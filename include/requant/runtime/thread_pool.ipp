// The pool's workers.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <requant/runtime/thread_pool.hpp>

#ifdef REQUANT_HAS_STD_THREADS

namespace requant {
namespace detail {

/// One worker's run of tasks. It takes them from the front; the others, once they are idle, from the back.
class alignas(64) task_range {
 public:
  void assign(std::uint64_t first, std::uint64_t end) noexcept { bounds_.store(first << 32 | end); }

  REQUANT_LAZY std::optional<std::size_t> take(bool from_front) noexcept {
    for (std::uint64_t seen = bounds_.load();;) {
      const std::uint64_t first = seen >> 32;
      const std::uint64_t end = seen & 0xFFFFFFFF;
      if (first == end) return std::nullopt;
      const std::uint64_t rest = from_front ? (first + 1) << 32 | end : first << 32 | (end - 1);
      if (bounds_.compare_exchange_weak(seen, rest)) return from_front ? first : end - 1;
    }
  }

 private:
  std::atomic<std::uint64_t> bounds_ = 0;
};

class worker_team {
 public:
  REQUANT_LAZY explicit worker_team(std::size_t count) : worker_team() {
    // The team is whole by now, so its destructor stops the workers if one of them cannot be started.
    ranges_ = std::vector<task_range>(std::max<std::size_t>(count, 1));
    for (std::size_t worker = 1; worker < count; ++worker) {
      workers_.emplace_back([this, worker] { serve(worker); });
    }
  }

  ~worker_team() {
    is_stopping_ = true;
    wake_sleepers();
    for (std::thread& worker : workers_) {
      worker.join();
    }
  }

  std::size_t threads() const noexcept { return ranges_.size(); }

  REQUANT_LAZY void parallel_for(std::size_t tasks, executor::task_function work) {
    REQUANT_ASSERT(tasks <= std::numeric_limits<std::uint32_t>::max());
    const std::scoped_lock turn(callers_);
    if (tasks <= 1 || workers_.empty()) {
      for (std::size_t task = 0; task < tasks; ++task) {
        work(task, 0);
      }
      return;
    }

    work_ = &work;
    unfinished_ = tasks;
    for (std::size_t worker = 0; worker < threads(); ++worker) {
      ranges_[worker].assign(tasks * worker / threads(), tasks * (worker + 1) / threads());
    }
    ++jobs_;
    if (sleepers_ > 0) wake_sleepers();
    take_tasks(0);
    while (!spin_until([&] { return unfinished_ == 0; })) {
      std::this_thread::yield();
    }
  }

 private:
  /// Longer than the single-threaded steps between two jobs of one run, and shorter than anyone would notice.
  static constexpr std::chrono::microseconds patience{500};

  /// A worker that has waited less than this keeps its core, since yielding it takes as long as a small task.
  static constexpr std::chrono::microseconds eagerness{30};

  worker_team() = default;

  REQUANT_LAZY void wake_sleepers() {
    const std::scoped_lock lock(sleep_);
    wake_.notify_all();
  }

  /// Polls for a microsecond or two.
  template <class Condition>
  static bool spin_until(const Condition& holds) noexcept {
    for (int attempt = 0; attempt < 4096; ++attempt) {
      if (holds()) return true;
    }
    return false;
  }

  REQUANT_LAZY void serve(std::size_t worker) {
    for (std::uint64_t seen = 0; !is_stopping_;) {
      const auto has_news = [&] { return jobs_ != seen || is_stopping_; };
      const auto start = std::chrono::steady_clock::now();
      while (!spin_until(has_news)) {
        const auto waited = std::chrono::steady_clock::now() - start;
        if (waited > eagerness) std::this_thread::yield();
        if (waited < patience) continue;
        std::unique_lock lock(sleep_);
        ++sleepers_;
        wake_.wait(lock, has_news);
        --sleepers_;
      }
      seen = jobs_;
      take_tasks(worker);
    }
  }

  /// `work_` is read only while holding a task, and the job cannot end before that task is counted.
  REQUANT_LAZY void take_tasks(std::size_t worker) noexcept {
    std::size_t done = 0;
    for (std::size_t distance = 0; distance < threads(); ++distance) {
      task_range& range = ranges_[(worker + distance) % threads()];
      for (; const auto task = range.take(distance == 0); ++done) {
        (*work_)(*task, worker);
      }
    }
    if (done > 0) unfinished_ -= done;
  }

  std::vector<task_range> ranges_;
  std::mutex callers_;
  std::mutex sleep_;
  std::condition_variable wake_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<std::size_t> sleepers_ = 0;
  alignas(64) std::atomic<std::uint64_t> jobs_ = 0;
  const executor::task_function* work_ = nullptr;
  alignas(64) std::atomic<std::size_t> unfinished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace detail

REQUANT_API thread_pool::thread_pool(std::size_t count) : team_(std::make_unique<detail::worker_team>(count)) {}
REQUANT_API_MEMBER thread_pool::~thread_pool() = default;
REQUANT_API_MEMBER std::size_t thread_pool::threads() const noexcept { return team_->threads(); }
REQUANT_API_MEMBER void thread_pool::parallel_for(std::size_t tasks, task_function work) {
  team_->parallel_for(tasks, work);
}

}  // namespace requant

#endif
