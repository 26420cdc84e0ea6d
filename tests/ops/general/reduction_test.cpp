#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string>

#include <doctest/doctest.h>

#include <requant/core/integer_root.hpp>
#include <requant/graph/quantized_tensor.hpp>

#include "support/literals.hpp"
#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::test::ops_general_tests {
namespace {

tensor sample() { return floats({2, 3}, {3, -4, 0, 1, 2, 2}); }
argument axes(const shape& which) { return stored(list(which)); }

tensor reduce_rows(const std::string& op, const tensor& x) {
  return run_node(op, {{"keepdims", 0}}, {fed(x), axes({-1})});
}

}  // namespace

TEST_CASE("each reduction of two rows") {
  CHECK(reduce_rows("ReduceSum", sample()) == floats({2}, {-1, 5}));
  check_close(reduce_rows("ReduceMean", sample()), floats({2}, {-1 / 3.0F, 5 / 3.0F}));
  CHECK(reduce_rows("ReduceL1", sample()) == floats({2}, {7, 5}));
  CHECK(reduce_rows("ReduceL2", sample()) == floats({2}, {5, 3}));
  CHECK(reduce_rows("ReduceSumSquare", sample()) == floats({2}, {25, 9}));
  CHECK(reduce_rows("ReduceMax", sample()) == floats({2}, {3, 2}));
  CHECK(reduce_rows("ReduceMin", sample()) == floats({2}, {-4, 1}));
  check_close(reduce_rows("ReduceProd", sample()), floats({2}, {0, 4}));
  CHECK(reduce_rows("ReduceL2", detail::converted(sample(), dtype::int32)) == list<std::int32_t>({5, 3}));
}

TEST_CASE("no axes means all of them, or none") {
  CHECK(run_node("ReduceSum", {}, {fed(sample())}) == floats({1, 1}, {4}));
  CHECK(run_node("ReduceL1", {{"noop_with_empty_axes", 1}}, {fed(sample())}) == floats({2, 3}, {3, 4, 0, 1, 2, 2}));
  CHECK_THROWS_WITH(run_node("ReduceSum", {}, {fed(sample()), axes({2})}), doctest::Contains("axis 2"));
}

TEST_CASE("reducing nothing gives the identity of the stored type") {
  CHECK(reduce_rows("ReduceSum", tensor(dtype::float32, {1, 0})) == floats({1}, {0}));
  CHECK(reduce_rows("ReduceProd", tensor(dtype::float32, {1, 0})) == floats({1}, {1}));
  CHECK(reduce_rows("ReduceMax", tensor(dtype::float32, {1, 0})) == floats({1}, {-INFINITY}));
  CHECK(reduce_rows("ReduceMin", tensor(dtype::int8, {1, 0})) == list<std::int8_t>({127}));
  CHECK(reduce_rows("ReduceMax", tensor(dtype::boolean, {1, 0})) == truths({1}, {false}));
}

TEST_CASE("a sum over any set of axes adds each element to its own total") {
  const shape extents{3, 1, 4, 2, 19};
  const tensor x = floats(extents, random_source(2).reals(detail::element_count(extents)));
  for (unsigned chosen = 1; chosen < 32; ++chosen) {
    shape which;
    shape kept = extents;
    for (std::int64_t axis = 0; axis < 5; ++axis) {
      if ((chosen >> axis & 1) != 0) kept[which.emplace_back(axis)] = 1;
    }
    tensor expected(dtype::float32, kept);
    tensor numbers(dtype::int64, kept);
    std::iota(numbers.values<std::int64_t>().begin(), numbers.values<std::int64_t>().end(), 0);
    const tensor owners = detail::broadcast_to(numbers, extents);
    for (std::size_t i = 0; i < x.size(); ++i) {
      expected.values<float>()[owners.values<std::int64_t>()[i]] += x.values<float>()[i];
    }
    check_close(run_node("ReduceSum", {}, {fed(x), axes(which)}), expected, 1e-4);
  }
}

