#include <cstdint>
#include <vector>

#include <doctest/doctest.h>

#include "support/literals.hpp"
#include "support/nodes.hpp"

namespace requant::test::ops_general_tests {

TEST_CASE("ConvInteger skips the padding, and keeps its groups apart") {
  using numbers = std::vector<std::int32_t>;
  const tensor x({1, 3, 2}, numbers{1, 2, 3, 4, 5, 6});
  const tensor w({2, 2, 1}, numbers{1, 10, 100, 1000});
  CHECK(run_node("ConvInteger", {{"group", 2}, {"pads", shape{1, 0}}}, {fed(x), stored(w)}) ==
        tensor({1, 3, 2}, numbers{10, 2000, 31, 4200, 53, 6400}));
}

TEST_CASE("Dilation and Erosion see neither the padding nor another sample") {
  const std::vector inputs{fed(floats({2, 3, 1}, {1, 5, 2, 7, 0, 3})), stored(floats({1, 2, 1}, {0, 1}))};
  const attribute_map padded{{"pads", shape{1, 0}}};
  CHECK(run_node("Dilation", padded, inputs) == floats({2, 3, 1}, {2, 6, 5, 8, 7, 4}));  // max(x[i - 1], x[i] + 1)
  CHECK(run_node("Erosion", padded, inputs) == floats({2, 3, 1}, {1, 0, 2, 7, 0, -1}));  // min(x[i - 1] - 1, x[i])
}

TEST_CASE("Col2Im sums the terms of a pixel in the order of their taps") {
  // Rows are taps. The middle pixel is (1e20 - 1e20) + 1, which is 0 in any other order.
  const tensor patches = floats({1, 3, 3}, {9, 2, 1e20F, 3, -1e20F, 4, 1, 5, 9});
  CHECK(run_node("Col2Im", {{"pads", shape{1, 1}}}, {fed(patches), stored(longs({1}, {3})), stored(longs({1}, {3}))}) ==
        floats({1, 1, 3}, {5, 1, 9}));
}

}  // namespace requant::test::ops_general_tests
