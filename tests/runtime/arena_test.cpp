// The layout of buffers that are too many, and live too long, for a search.
#include <doctest/doctest.h>

#include <cstddef>
#include <set>

#include <requant/runtime/arena.hpp>

namespace requant::runtime_tests {

TEST_CASE("a free list joins neighbouring gaps, and hands out the smallest that fits") {
  detail::free_list gaps;
  for (std::size_t offset = 0; offset < 70; offset += 10) {
    CHECK(gaps.take(10) == offset);
  }
  for (const std::size_t offset : {0, 20, 10, 50}) {
    gaps.give_back(offset, 10);
  }
  CHECK(gaps.take(31) == 70);
  CHECK(gaps.take(10) == 50);
  CHECK(gaps.take(30) == 0);
}

TEST_CASE("thousands of buffers that live together get places of their own, which later ones reuse") {
  constexpr std::size_t together = 2000;
  detail::arena_layout arena;
  for (std::size_t id = 0; id < 2 * together; ++id) {
    arena.touch(arena.add(64), id);
    arena.touch(id, id + together - 1);
  }
  arena.place();
  CHECK(arena.bytes() == 64 * together);
  CHECK(arena.peak_live_bytes() == 64 * together);

  std::set<std::size_t> offsets;
  std::size_t reused = 0;
  for (std::size_t id = 0; id < together; ++id) {
    offsets.insert(arena.offset(id));
    reused += arena.offset(id + together) == arena.offset(id) ? 1 : 0;
  }
  CHECK(offsets.size() == together);
  CHECK(reused == together);
}

}  // namespace requant::runtime_tests