TEST_CASE("integer forms are within half a code of the float forms") {
  const tensor reals = floats({4, 5}, random_source(3).reals(20, -1.2, 1.2));
  for (const quantization& in :
       {codes_of<quint<8>>(0.01F, 130), codes_of<qint<8>>(0.01F, -3), codes_of<qint<16>>(5e-5F)}) {
    const tensor codes = detail::quantize_tensor(reals, in);
    for (const std::string op : {"ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceProd",
                                 "ReduceMax", "ReduceMin", "CumSum", "CumProd"}) {
      CAPTURE(op);
      const quantization out = op == "ReduceMax" || op == "ReduceMin" ? in : codes_of<qint<16>>(1e-3F, 7);
      for (const std::int64_t axis : {0, 1}) {
        check_close(detail::dequantize_tensor(run_node(op, {}, {fed(codes, in), axes({axis})}, out), out),
                    run_node(op, {}, {fed(detail::dequantize_tensor(codes, in)), axes({axis})}), 0.505e-3);
      }
    }
  }
}

TEST_CASE("integer_root rounds down") {
  static_assert(detail::integer_root(0) == 0 && detail::integer_root(3) == 1 && detail::integer_root(4) == 2);
  CHECK(detail::integer_root(999'999'999'999) == 999'999);
  CHECK(detail::integer_root(~std::uint64_t{0}) == 0xFFFF'FFFF);
}

TEST_CASE("running totals may leave out the current element, and run backwards") {
  const std::vector inputs{fed(longs({3}, {2, 3, 4})), axes({0})};
  CHECK(run_node("CumSum", {}, inputs) == longs({3}, {2, 5, 9}));
  CHECK(run_node("CumSum", {{"exclusive", 1}, {"reverse", 1}}, inputs) == longs({3}, {7, 4, 0}));
  CHECK(run_node("CumProd", {{"exclusive", 1}}, inputs) == longs({3}, {1, 2, 6}));
  check_close(run_node("LogCumSumExp", {}, {fed(floats({4}, {-INFINITY, 500, 500, INFINITY})), axes({0})}),
              floats({4}, {-INFINITY, 500, 500.693147F, INFINITY}), 1e-4);
}

TEST_CASE("ties go to the first position, or to the last if asked") {
  CHECK(run_node("ArgMax", {{"axis", 1}}, {fed(sample())}) == longs({2, 1}, {0, 1}));
  CHECK(run_node("ArgMax", {{"axis", 1}, {"select_last_index", 1}}, {fed(sample())}) == longs({2, 1}, {0, 2}));
  CHECK(run_node("ArgMin", {{"keepdims", 0}}, {fed(sample())}) == longs({3}, {1, 0, 0}));
  CHECK(run_node("Hardmax", {}, {fed(sample())}) == floats({2, 3}, {1, 0, 0, 0, 1, 0}));
  const argument codes = fed(list<std::int8_t>({-5, 9, 9}), codes_of<qint<8>>(1));
  CHECK(run_node("Hardmax", {}, {codes}, codes_of<quint<8>>(1 / 255.0F)) == list<std::uint8_t>({0, 255, 0}));
}

TEST_CASE("TopK sorts, and keeps equals in order") {
  node_case top{"TopK", {}, {fed(sample()), axes({2})}, {std::nullopt, std::nullopt}};
  CHECK(top.run() == std::vector{floats({2, 2}, {3, 0, 2, 2}), longs({2, 2}, {0, 2, 1, 2})});
  top.attributes = {{"axis", 0}, {"largest", 0}};
  CHECK(top.run() == std::vector{floats({2, 3}, {1, -4, 0, 3, 2, 2}), longs({2, 3}, {1, 0, 0, 0, 1, 1})});
  top.inputs[1] = axes({3});
  CHECK_THROWS_WITH(top.run(), doctest::Contains("cannot take 3 of 2"));
}

TEST_CASE("Det pivots, and is 0 for a singular matrix") {
  check_close(run_node("Det", {}, {fed(floats({2, 2, 2}, {0, 2, 3, 4, 1, 2, 2, 4}))}), floats({2}, {-6, 0}));
  check_close(run_node("Det", {}, {fed(floats({3, 3}, {2, 0, 1, 1, 3, 2, 1, 1, 4}))}), floats({}, {18}));
}

}  // namespace requant::test::ops_general_tests
