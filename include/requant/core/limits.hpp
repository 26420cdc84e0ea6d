// What a model or a data file may ask of the library. docs/limits.md states the figures.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include <requant/core/error.hpp>

namespace requant {

/// The limits that a program may change. They hold for the whole process.
struct resource_limits {
  /// Of all the tensors, arenas and packed weights that exist at one time.
  std::uint64_t memory_bytes = std::uint64_t{1} << (sizeof(std::size_t) < 8 ? 30 : 33);

  /// Of a Loop together with those inside it, and of all the loops that are computed while one graph is planned.
  std::uint64_t loop_trips = std::uint64_t{1} << 20;
};

namespace detail {

inline constexpr std::size_t max_rank = 16;

/// Few enough that their bytes, eight to an element, can be counted in a `size_t`.
inline constexpr std::int64_t max_elements = std::int64_t{1} << (sizeof(std::size_t) < 8 ? 28 : 32);

/// With each function or subgraph counted as often as it is used, which a small file can make exponentially often.
inline constexpr std::size_t max_nodes = std::size_t{1} << 20;

/// Of bodies, subgraphs and function calls.
inline constexpr std::size_t max_nesting = 32;

/// How many times a run may stop to plan the nodes whose shapes depend on data.
inline constexpr std::size_t max_stages = 1024;

inline std::atomic<std::size_t> memory_limit = static_cast<std::size_t>(resource_limits{}.memory_bytes);
inline std::atomic<std::size_t> trip_limit = static_cast<std::size_t>(resource_limits{}.loop_trips);

/// Refuses `count` objects of `width` bytes that would be past the limit even if nothing else were held.
inline void require_memory(std::uint64_t count, std::size_t width, std::string_view what) {
  const std::size_t limit = memory_limit;
  if (count <= limit / std::max<std::size_t>(width, 1)) return;
  fail(what, " would take more than the memory limit of ", limit, " bytes");
}

inline void require_node_count(std::size_t count) {
  require(count <= max_nodes, "the model is past the limit of ", max_nodes, " nodes");
}

inline void require_nesting(std::size_t depth) {
  require(depth <= max_nesting, "subgraphs or functions nest deeper than the limit of ", max_nesting);
}

}  // namespace detail

inline resource_limits current_limits() noexcept { return {detail::memory_limit, detail::trip_limit}; }

/// Applies from now on, to every thread. What is already allocated stays.
inline void set_limits(const resource_limits& limits) noexcept {
  constexpr std::uint64_t highest = std::numeric_limits<std::size_t>::max() / 3;  // so that sums of sizes do not wrap
  detail::memory_limit = static_cast<std::size_t>(std::min(limits.memory_bytes, highest));
  detail::trip_limit = static_cast<std::size_t>(std::min(limits.loop_trips, highest));
}

}  // namespace requant
