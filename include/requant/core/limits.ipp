// The default limits, and the allowance of each thread's caller.
#pragma once

#include <algorithm>
#include <limits>

#include <requant/core/limits.hpp>

namespace requant {
namespace detail {

inline std::atomic<std::size_t> default_memory_bytes = static_cast<std::size_t>(resource_limits{}.memory_bytes);
inline std::atomic<std::size_t> default_loop_trips = static_cast<std::size_t>(resource_limits{}.loop_trips);

/// Low enough that sums of sizes do not wrap.
constexpr std::size_t capped_limit(std::uint64_t limit) noexcept {
  return static_cast<std::size_t>(std::min<std::uint64_t>(limit, std::numeric_limits<std::size_t>::max() / 3));
}

REQUANT_API const shared_allowance*& active_allowance() noexcept {
  thread_local const shared_allowance* active = nullptr;
  return active;
}

REQUANT_API const shared_allowance& charged_allowance() {
  static allowance common;
  static const shared_allowance unowned(shared_allowance(), &common);
  return active_allowance() != nullptr ? *active_allowance() : unowned;
}

REQUANT_API shared_allowance allowance_for(const std::optional<resource_limits>& limits) {
  if (!limits && active_allowance() != nullptr) return *active_allowance();
  auto made = std::make_shared<allowance>();
  if (limits) made->own_limits = {capped_limit(limits->memory_bytes), capped_limit(limits->loop_trips)};
  return made;
}

REQUANT_API void require_memory(std::uint64_t count, std::size_t width, std::string_view what) {
  const std::uint64_t limit = current_limits().memory_bytes;
  require(count <= limit / std::max<std::size_t>(width, 1), what, " would take more than the memory limit of ", limit,
          " bytes");
}

}  // namespace detail

REQUANT_API resource_limits current_limits() noexcept {
  const detail::shared_allowance* active = detail::active_allowance();
  const resource_limits usual{detail::default_memory_bytes, detail::default_loop_trips};
  return active == nullptr ? usual : (*active)->own_limits.value_or(usual);
}

REQUANT_API void set_limits(const resource_limits& limits) noexcept {
  detail::default_memory_bytes = detail::capped_limit(limits.memory_bytes);
  detail::default_loop_trips = detail::capped_limit(limits.loop_trips);
}

}  // namespace requant
