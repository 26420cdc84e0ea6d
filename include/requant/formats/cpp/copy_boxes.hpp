// Describes any movement of elements as a few strided copies.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include <requant/core/config.hpp>

namespace requant::detail::cpp {

/// An element of the source and one of the target, or a step in both.
struct offset_pair {
  std::int64_t from = 0;
  std::int64_t to = 0;

  offset_pair operator-(offset_pair other) const noexcept { return {from - other.from, to - other.to}; }
  friend auto operator<=>(const offset_pair&, const offset_pair&) = default;
};

struct box_axis {
  std::int64_t count = 1;
  offset_pair stride;

  friend auto operator<=>(const box_axis&, const box_axis&) = default;
};

/// Copies the elements at `corner` plus any multiple below `count` of each axis's stride.
struct copy_box {
  offset_pair corner;
  std::vector<box_axis> axes;  ///< innermost first
};

/// Starts with a box for each element. Boxes of one form whose corners are evenly spaced become one with a further
/// axis, until no two have the same form. Each round at least halves their number, so the rank stays small.
REQUANT_LAZY std::vector<copy_box> boxes_covering(std::vector<offset_pair> moves) {
  using boxes_by_form = std::map<std::vector<box_axis>, std::vector<offset_pair>>;
  std::vector<copy_box> finished;
  boxes_by_form open;
  open[{}] = std::move(moves);
  while (!open.empty()) {
    for (const auto& [form, corners] : std::exchange(open, {})) {
      std::size_t first = 0;
      while (first + 1 < corners.size()) {
        const offset_pair stride = corners[first + 1] - corners[first];
        std::size_t end = first + 2;
        while (end < corners.size() && corners[end] - corners[end - 1] == stride) {
          ++end;
        }
        std::vector<box_axis> larger = form;
        larger.push_back({static_cast<std::int64_t>(end - first), stride});
        open[larger].push_back(corners[std::exchange(first, end)]);
      }
      if (first < corners.size()) finished.push_back({corners[first], form});
    }
  }
  return finished;
}

}  // namespace requant::detail::cpp
