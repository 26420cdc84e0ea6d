// What a model or a data file may ask of the library. docs/limits.md states the figures.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include <requant/core/error.hpp>

namespace requant {

/// The limits that a program may change. Each caller has its own: see `scoped_limits`.
struct resource_limits {
  /// Of all the tensors, arenas and packed weights that the caller holds at one time.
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

/// The limits of one caller, and the memory that it holds.
struct allowance {
  std::optional<resource_limits> own_limits;  ///< none: the default ones, whatever they are at the time
  std::atomic<std::size_t> held_bytes = 0;
};

using shared_allowance = std::shared_ptr<allowance>;

/// That of the caller for whom this thread works. Null outside any.
REQUANT_API const shared_allowance*& active_allowance() noexcept;

/// The active allowance, or else the one that all tensors without a caller share.
REQUANT_API const shared_allowance& charged_allowance();

/// A new allowance if there are `limits`, or if none is active. Otherwise the active one.
REQUANT_API shared_allowance allowance_for(const std::optional<resource_limits>& limits = {});

/// Makes an allowance, which must outlive it, the active one.
class allowance_use {
 public:
  REQUANT_LAZY explicit allowance_use(const shared_allowance& used) noexcept
      : outer_(std::exchange(active_allowance(), &used)) {}
  allowance_use(const allowance_use&) = delete;
  allowance_use& operator=(const allowance_use&) = delete;
  ~allowance_use() { active_allowance() = outer_; }

 private:
  const shared_allowance* outer_;
};

/// Refuses `count` objects of `width` bytes that would be past the limit even if nothing else were held.
REQUANT_API void require_memory(std::uint64_t count, std::size_t width, std::string_view what);

REQUANT_LAZY void require_node_count(std::size_t count) {
  require(count <= max_nodes, "the model is past the limit of ", max_nodes, " nodes");
}

REQUANT_LAZY void require_nesting(std::size_t depth) {
  require(depth <= max_nesting, "subgraphs or functions nest deeper than the limit of ", max_nesting);
}

}  // namespace detail

/// Those of the innermost `scoped_limits` on this thread, or else the default ones.
REQUANT_API resource_limits current_limits() noexcept;

/// Sets the default limits, from now on and for every thread. What is already allocated stays.
REQUANT_API void set_limits(const resource_limits& limits) noexcept;

/// While it lives, all that this thread asks of the library counts towards these limits, and towards no others. A plan
/// or a session that is made meanwhile keeps them.
class scoped_limits {
 public:
  REQUANT_LAZY explicit scoped_limits(const resource_limits& limits) : own_(detail::allowance_for(limits)) {}

  /// Joins a scope around it or, if there is none, has the default limits to itself.
  REQUANT_LAZY scoped_limits() : own_(detail::allowance_for()) {}

 private:
  detail::shared_allowance own_;
  detail::allowance_use use_{own_};
};

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/core/limits.ipp>
#endif
