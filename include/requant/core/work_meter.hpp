// Counting the work that nested loops and constant folding do, which no size in a file bounds.
#pragma once

#include <cstddef>

#include <requant/core/limits.hpp>

namespace requant::detail {

/// All the meters that are alive on a thread share one count, which the outermost starts from zero.
class work_meter {
 public:
  work_meter() noexcept {
    if (count_.meters++ == 0) count_ = {.meters = 1};
  }
  work_meter(const work_meter&) = delete;
  work_meter& operator=(const work_meter&) = delete;
  ~work_meter() { --count_.meters; }

  void count_trip() { require(++count_.trips <= limit_, "loops are past the limit of ", limit_, " trips"); }

  /// Whether a node of about so many operations may still be computed while planning. Shape arithmetic always may.
  REQUANT_LAZY bool may_fold(double operations) noexcept {
    constexpr double trifle = 0x1p12;
    constexpr double most_operations = 0x1p34;
    if (operations <= trifle) return true;
    if (count_.folded_operations + operations > most_operations) return false;
    count_.folded_operations += operations;
    return true;
  }

 private:
  struct counters {
    std::size_t meters;
    std::size_t trips{};
    double folded_operations{};
  };

  REQUANT_LAZY static counters& of_this_thread() noexcept {
    thread_local counters count{};
    return count;
  }

  counters& count_ = of_this_thread();
  std::uint64_t limit_ = current_limits().loop_trips;
};

}  // namespace requant::detail
