// A stable sort, since clang 19 warns of a deprecated function inside libstdc++ 12's wherever that is used.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <vector>

namespace requant::detail {

/// As `std::ranges::stable_sort`.
template <class Range, class Less = std::ranges::less, class Key = std::identity>
void sort_stably(Range&& items, Less less = {}, Key key = {}) {
  const std::ptrdiff_t count = std::ranges::ssize(items);
  const auto first = std::ranges::begin(items);
  const auto at = [&](std::ptrdiff_t index) { return std::make_move_iterator(first + std::min(index, count)); };
  const auto precedes = [&](const auto& a, const auto& b) { return less(std::invoke(key, a), std::invoke(key, b)); };

  std::vector<std::ranges::range_value_t<Range>> merged;
  merged.reserve(std::ranges::size(items));
  for (std::ptrdiff_t run = 1; run < count; run *= 2) {
    merged.clear();
    for (std::ptrdiff_t left = 0; left < count; left += 2 * run) {
      std::merge(at(left), at(left + run), at(left + run), at(left + 2 * run), std::back_inserter(merged), precedes);
    }
    std::ranges::move(merged, first);
  }
}

}  // namespace requant::detail
