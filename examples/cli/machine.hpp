// What --threads, --isa and --carry mean to the library.
#pragma once

#include <algorithm>
#include <optional>
#include <system_error>
#include <vector>

#include <requant/evaluate/feedback.hpp>
#include <requant/runtime/plan.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "commands.hpp"

namespace cli {

/// Owns the threads that its options lend to a plan.
class machine {
 public:
  explicit machine(const machine_arguments& given) {
    const auto& names = requant::detail::isa_names;
    const auto* name = std::ranges::find(names, given.isa == "best" ? isa_names().front() : given.isa);
    options_.instruction_set = static_cast<requant::isa>(name - names.begin());
    try {
      if (given.threads > 1) options_.threads = &pool_.emplace(given.threads);
    } catch (const std::system_error& failure) {
      requant::detail::fail("cannot start ", given.threads, " threads: ", failure.what());
    }
  }

  const requant::plan_options& options() const noexcept { return options_; }

 private:
  std::optional<requant::thread_pool> pool_;
  requant::plan_options options_;
};

inline std::vector<requant::carry> carried(const data_arguments& given) {
  std::vector<requant::carry> links(given.carried.size());
  std::ranges::transform(given.carried, links.begin(),
                         [](const assignment& names) { return requant::carry{names.first, names.second}; });
  return links;
}

}  // namespace cli
