// Laying buffers out in one arena, so that those which are never live together share memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <iterator>
#include <limits>
#include <utility>
#include <vector>

#include <requant/core/fixed_point.hpp>
#include <requant/core/limits.hpp>
#include <requant/core/stable_sort.hpp>
#include <requant/graph/frame.hpp>
#include <requant/runtime/free_list.hpp>

namespace requant::detail {

class arena_layout {
 public:
  using buffer_id = std::size_t;

  REQUANT_LAZY buffer_id add(std::size_t bytes) {
    buffers_.push_back({.bytes = round_up(bytes, arena_alignment), .parent = buffers_.size()});
    return buffers_.size() - 1;
  }

  bool is_nested(buffer_id id) const { return buffers_[id].parent != id; }

  /// Makes `inner` a part of `outer`, `offset` bytes in.
  REQUANT_LAZY void nest(buffer_id inner, buffer_id outer, std::size_t offset) {
    buffers_[inner].parent = outer;
    buffers_[inner].offset = offset;
  }

  /// Notes that a buffer is read or written at `time`. All nesting comes before this.
  REQUANT_LAZY void touch(buffer_id id, std::size_t time) {
    buffer& used = buffers_[resolve(id).first];
    used.first = std::min(used.first, time);
    used.last = std::max(used.last, time);
    duration_ = std::max(duration_, time + 1);
  }

  /// Gives each buffer that was touched its offset.
  REQUANT_LAZY void place() {
    constexpr std::size_t longest_searched = std::size_t{1} << 20;
    std::vector<buffer_id> live;
    std::size_t all_lifetimes = 0;
    for (buffer_id id = 0; id < buffers_.size(); ++id) {
      if (buffers_[id].first > buffers_[id].last) continue;
      live.push_back(id);
      all_lifetimes = std::min(all_lifetimes + buffers_[id].last - buffers_[id].first + 1, longest_searched);
    }
    if (all_lifetimes < longest_searched) {
      place_tightly(live);
    } else {
      place_in_one_sweep(live);
    }
  }

  REQUANT_LAZY std::size_t offset(buffer_id id) {
    const auto [outermost, offset_within] = resolve(id);
    return buffers_[outermost].offset + offset_within;
  }

  std::size_t bytes() const noexcept { return bytes_; }
  std::size_t peak_live_bytes() const noexcept { return peak_live_bytes_; }

 private:
  struct buffer {
    std::size_t bytes = 0;
    buffer_id parent = 0;    ///< itself, unless it is nested
    std::size_t offset = 0;  ///< within its parent, or the arena
    std::size_t first = std::numeric_limits<std::size_t>::max();
    std::size_t last = 0;
  };

  using extent = std::pair<std::size_t, std::size_t>;  // [begin, end)

  /// Places the buffers one at a time, each at the lowest offset that is free for all of its life. No order is always
  /// best, so it tries several until one wastes nothing, and keeps the tightest. That takes time in proportion to
  /// the sum of their lifetimes, which is quadratic in the width of a graph.
  REQUANT_LAZY void place_tightly(const std::vector<buffer_id>& live) {
    using precedence = std::pair<std::size_t, std::size_t>;
    constexpr auto orders = std::to_array<precedence (*)(const buffer&)>({
        [](const buffer& used) { return precedence{used.bytes, 0}; },
        [](const buffer& used) { return precedence{used.bytes, used.last}; },
        [](const buffer& used) { return precedence{used.bytes, used.last - used.first}; },
        [](const buffer& used) { return precedence{used.last - used.first, used.bytes}; },
        [](const buffer& used) { return precedence{used.last, used.bytes}; },
    });
    std::vector<buffer> tightest;
    std::size_t fewest_bytes = std::numeric_limits<std::size_t>::max();
    for (const auto precedence_of : orders) {
      std::vector<buffer_id> order = live;
      sort_stably(order, std::greater{}, [&](buffer_id id) { return precedence_of(buffers_[id]); });
      place_in_order(order);
      if (bytes_ == peak_live_bytes_) return;
      if (bytes_ < fewest_bytes) tightest = buffers_;
      fewest_bytes = std::min(fewest_bytes, bytes_);
    }
    buffers_ = std::move(tightest);
    bytes_ = fewest_bytes;
  }

