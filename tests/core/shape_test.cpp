#include <doctest/doctest.h>

#include <requant/core/shape.hpp>

namespace requant::detail::core_tests {

TEST_CASE("shapes broadcast from their last axes") {
  CHECK(broadcast({3, 1, 5}, {4, 1}) == shape{3, 4, 5});
  CHECK(broadcast({1}, {0}) == shape{0});
  CHECK(broadcast_strides({4, 1}, 3) == shape{0, 1, 0});
  CHECK_THROWS_WITH(broadcast({2}, {3}), "the shapes [2] and [3] do not broadcast");
}

TEST_CASE("a shape too large to allocate is refused, even when it holds nothing") {
  CHECK(element_count(shape{2, 0, 3}) == 0);
  CHECK_THROWS_AS(element_count(shape{1 << 20, 1 << 20, 1 << 20, 1 << 20}), error);
  CHECK_THROWS_AS(element_count(shape{0, std::int64_t{1} << 40}), error);
}

}  // namespace requant::detail::core_tests
