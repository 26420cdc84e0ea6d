#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <latch>
#include <thread>
#include <vector>

#include <requant/runtime/thread_pool.hpp>

namespace requant::runtime_tests {
namespace {

/// Whether every task of many jobs ran once, and no two overlapping tasks shared a worker.
bool runs_jobs_correctly(thread_pool& pool, std::vector<std::atomic<int>>& busy) {
  std::atomic<bool> is_correct = true;
  for (std::size_t job = 0; job < 300; ++job) {
    std::vector<int> runs(job % 23);
    pool.parallel_for(runs.size(), [&](std::size_t task, std::size_t worker) {
      if (busy.at(worker)++ != 0) is_correct = false;
      ++runs[task];
      --busy[worker];
    });
    if (!std::ranges::all_of(runs, [](int count) { return count == 1; })) is_correct = false;
  }
  return is_correct;
}

TEST_CASE("a thread pool runs each task once, also for two callers at a time") {
  for (const std::size_t threads : {1, 2, 5}) {
    thread_pool pool(threads);
    CHECK(pool.threads() == threads);
    std::vector<std::atomic<int>> busy(threads);
    bool other_is_correct = false;
    std::thread other([&] { other_is_correct = runs_jobs_correctly(pool, busy); });
    CHECK(runs_jobs_correctly(pool, busy));
    other.join();
    CHECK(other_is_correct);
  }
}

TEST_CASE("sleeping workers wake for a job, and the caller is worker 0") {
  thread_pool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::latch all_present(3);
  std::vector<std::thread::id> identities(3);
  pool.parallel_for(3, [&](std::size_t, std::size_t worker) {
    identities[worker] = std::this_thread::get_id();
    all_present.arrive_and_wait();
  });
  CHECK(identities[0] == std::this_thread::get_id());
  CHECK(identities[1] != identities[2]);
}

}  // namespace
}  // namespace requant::runtime_tests
