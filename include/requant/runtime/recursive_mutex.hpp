// A mutex that one thread may lock again, whatever the standard library offers.
#pragma once

#include <atomic>
#include <mutex>

#include <requant/core/threads.hpp>

namespace requant::detail {

#if defined(REQUANT_HAS_STD_THREADS)

using recursive_mutex = std::recursive_mutex;

#elif defined(__STDCPP_THREADS__)

/// The program may still start threads through the operating system. One that waits spins.
class recursive_mutex {
 public:
  void lock() noexcept {
    thread_local char self = 0;
    const char* holder = nullptr;
    while (!holder_.compare_exchange_weak(holder, &self) && holder != &self) {
      holder = nullptr;
    }
    ++depth_;
  }

  void unlock() noexcept {
    if (--depth_ == 0) holder_ = nullptr;
  }

 private:
  std::atomic<const char*> holder_ = nullptr;
  int depth_ = 0;
};

#else

struct recursive_mutex {
  void lock() noexcept {}
  void unlock() noexcept {}
};

#endif

}  // namespace requant::detail