  /// Goes through time as an allocator would: each buffer takes the smallest gap that is free when its life starts.
  REQUANT_LAZY void place_in_one_sweep(const std::vector<buffer_id>& live) {
    const auto sorted_by = [&](std::size_t buffer::* time) {
      std::vector<buffer_id> order = live;
      std::ranges::sort(order, {}, [&](buffer_id id) { return std::pair(buffers_[id].*time, id); });
      return order;
    };
    const std::vector<buffer_id> ending = sorted_by(&buffer::last);
    free_list gaps;
    std::size_t live_bytes = 0;
    auto ended = ending.begin();
    for (const buffer_id id : sorted_by(&buffer::first)) {
      buffer& current = buffers_[id];
      for (; buffers_[*ended].last < current.first; ++ended) {
        gaps.give_back(buffers_[*ended].offset, buffers_[*ended].bytes);
        live_bytes -= buffers_[*ended].bytes;
      }
      current.offset = gaps.take(current.bytes);
      require_memory(current.offset + current.bytes, 1, "the arena");
      live_bytes += current.bytes;
      peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes);
      bytes_ = std::max(bytes_, current.offset + current.bytes);
    }
  }

  REQUANT_LAZY void place_in_order(const std::vector<buffer_id>& order) {
    std::vector<std::vector<extent>> taken(duration_);
    std::vector<std::size_t> live_bytes(duration_);
    bytes_ = 0;
    for (const buffer_id id : order) {
      buffer& current = buffers_[id];
      current.offset = lowest_free_offset(current, taken);
      require_memory(current.offset + current.bytes, 1, "the arena");
      for (std::size_t time = current.first; time <= current.last; ++time) {
        occupy(taken[time], {current.offset, current.offset + current.bytes});
        peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes[time] += current.bytes);
      }
      bytes_ = std::max(bytes_, current.offset + current.bytes);
    }
  }

  /// The outermost buffer around `id`, and the offset within it.
  REQUANT_LAZY std::pair<buffer_id, std::size_t> resolve(buffer_id id) const {
    std::size_t offset_within = 0;
    for (; is_nested(id); id = buffers_[id].parent) {
      offset_within += buffers_[id].offset;
    }
    return {id, offset_within};
  }

  /// Adds to a sorted list, joining neighbours so that the list stays short however many buffers are live.
  REQUANT_LAZY static void occupy(std::vector<extent>& taken, extent added) {
    auto next = std::ranges::lower_bound(taken, added);
    if (next != taken.end() && next->first == added.second) {
      added.second = next->second;
      next = taken.erase(next);
    }
    if (next != taken.begin() && std::prev(next)->second == added.first) {
      std::prev(next)->second = added.second;
    } else {
      taken.insert(next, added);
    }
  }

  REQUANT_LAZY static std::size_t lowest_free_offset(const buffer& wanted,
                                                     const std::vector<std::vector<extent>>& taken) {
    std::vector<extent> obstacles;
    for (std::size_t time = wanted.first; time <= wanted.last; ++time) {
      obstacles.insert(obstacles.end(), taken[time].begin(), taken[time].end());
    }
    std::ranges::sort(obstacles);
    std::size_t offset = 0;
    for (const auto& [begin, end] : obstacles) {
      if (offset + wanted.bytes <= begin) break;
      offset = std::max(offset, end);
    }
    return offset;
  }

  std::vector<buffer> buffers_;
  std::size_t duration_ = 0;
  std::size_t bytes_ = 0;
  std::size_t peak_live_bytes_ = 0;
};

}  // namespace requant::detail
