// Where a generated model's tensors lie.
#include <doctest/doctest.h>

#include <cstddef>
#include <utility>
#include <vector>

#include <requant/formats/cpp/memory_plan.hpp>

namespace requant::formats_tests {

using detail::cpp::memory_plan;

TEST_CASE("layers are chained only where that lowers the peak") {
  // Five layers, with tensors of 640, 6400, 640 and 640 bytes between them. Any could be a ring of a tenth.
  const std::vector<memory_plan::tensor_life> tensors{{640, 0, 1}, {6400, 1, 2}, {640, 2, 3}, {640, 3, 4}};
  std::vector<memory_plan::savings> layers(5);
  CHECK(memory_plan(tensors, layers).bytes() == 6400 + 640);

  for (std::size_t layer = 2; layer < 5; ++layer) {
    layers[layer] = {.ring = layer - 1, .ring_bytes = tensors[layer - 1].bytes / 10};
  }
  layers[3].ring.reset();
  const memory_plan chained(tensors, layers);
  CHECK(chained.bytes() == 3 * 640);
  CHECK(chained.is_chained(2));
  CHECK(chained.bytes_of(1) == 640);
  CHECK_FALSE(chained.is_chained(4));  // 2 * 640 is below the peak already
}

TEST_CASE("a layer writes over an input that is no longer needed") {
  const std::vector<memory_plan::tensor_life> tensors{{640, 0, 1}, {640, 1, 2}};
  std::vector<memory_plan::savings> layers(3);
  layers[1].in_place = std::pair<std::size_t, std::size_t>(1, 0);
  const memory_plan plan(tensors, layers);
  CHECK(plan.bytes() == 640);
  CHECK(plan.offset(0) == plan.offset(1));
}

}  // namespace requant::formats_tests
