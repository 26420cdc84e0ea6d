// What --threads, --isa, --memory-limit and --carry mean to the library.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <system_error>
#include <vector>

#include <requant/core/limits.hpp>
#include <requant/core/named_choices.hpp>
#include <requant/evaluate/feedback.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "commands.hpp"
#include "words.hpp"

namespace cli {

/// Owns the threads that its options lend to a plan.
class machine {
 public:
  explicit machine(const machine_arguments& given) {
    options_.instruction_set = given.isa == "best" ? requant::available_isas().front() : requant::isa_called(given.isa);
    try {
      if (given.threads > 1) options_.threads = &pool_.emplace(given.threads);
    } catch (const std::system_error& failure) {
      fail("cannot start ", given.threads, " threads: ", failure.what());
    }
  }

  const requant::plan_options& options() const noexcept { return options_; }

 private:
  std::optional<requant::thread_pool> pool_;
  requant::plan_options options_;
};

inline requant::resource_limits limits_of(const machine_arguments& given) {
  requant::resource_limits limits = requant::current_limits();
  if (given.memory_gib) limits.memory_bytes = static_cast<std::uint64_t>(*given.memory_gib) << 30;
  return limits;
}

inline std::vector<requant::carry> carried(const data_arguments& given) {
  std::vector<requant::carry> links(given.carried.size());
  std::ranges::transform(given.carried, links.begin(),
                         [](const assignment& names) { return requant::carry{names.first, names.second}; });
  return links;
}

}  // namespace cli
