#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/pipeline/balanced_rounding.hpp>

#include "support/random.hpp"

namespace requant::balanced_rounding_test {

std::vector<std::int32_t> codes_of(const shape& extents, const std::vector<float>& steps) {
  return detail::to_vector<std::int32_t>(detail::balanced_codes({extents, steps}, {{affine{}}, {-127, 127}}));
}

TEST_CASE("balanced rounding moves the weight that is nearest to a tie") {
  // The errors add up to -1.35. Moving 2.45 costs 0.1 and gains (1.35^2 - 0.35^2) / 3; a second move gains nothing.
  const std::vector steps{0.3F, 1.4F, 2.45F, 3.2F};
  CHECK(codes_of({1, 4}, steps) == std::vector{0, 1, 3, 3});
  CHECK(codes_of({1, 4, 1}, steps) == std::vector{0, 1, 3, 3});
  // Two windows, whose errors of -1.25 and 1.25 cancel over the row but not in either.
  CHECK(codes_of({1, 3, 2}, {0.4F, 0.6F, 0.45F, 0.6F, 0.4F, 0.55F}) == std::vector{0, 1, 1, 1, 0, 0});
}

TEST_CASE("balanced rounding keeps exact weights, and stays within the codes") {
  CHECK(codes_of({1, 5}, {0, 7, -127, 127.45F, 300}) == std::vector{0, 7, -127, 127, 127});
}

TEST_CASE("balanced codes are neighbours of their weights, and each row's errors nearly cancel") {
  constexpr std::size_t row = 9 * 40;
  const std::vector<float> steps = test::random_source(3).reals(20 * row, -120, 120);
  const std::vector<std::int32_t> codes = codes_of({20, 3, 3, 40}, steps);
  for (std::size_t first = 0; first < steps.size(); first += row) {
    double total = 0;
    for (std::size_t i = first; i < first + row; ++i) {
      REQUIRE(std::abs(codes[i] - double{steps[i]}) < 1);
      total += codes[i] - double{steps[i]};
    }
    CHECK(std::abs(total) < 1.5);  // to nearest, its deviation would be 5.5
  }
}

}  // namespace requant::balanced_rounding_test
