#include <cmath>
#include <cstdint>

#include <doctest/doctest.h>

#include "support/literals.hpp"
#include "support/nodes.hpp"

namespace requant::test::ops_general_tests {

TEST_CASE("Celu scales its exponential by alpha on both axes") {
  // 2 * (1 / e - 1) = -1.264241
  check_close(run_node("Celu", {{"alpha", 2.0F}}, {fed(floats({3}, {-2, 0, 3}))}), floats({3}, {-1.264241F, 0, 3}));
}

TEST_CASE("Asin gives radians, and NaN outside its domain") {
  check_close(run_node("Asin", {}, {fed(floats({3}, {-1, 0, 0.5F}))}), floats({3}, {-1.5707963F, 0, 0.5235988F}));
  const tensor outside = run_node("Asin", {}, {fed(floats({1}, {2}))});
  CHECK(std::isnan(outside.values<float>()[0]));
}

TEST_CASE("Log1p keeps a number that 1 + x would lose") {
  check_close(run_node("Log1p", {}, {fed(floats({2}, {1, -0.5F}))}), floats({2}, {0.6931472F, -0.6931472F}));
  CHECK(run_node("Log1p", {}, {fed(floats({1}, {1e-10F}))}) == floats({1}, {1e-10F}));
}

TEST_CASE("Clip truncates its bounds for integers, and the upper one wins") {
  const std::vector x{fed(longs({4}, {-3, -2, 2, 3}))};
  CHECK(run_node("Clip", {{"min", -2.5F}, {"max", 2.5F}}, x) == longs({4}, {-2, -2, 2, 2}));
  CHECK(run_node("Clip", {{"min", 2.5F}}, x) == longs({4}, {2, 2, 2, 3}));
  CHECK(run_node("Clip", {{"min", 3.0F}, {"max", 1.0F}}, x) == longs({4}, {1, 1, 1, 1}));
  CHECK(run_node("Clip", {{"min", NAN}, {"max", NAN}}, x) == longs({4}, {-3, -2, 2, 3}));
}

TEST_CASE("Clip tells apart integers that a double cannot") {
  constexpr std::int64_t large = std::int64_t{1} << 60;
  CHECK(run_node("Clip", {{"min", 0x1p60F}}, {fed(longs({2}, {large - 1, large + 1}))}) ==
        longs({2}, {large, large + 1}));
}

}  // namespace requant::test::ops_general_tests
