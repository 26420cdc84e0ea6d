#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <new>
#include <span>
#include <string>
#include <vector>

#include <requant/runtime/context.hpp>
#include <requant/runtime/loading.hpp>

#include "support/networks.hpp"

namespace requant::embedding_test::runtime_tests {

/// The last two frames of x[?, 3], doubled.
graph doubled_history() {
  test::network net;
  const value_id x = net.input({dynamic_extent, 3});
  return net.ending_in({net.add("Fifo", {net.add("Add", {x, x})}, {{"size", 2}})});
}

TEST_CASE("try_load plans for one sample, or for the shapes that it is given") {
  const std::vector<std::byte> bytes = to_rq(doubled_history());
  const outcome<plan> single = try_load(bytes, builtin_operators());
  REQUIRE(single);
  CHECK(std::string(single.message()).empty());
  CHECK(single->inputs()[0].extents == shape{1, 3});
  CHECK(single->outputs()[0].extents == shape{2, 1, 3});
  CHECK(try_load(bytes, builtin_operators(), {}, std::vector<shape>{shape{5, 3}})->outputs()[0].extents ==
        shape{2, 5, 3});
}

TEST_CASE("try_load gives every kind of failure as a value") {
  std::vector<std::byte> bytes = to_rq(doubled_history());
  const auto message = [&](const registry& operators, const std::vector<shape>& shapes = {}) {
    const outcome<plan> loaded = try_load(bytes, operators, {}, shapes);
    CHECK(!loaded);
    return std::string(loaded.message());
  };
  CHECK(message(registry{}) == "unsupported operators: Add (node 'Add_1'), Fifo (node 'Fifo_2')");
  CHECK(message(builtin_operators(), {{1, 4}}) == "input 'x0' has the shape [-1, 3], not [1, 4]");
  bytes.back() ^= std::byte{1};
  CHECK(message(builtin_operators()) == "the file is damaged: its checksum does not match");
  bytes.resize(10);
  CHECK(message(builtin_operators()) == "the file is cut short");
}

TEST_CASE("attempt gives a result or a message") {
  CHECK(*attempt([] { return 7; }) == 7);
  CHECK(attempt([] {}));
  CHECK(std::string(attempt([] { throw error("no"); }).message()) == "no");
  CHECK(std::string(attempt([] { throw error(std::string(2000, 'x')); }).message()) == std::string(511, 'x'));
  CHECK(!attempt([]() -> int { throw std::bad_alloc(); }));
}

TEST_CASE("a context keeps all its state in the caller's arena, whatever that held") {
  const graph model = doubled_history();
  const plan planned(model, declared_shapes(model));
  alignas(plan::arena_alignment) std::array<std::byte, 1024> arena{};
  std::ranges::fill(arena, std::byte{0x55});
  CHECK_THROWS_AS(context(planned, nullptr, std::span(arena).first(planned.arena_bytes() - 1)), error);
  CHECK_THROWS_AS(context(planned, nullptr, std::span(arena).subspan(1)), error);

  context stream(planned, nullptr, std::span(arena).first(planned.arena_bytes()));
  CHECK(stream.state().data() >= arena.data());
  CHECK(&stream.state().back() < &arena.at(planned.arena_bytes()));
  std::array<float, 6> y{};
  const auto feed = [&](const std::vector<float>& x) {
    stream.run(std::array{std::as_bytes(std::span(x))}, std::array{std::as_writable_bytes(std::span<float>(y))});
  };
  feed({1, 2, 3});
  CHECK(y == std::array<float, 6>{0, 0, 0, 2, 4, 6});
  feed({4, 5, 6});
  CHECK(y == std::array<float, 6>{2, 4, 6, 8, 10, 12});
  CHECK_THROWS_WITH_AS(feed({1, 2}), "input 0 has 12 bytes, not 8", error);
  CHECK(arena.at(planned.arena_bytes()) == std::byte{0x55});
}

}  // namespace requant::embedding_test::runtime_tests
