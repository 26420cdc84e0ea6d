#include <cmath>
#include <cstdint>
#include <limits>

#include <doctest/doctest.h>

#include "support/literals.hpp"
#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::test::ops_general_tests {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

}  // namespace

TEST_CASE("comparisons broadcast, and are all false for NaN") {
  const std::vector inputs{fed(floats({4}, {1, 2, 3, not_a_number})), fed(floats({}, {2}))};
  CHECK(run_node("Equal", {}, inputs) == truths({4}, {false, true, false, false}));
  CHECK(run_node("Less", {}, inputs) == truths({4}, {true, false, false, false}));
  CHECK(run_node("LessOrEqual", {}, inputs) == truths({4}, {true, true, false, false}));
  CHECK(run_node("Greater", {}, inputs) == truths({4}, {false, false, true, false}));
  CHECK(run_node("GreaterOrEqual", {}, inputs) == truths({4}, {false, true, true, false}));
}

TEST_CASE("comparisons keep all 64 bits") {
  const tensor large = list<std::uint64_t>({std::uint64_t{1} << 63});
  CHECK(run_node("Greater", {}, {fed(large), fed(list<std::uint64_t>({1}))}) == truths({1}, {true}));
  CHECK(run_node("Less", {}, {fed(list<double>({1})), fed(list<double>({1 + 1e-12}))}) == truths({1}, {true}));
}

TEST_CASE("codes are compared as the numbers that they stand for") {
  const std::vector inputs{fed(list<std::uint8_t>({12, 13, 14}), codes_of<quint<8>>(0.5F, 10)),  // 1, 1.5, 2
                           fed(list<std::int16_t>({12}), codes_of<qint<16>>(0.125F))};           // 1.5
  CHECK(run_node("Equal", {}, inputs) == truths({3}, {false, true, false}));
  CHECK(run_node("Greater", {}, inputs) == truths({3}, {false, false, true}));
}

TEST_CASE("infinities and NaN are told apart, and codes are neither") {
  const std::vector inputs{fed(floats({4}, {-INFINITY, 0, INFINITY, not_a_number}))};
  CHECK(run_node("IsNaN", {}, inputs) == truths({4}, {false, false, false, true}));
  CHECK(run_node("IsInf", {}, inputs) == truths({4}, {true, false, true, false}));
  CHECK(run_node("IsInf", {{"detect_negative", 0}}, inputs) == truths({4}, {false, false, true, false}));
  CHECK(run_node("IsInf", {}, {fed(list<std::int8_t>({127}), codes_of<qint<8>>(1))}) == truths({1}, {false}));
}

TEST_CASE("boolean and bitwise operators follow their truth tables") {
  const std::vector truth{fed(truths({2, 1}, {false, true})), fed(truths({2}, {false, true}))};
  CHECK(run_node("And", {}, truth) == truths({2, 2}, {false, false, false, true}));
  CHECK(run_node("Or", {}, truth) == truths({2, 2}, {false, true, true, true}));
  CHECK(run_node("Xor", {}, truth) == truths({2, 2}, {false, true, true, false}));
  CHECK(run_node("Not", {}, {truth[1]}) == truths({2}, {true, false}));

  const std::vector bits{fed(list<std::uint8_t>({0b1100})), fed(list<std::uint8_t>({0b1010}))};
  CHECK(run_node("BitwiseAnd", {}, bits) == list<std::uint8_t>({0b1000}));
  CHECK(run_node("BitwiseOr", {}, bits) == list<std::uint8_t>({0b1110}));
  CHECK(run_node("BitwiseXor", {}, bits) == list<std::uint8_t>({0b0110}));
  CHECK(run_node("BitwiseNot", {}, {bits[0]}) == list<std::uint8_t>({0b11110011}));
}

TEST_CASE("a shift past the width leaves only the sign") {
  const std::vector inputs{fed(list<std::int8_t>({-8, -8, 64, 64})), fed(list<std::int8_t>({1, -1, 1, 8}))};
  CHECK(run_node("BitShift", {{"direction", "RIGHT"}}, inputs) == list<std::int8_t>({-4, -1, 32, 0}));
  CHECK(run_node("BitShift", {{"direction", "LEFT"}}, inputs) == list<std::int8_t>({-16, 0, -128, 0}));
}

TEST_CASE("codes are packed from the lowest bit up, and come back") {
  const tensor codes = list<std::uint8_t>({0, 1, 2, 3, 4, 5, 6, 7});
  const tensor bytes = list<std::uint8_t>({0b10'001'000, 0b1'100'011'0, 0b111'110'10});
  CHECK(run_node("Pack", {{"bits", 3}}, {fed(codes)}) == bytes);
  CHECK(run_node("Unpack", {{"bits", 3}}, {fed(bytes), stored(longs({}, {8}))}) == codes);
  CHECK_THROWS_WITH(run_node("Pack", {{"bits", 2}}, {fed(codes)}), doctest::Contains("4 is not a digit"));

  const attribute_map ternary{{"radix", 3}, {"group_size", 5}};
  CHECK(run_node("Pack", ternary, {fed(list<std::uint8_t>({2, 0, 1}))}) == list<std::uint8_t>({2 + 9}));
  CHECK_THROWS_WITH(run_node("Unpack", ternary, {fed(bytes), stored(longs({}, {5}))}), doctest::Contains("1 words"));
}

TEST_CASE("Where agrees with choosing between fully broadcast operands") {
  random_source random(1);
  for (int trial = 0; trial < 30; ++trial) {
    const shape full{random.integer(1, 3), random.integer(1, 3), trial % 5 == 0 ? 300 : random.integer(1, 4)};
    const auto some_part = [&] {
      shape extents(full.begin() + random.integer(0, 1), full.end());
      for (std::int64_t& extent : extents) {
        if (random.integer(0, 2) == 0) extent = 1;
      }
      return floats(extents, random.reals(detail::element_count(extents), -2, 2));
    };
    const tensor condition = detail::converted(detail::converted(some_part(), dtype::int8), dtype::boolean);
    const tensor a = some_part();
    const tensor b = some_part();
    const shape joint = detail::broadcast(condition.extents(), detail::broadcast(a.extents(), b.extents()));
    const tensor takes_a = detail::broadcast_to(condition, joint);
    const tensor all_a = detail::broadcast_to(a, joint);
    tensor expected = detail::broadcast_to(b, joint);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      if (takes_a.values<bool>()[i]) expected.values<float>()[i] = all_a.values<float>()[i];
    }
    CHECK(run_node("Where", {}, {fed(condition), fed(a), fed(b)}) == expected);
  }
}

TEST_CASE("logic operators refuse operands that do not fit") {
  const argument pair = fed(floats({2}, {1, 2}));
  CHECK_THROWS_WITH(run_node("Less", {}, {pair, fed(floats({3}, {1, 2, 3}))}), doctest::Contains("do not broadcast"));
  CHECK_THROWS_WITH(run_node("Less", {}, {pair, fed(longs({2}, {1, 2}))}), doctest::Contains("do not match"));
  CHECK_THROWS_WITH(run_node("And", {}, {pair, pair}), doctest::Contains("expected bool"));
  CHECK_THROWS_WITH(run_node("Where", {}, {pair, pair, pair}), doctest::Contains("not bool"));
}

}  // namespace requant::test::ops_general_tests
