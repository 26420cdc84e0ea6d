#include <doctest/doctest.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <requant/core/stable_sort.hpp>

namespace requant::detail::core_tests {

TEST_CASE("sort_stably keeps the order of equal keys, at any length") {
  using item = std::pair<int, std::string>;
  std::vector<item> items;
  for (char letter = 'a'; letter <= 'z'; ++letter) {
    std::vector<item> expected = items;
    std::ranges::sort(expected, {}, [](const item& each) { return item{-each.first, each.second}; });
    std::vector<item> sorted = items;
    sort_stably(sorted, std::greater{}, &item::first);
    CHECK(sorted == expected);
    items.emplace_back(letter * 7 % 5, std::string(40, letter));
  }
}

}  // namespace requant::detail::core_tests
