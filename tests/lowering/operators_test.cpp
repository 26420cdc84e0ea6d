#include <doctest/doctest.h>

#include <cstdint>
#include <numeric>
#include <vector>

#include "support/literals.hpp"
#include "support/nodes.hpp"

namespace requant::lowering_tests {
namespace {

using doctest::Contains;
using test::codes_of;
using test::fed;
using test::floats;
using test::run_node;
using test::stored;

tensor int8s(shape extents, const std::vector<std::int8_t>& elements) { return {std::move(extents), elements}; }

TEST_CASE("EthosuIdentity rescales in the graph's arithmetic") {
  const auto quartered = [](arithmetic_kind arithmetic) {
    const auto x = fed(int8s({4}, {-6, -5, 6, 7}), codes_of<qint<8>>(1));
    return test::node_case{"EthosuIdentity", {}, {x}, {codes_of<qint<8>>(4, 10)}, arithmetic}.run()[0];
  };
  // -1.5, -1.25, 1.5 and 1.75, above a zero point of 10
  CHECK(quartered(arithmetic_kind::ethos_u) == int8s({4}, {8, 9, 12, 12}));
  CHECK(quartered(arithmetic_kind::ethos_u_natural) == int8s({4}, {9, 9, 12, 12}));
  CHECK(quartered(arithmetic_kind::ethos_u_truncate) == int8s({4}, {9, 9, 11, 11}));
}

TEST_CASE("EthosuIdentity looks the rescaled code up, from the type's lowest") {
  std::vector<std::uint8_t> positions(256);
  std::iota(positions.begin(), positions.end(), 0);
  attribute_map attributes{
      {"table", detail::share(test::list(positions))}, {"scale", 0.5F}, {"zero_point", std::int64_t{1}}};
  const auto run = [&] {
    return run_node("EthosuIdentity", attributes, {fed(int8s({3}, {-100, 0, 3}), codes_of<qint<8>>(1))},
                    codes_of<quint<8>>(7));
  };
  CHECK(run() == test::list<std::uint8_t>({0, 129, 135}));
  attributes["table"] = detail::share(test::list<std::uint8_t>({1, 2}));
  CHECK_THROWS_WITH(run(), Contains("256 entries"));
}

TEST_CASE("EthosuUpscalePool averages over the doubled image, and rounds as it is told") {
  const auto pooled = [](const char* mode, const shape& pads) {
    const quantization codes = codes_of<qint<8>>(1);
    return run_node("EthosuUpscalePool", {{"kernel_shape", shape{2, 2}}, {"pads", pads}, {"rounding", mode}},
                    {fed(int8s({1, 1, 3, 1}, {-4, 1, 2}), codes)}, codes);
  };
  // -4, -1.5, 1, 1.5 and 2
  CHECK(pooled("NATURAL", {}) == int8s({1, 1, 5, 1}, {-4, -1, 1, 2, 2}));
  CHECK(pooled("TFL", {}) == int8s({1, 1, 5, 1}, {-4, -2, 1, 2, 2}));
  CHECK(pooled("TRUNCATE", {0, 0, 0, 1}) == int8s({1, 1, 6, 1}, {-4, -1, 1, 1, 2, 2}));
  CHECK_THROWS_WITH(pooled("UP", {}), Contains("attribute 'rounding'"));
}

TEST_CASE("Im2Row pads with the zero point") {
  const quantization codes = codes_of<qint<8>>(1, -7);
  CHECK(run_node("Im2Row", {{"kernel_shape", shape{2}}, {"strides", shape{2}}, {"pads", shape{1, 0}}},
                 {fed(int8s({1, 3, 2}, {1, 2, 3, 4, 5, 6}), codes)},
                 codes) == int8s({1, 2, 4}, {-7, -7, 1, 2, 3, 4, 5, 6}));
}

TEST_CASE("TransposedIm2Row slides over the spread-out input") {
  CHECK(run_node("TransposedIm2Row", {{"kernel_shape", shape{3}}, {"strides", shape{2}}},
                 {fed(floats({1, 2, 1}, {1, 2}))}) == floats({1, 5, 3}, {0, 0, 1, 0, 1, 0, 1, 0, 2, 0, 2, 0, 2, 0, 0}));
  CHECK_THROWS_WITH(run_node("TransposedIm2Row", {}, {fed(floats({1, 2, 1}, {1, 2}))}), Contains("does not fit"));
}

TEST_CASE("FlippedConvTranspose reads its kernel in reverse") {
  CHECK(run_node("FlippedConvTranspose", {{"strides", shape{2}}},
                 {fed(floats({1, 2, 1}, {1, 10})), stored(floats({1, 3, 1}, {3, 2, 1}))}) ==
        floats({1, 5, 1}, {1, 2, 13, 20, 30}));
}

TEST_CASE("AddMm scales both of its terms") {
  CHECK(run_node("AddMm", {{"alpha", 2.0F}, {"beta", 10.0F}},
                 {fed(floats({2, 1}, {1, 2})), fed(floats({1, 2}, {3, 4})), fed(floats({2, 1}, {1, -1}))}) ==
        floats({2, 2}, {16, 18, 2, 6}));
}

TEST_CASE("FullyConnected takes one vector") {
  const auto weights = stored(floats({2, 2}, {1, 2, 3, 4}));
  CHECK(run_node("FullyConnected", {}, {fed(floats({1, 2}, {1, 10})), weights}) == floats({1, 2}, {21, 43}));
  CHECK_THROWS_WITH(run_node("FullyConnected", {}, {fed(floats({2, 2}, {1, 2, 3, 4})), weights}),
                    Contains("not that of one vector"));
}

TEST_CASE("Relu6, SwapAxes and VectorNorm") {
  CHECK(run_node("Relu6", {}, {fed(floats({3}, {-1, 2, 7}))}) == floats({3}, {0, 2, 6}));
  CHECK(run_node("SwapAxes", {{"axis1", std::int64_t{0}}, {"axis2", std::int64_t{-1}}},
                 {fed(floats({2, 1, 2}, {1, 2, 3, 4}))}) == floats({2, 1, 2}, {1, 3, 2, 4}));
  CHECK(run_node("VectorNorm", {}, {fed(floats({2, 2}, {1, 2, 2, 4}))}) == floats({}, {5}));
}

}  // namespace
}  // namespace requant::lowering_tests
