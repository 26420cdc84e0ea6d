// The library's own threads, and those that a program lends it.
#include "threads.hpp"

#include <cstddef>

#include <requant/core/error.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "errors.hpp"

namespace c_interface {
namespace {

std::size_t checked_count(std::size_t count) {
  if (count >= 1 && count <= cli::most_threads) return count;
  throw cli::usage_error(requant::messages::text("there may be 1 to ", cli::most_threads, " threads, not ", count));
}

class borrowed_threads final : public requant::executor {
 public:
  borrowed_threads(std::size_t count, requant_parallel_for share, void* user)
      : count_(count), share_(share), user_(user) {}

  std::size_t threads() const noexcept override { return count_; }

  void parallel_for(std::size_t tasks, task_function work) override {
    const requant_task call = [](void* job, std::size_t task, std::size_t worker) {
      (*static_cast<task_function*>(job))(task, worker);
    };
    share_(user_, tasks, call, &work);
  }

 private:
  std::size_t count_;
  requant_parallel_for share_;
  void* user_;
};

}  // namespace
}  // namespace c_interface

requant_error* requant_threads_create(size_t count, requant_threads** threads) {
  using namespace c_interface;
  return created(threads, "threads", [&] {
    return std::make_unique<requant_threads>(std::make_shared<requant::thread_pool>(checked_count(count)));
  });
}

requant_error* requant_threads_borrow(size_t count, requant_parallel_for parallel_for, void* user,
                                      requant_threads** threads) {
  using namespace c_interface;
  return created(threads, "threads", [&] {
    return std::make_unique<requant_threads>(
        std::make_shared<borrowed_threads>(checked_count(count), required(parallel_for, "parallel_for"), user));
  });
}

void requant_threads_free(requant_threads* threads) { delete threads; }
