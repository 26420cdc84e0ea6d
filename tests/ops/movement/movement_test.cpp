#include <doctest/doctest.h>

#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include <requant/graph/tensor_algorithms.hpp>

#include "support/nodes.hpp"

namespace requant::ops_movement_tests {

using doctest::Contains;
using test::fed;
using test::run_node;

namespace {

tensor ints(shape extents, const std::vector<std::int32_t>& elements) { return {std::move(extents), elements}; }
tensor bytes(shape extents, const std::vector<std::uint8_t>& elements) { return {std::move(extents), elements}; }
test::argument list(const shape& numbers) { return test::stored(detail::vector_tensor(numbers)); }
attribute_map along(std::int64_t axis) { return {{"axis", axis}}; }

/// 0, 1, 2, ...
tensor counting(const shape& extents) {
  std::vector<std::int32_t> elements(detail::element_count(extents));
  std::iota(elements.begin(), elements.end(), 0);
  return {extents, elements};
}

/// Checks that op(Transpose(x)) is Transpose(op'(x)), where op' is what the operator's layout rule makes of it.
void check_layout_rule(const std::string& op, const attribute_map& attributes, std::vector<test::argument> others) {
  INFO(op);
  const shape order{2, 0, 1};
  const tensor x = counting({3, 4, 2});
  others.insert(others.begin(), fed(detail::transposed(x, order)));
  test::node_case subject{op, attributes, others};
  const tensor expected = subject.run()[0];

  const graph model = subject.make_graph();
  layout_context context(model, model.nodes[0], order);
  REQUIRE(builtin_operators().find(op)->permute(subject.attributes, context));
  subject.inputs[0] = fed(x);
  for (const auto& [index, contents] : context.new_constants()) {
    subject.inputs.resize(std::max(subject.inputs.size(), index + 1));
    subject.inputs[index] = test::stored(contents);
  }
  CHECK(detail::transposed(subject.run()[0], order) == expected);
}

}  // namespace

TEST_CASE("views work out their shapes") {
  const auto x = fed(counting({2, 1, 6}));
  CHECK(run_node("Reshape", {}, {x, list({0, -1, 2})}) == counting({2, 3, 2}));
  CHECK(run_node("Flatten", along(3), {x}) == counting({12, 1}));
  CHECK(run_node("Flatten", along(-1), {x}) == counting({2, 6}));
  CHECK(run_node("Squeeze", {}, {x}) == counting({2, 6}));
  CHECK(run_node("Unsqueeze", {}, {x, list({-1, 0})}) == counting({1, 2, 1, 6, 1}));
  CHECK(run_node("Reshape", {{"allowzero", std::int64_t{1}}}, {fed(counting({3, 0})), list({0, 5})}) ==
        counting({0, 5}));
  CHECK(run_node("BitCast", {{"to", static_cast<std::int64_t>(dtype::int32)}}, {fed(detail::scalar_tensor(1.0F))}) ==
        ints({}, {0x3F800000}));

  CHECK_THROWS_WITH(run_node("Reshape", {}, {x, list({5, -1})}), Contains("cannot become [5, -1]"));
  CHECK_THROWS_WITH(run_node("Reshape", {}, {x, list({-1, -1})}), Contains("negative extent"));
  CHECK_THROWS_WITH(run_node("Squeeze", {}, {x, list({0})}), Contains("is not 1"));
  CHECK_THROWS_WITH(run_node("Unsqueeze", {}, {x, list({1, 1})}), Contains("named twice"));
}

TEST_CASE("transposes") {
  const tensor swapped = ints({3, 2}, {0, 3, 1, 4, 2, 5});
  CHECK(run_node("Transpose", {}, {fed(counting({2, 3}))}) == swapped);
  CHECK(run_node("MoveAxis", {{"from", std::int64_t{0}}, {"to", std::int64_t{-1}}}, {fed(counting({2, 3}))}) ==
        swapped);
  CHECK(run_node("Transpose", {{"perm", shape{1, 0, 2}}}, {fed(counting({1, 2, 3}))}) == counting({2, 1, 3}));
  CHECK_THROWS_WITH(run_node("Transpose", {{"perm", shape{0, 0}}}, {fed(swapped)}), Contains("not a permutation"));
}

TEST_CASE("DepthToSpace orders channels by its mode, and SpaceToDepth undoes it") {
  const tensor x = counting({1, 8, 1, 1});
  for (const auto& [mode, expected] :
       {std::pair{"DCR", ints({1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7})}, std::pair{"CRD", counting({1, 2, 2, 2})}}) {
    const attribute_map attributes{{"blocksize", std::int64_t{2}}, {"mode", mode}};
    CHECK(run_node("DepthToSpace", attributes, {fed(x)}) == expected);
    CHECK(run_node("SpaceToDepth", attributes, {fed(expected)}) == x);
  }
}

TEST_CASE("Concat joins along any axis, and Split takes apart") {
  const tensor a = ints({2, 1}, {7, 8});
  const tensor joined = ints({2, 3}, {7, 0, 1, 8, 2, 3});
  CHECK(run_node("Concat", along(-1), {fed(a), fed(counting({2, 0})), fed(counting({2, 2}))}) == joined);
  CHECK(run_node("Concat", along(0), {fed(a), test::stored(a)}) == ints({4, 1}, {7, 8, 7, 8}));
  CHECK_THROWS_WITH(run_node("Concat", along(0), {fed(a), fed(joined)}), Contains("do not join"));

  test::node_case split{"Split", along(1), {fed(joined), list({1, 2})}, {std::nullopt, std::nullopt}};
  CHECK(split.run() == std::vector{a, counting({2, 2})});
  split.inputs.pop_back();
  CHECK(split.run() == std::vector{ints({2, 2}, {7, 0, 8, 2}), ints({2, 1}, {1, 3})});
  split.inputs.push_back(list({4, -1}));
  CHECK_THROWS_WITH(split.run(), Contains("do not split"));
}

TEST_CASE("Concat refuses codes of unlike scales") {
  const auto fine = test::codes_of<quint<8>>(0.5F);
  const tensor x = bytes({1}, {1});
  CHECK_THROWS_WITH(run_node("Concat", {}, {fed(x, fine), fed(x, test::codes_of<quint<8>>(1))}, fine),
                    Contains("quantized differently"));
}

TEST_CASE("Concat's inputs are right when they are computed in its output, even one that it reads twice") {
  graph model;
  const value_id x = model.add_input("x", dtype::int32, shape{2});
  const value_id negated = model.add_node("negated", "Neg", {x});
  const value_id inner = model.add_node("inner", "Concat", {negated, x});
  model.outputs = {model.add_node("outer", "Concat", {negated, inner, negated})};
  CHECK(session(model).run(std::vector{ints({2}, {1, 2})})[0] == ints({8}, {-1, -2, -1, -2, 1, 2, -1, -2}));
}

TEST_CASE("Slice clamps its bounds, in both directions") {
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();
  const auto slice = [](std::int64_t start, std::int64_t end, std::int64_t stride) {
    return run_node("Slice", {}, {fed(counting({5})), list({start}), list({end}), {}, list({stride})});
  };
  CHECK(slice(1, highest, 2) == ints({2}, {1, 3}));
  CHECK(slice(-1, lowest, -2) == ints({3}, {4, 2, 0}));
  CHECK(slice(highest, 2, -1) == ints({2}, {4, 3}));
  CHECK(slice(3, 0, lowest) == ints({1}, {3}));
  CHECK(slice(0, 2, 1) == ints({2}, {0, 1}));
  CHECK(slice(3, 1, 1) == ints({0}, {}));
  CHECK_THROWS_WITH(slice(0, 1, 0), Contains("a step is 0"));
}

TEST_CASE("Expand and Tile repeat") {
  CHECK(run_node("Expand", {}, {fed(counting({2, 1})), list({1, 1, 3})}) == ints({1, 2, 3}, {0, 0, 0, 1, 1, 1}));
  CHECK(run_node("Tile", {}, {fed(counting({2, 2})), list({1, 2})}) == ints({2, 4}, {0, 1, 0, 1, 2, 3, 2, 3}));
  CHECK_THROWS_WITH(run_node("Tile", {}, {fed(counting({2})), list({std::int64_t{1} << 62})}), Contains("limit"));
}

TEST_CASE("Pad in each mode, with borders wider than the tensor") {
  const auto pad = [](const char* mode, const shape& pads) {
    return run_node("Pad", {{"mode", mode}}, {fed(ints({3}, {1, 2, 3})), list(pads)});
  };
  CHECK(pad("constant", {1, -1}) == ints({3}, {0, 1, 2}));
  CHECK(pad("edge", {2, 1}) == ints({6}, {1, 1, 1, 2, 3, 3}));
  CHECK(pad("reflect", {4, 1}) == ints({8}, {1, 2, 3, 2, 1, 2, 3, 2}));
  CHECK(pad("wrap", {4, 1}) == ints({8}, {3, 1, 2, 3, 1, 2, 3, 1}));
  CHECK(run_node("Pad", {{"mode", "edge"}}, {fed(counting({1, 2})), list({1, 1, 0, 0})}) ==
        ints({2, 3}, {0, 0, 1, 0, 0, 1}));
  CHECK(run_node("CenterCropPad", {}, {fed(ints({1, 4}, {1, 2, 3, 4})), list({2, 1})}) == ints({2, 1}, {2, 0}));
  CHECK_THROWS_WITH(pad("edge", {-3, 1}), Contains("no element to pad from"));
  CHECK_THROWS_WITH(pad("mirror", {1, 1}), Contains("'mode'"));
}

TEST_CASE("Pad fills codes with the zero point, or with the code that it is given") {
  const auto codes = test::codes_of<quint<8>>(0.1F, 100);
  const auto x = fed(bytes({1}, {7}), codes);
  CHECK(run_node("Pad", {}, {x, list({1, 0})}, codes) == bytes({2}, {100, 7}));
  CHECK(run_node("Pad", {}, {x, list({0, 1}), test::stored(bytes({}, {110}), codes)}, codes) == bytes({2}, {7, 110}));
}

TEST_CASE("results that follow from shapes") {
  using detail::scalar_tensor;
  const auto x = fed(counting({2, 3, 4}));
  CHECK(run_node("Shape", {{"start", std::int64_t{-2}}}, {x}) == detail::vector_tensor(shape{3, 4}));
  CHECK(run_node("Size", {}, {x}) == scalar_tensor(std::int64_t{24}));
  CHECK(run_node("ConstantOfShape", {{"value", detail::share(ints({1}, {7}))}}, {list({3})}) == ints({3}, {7, 7, 7}));
  CHECK(run_node("EyeLike", {{"k", std::int64_t{1}}}, {fed(counting({2, 3}))}) == ints({2, 3}, {0, 1, 0, 0, 0, 1}));
  CHECK(run_node("CastLike", {}, {fed(scalar_tensor(2.5F)), x}) == ints({}, {2}));

  const auto range = [](auto start, auto limit, auto delta) {
    return run_node("Range", {}, {fed(scalar_tensor(start)), fed(scalar_tensor(limit)), fed(scalar_tensor(delta))});
  };
  CHECK(range(10, 3, -3) == ints({3}, {10, 7, 4}));
  CHECK(range(1.0F, 2.0F, 0.5F) == detail::vector_tensor<float>({1, 1.5F}));
  CHECK_THROWS_WITH(range(0, 1, 0), Contains("no end"));
  CHECK_THROWS_WITH(range(0.0F, 1e30F, 1.0F), Contains("limit"));
}

TEST_CASE("a Transpose moves past these operators") {
  check_layout_rule("Concat", along(-1), {});
  check_layout_rule("Split", along(1), {list({3})});
  check_layout_rule("Slice", {}, {list({1, 1}), list({2, 3})});
  check_layout_rule("Slice", {}, {list({1}), list({3}), list({-1})});
  check_layout_rule("Tile", {}, {list({1, 2, 3})});
  check_layout_rule("Pad", {}, {list({0, 1, 2, 3, 0, 1})});
  check_layout_rule("Pad", {}, {list({1, 2}), {}, list({0})});
  check_layout_rule("CenterCropPad", {}, {list({3, 1, 6})});
  check_layout_rule("Gather", along(2), {list({3, 0})});
}

TEST_CASE("gathers pick by index, counting negative ones from the end") {
  const auto x = fed(counting({2, 3}));
  CHECK(run_node("Gather", along(1), {x, fed(ints({1, 2}, {-1, 0}))}) == ints({2, 1, 2}, {2, 0, 5, 3}));
  CHECK(run_node("Gather", {}, {x, fed(ints({}, {1}))}) == ints({3}, {3, 4, 5}));
  CHECK(run_node("GatherElements", along(0), {x, fed(ints({1, 2}, {1, -2}))}) == ints({1, 2}, {3, 1}));
  CHECK(run_node("GatherND", {}, {x, fed(ints({2, 2}, {1, 2, 0, 1}))}) == ints({2}, {5, 1}));
  CHECK(run_node("GatherND", {{"batch_dims", std::int64_t{1}}}, {x, fed(ints({2, 1}, {2, 0}))}) == ints({2}, {2, 3}));
}

TEST_CASE("an index outside its axis is an error, not a stray read or write") {
  const auto x = fed(counting({3}));
  const auto wild = fed(ints({1}, {3}));
  const Contains message("the index 3 is outside an axis of 3");
  CHECK_THROWS_WITH(run_node("Gather", {}, {x, wild}), message);
  CHECK_THROWS_WITH(run_node("GatherElements", {}, {x, wild}), message);
  CHECK_THROWS_WITH(run_node("GatherND", {}, {x, wild}), message);
  CHECK_THROWS_WITH(run_node("ScatterElements", {}, {x, wild, wild}), message);
  CHECK_THROWS_WITH(run_node("ScatterND", {}, {x, wild, fed(ints({}, {0}))}), message);
  CHECK_THROWS_WITH(run_node("ReverseSequence", {}, {fed(counting({2, 1})), wild}), Contains("the length 3"));
  CHECK_THROWS_WITH(run_node("TensorScatter", along(1), {fed(counting({1, 3})), fed(counting({1, 1})), wild}),
                    Contains("the write index 3"));
}

TEST_CASE("scatters, with each reduction") {
  const auto scatter = [](const char* reduction) {
    return run_node("ScatterElements", {{"reduction", reduction}},
                    {fed(ints({2}, {2, 9})), fed(ints({2}, {0, 0})), fed(ints({2}, {-7, 4}))});
  };
  CHECK(scatter("none") == ints({2}, {4, 9}));
  CHECK(scatter("add") == ints({2}, {-1, 9}));
  CHECK(scatter("mul") == ints({2}, {-56, 9}));
  CHECK(scatter("max") == ints({2}, {4, 9}));
  CHECK(scatter("min") == ints({2}, {-7, 9}));
  CHECK(scatter("mean") == ints({2}, {-1, 9}));
  CHECK(run_node("ScatterND", {}, {fed(counting({2, 2})), fed(ints({1}, {1})), fed(ints({2}, {7, 8}))}) ==
        ints({2, 2}, {0, 1, 7, 8}));
  CHECK(run_node("TensorScatter", {{"axis", std::int64_t{1}}, {"mode", "circular"}},
                 {fed(counting({1, 3})), fed(ints({1, 2}, {7, 8})), list({2})}) == ints({1, 3}, {8, 1, 7}));
}

TEST_CASE("a scatter sums codes about their zero point, and saturates only the total") {
  const auto codes = test::codes_of<quint<8>>(1, 100);
  CHECK(run_node("ScatterElements", {{"reduction", "add"}},
                 {fed(bytes({2}, {200, 200}), codes), list({0, 0, 1}), fed(bytes({3}, {200, 10, 200}), codes)},
                 codes) == bytes({2}, {210, 255}));
}

TEST_CASE("OneHot, Trilu and ReverseSequence") {
  CHECK(run_node("OneHot", along(0), {fed(ints({3}, {-1, 0, 5})), list({2}), fed(ints({2}, {3, 8}))}) ==
        ints({2, 3}, {3, 8, 3, 8, 3, 3}));
  const tensor x = ints({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(run_node("Trilu", {}, {fed(x), list({1})}) == ints({2, 3}, {0, 2, 3, 0, 0, 6}));
  CHECK(run_node("Trilu", {{"upper", std::int64_t{0}}}, {fed(x)}) == ints({2, 3}, {1, 0, 0, 4, 5, 0}));
  CHECK(run_node("ReverseSequence", {}, {fed(x), list({2, 1, 0})}) == ints({2, 3}, {4, 2, 3, 1, 5, 6}));
}

TEST_CASE("outputs whose size depends on the data") {
  using detail::vector_tensor;
  CHECK(run_node("NonZero", {}, {fed(bytes({2, 2}, {9, 0, 9, 3}), test::codes_of<quint<8>>(1, 9))}) ==
        tensor({2, 2}, shape{0, 1, 1, 1}));
  CHECK(run_node("Compress", along(1), {fed(counting({2, 3})), fed(vector_tensor<bool>({false, true}))}) ==
        ints({2, 1}, {1, 4}));

  test::node_case unique{"Unique", {}, {fed(vector_tensor<float>({2, -1, 2, -3}))}, {{}, {}, {}, {}}};
  CHECK(unique.run() == std::vector{vector_tensor<float>({-3, -1, 2}), vector_tensor(shape{3, 1, 0}),
                                    vector_tensor(shape{2, 1, 2, 0}), vector_tensor(shape{1, 1, 2})});
  unique.attributes["sorted"] = std::int64_t{0};
  CHECK(unique.run()[0] == vector_tensor<float>({2, -1, -3}));
}

}  // namespace requant::ops_movement_tests
