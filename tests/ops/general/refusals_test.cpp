#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include "support/literals.hpp"
#include "support/nodes.hpp"

namespace requant::test::ops_general_tests {
namespace {

struct refusal {
  node_case subject;
  const char* complaint;
};

void check_refusals(const std::vector<refusal>& refusals) {
  for (const refusal& expected : refusals) {
    INFO(expected.subject.op);
    CHECK_THROWS_WITH_AS(expected.subject.run(), doctest::Contains(expected.complaint), error);
  }
}

argument zeros(dtype type, shape extents) { return fed(tensor(type, std::move(extents))); }
argument reals(shape extents) { return zeros(dtype::float32, std::move(extents)); }

template <quantized_integer Q = quint<8>>
argument coded(shape extents, float scale = 1, std::int32_t zero_point = 0) {
  return fed(tensor(dtype_of<storage_t<Q>>, std::move(extents)), codes_of<Q>(scale, zero_point));
}

const quantization byte_codes = codes_of<quint<8>>(1);
const std::optional<quantization> no_codes;

}  // namespace

TEST_CASE("an output cannot have codes where its operator writes something else") {
  const argument one = stored(longs({1}, {1}));
  const attribute_map two_taps{{"kernel_shape", shape{2}}};
  check_refusals({
      {{"Concat", {}, {reals({4}), reals({4})}, {byte_codes}}, "output 0 is float32 and cannot hold codes of uint8"},
      {{"Gather", {}, {coded<qint<16>>({4}), one}, {byte_codes}}, "output 0 is int16 and cannot hold codes of uint8"},
      {{"TopK", {}, {coded({4}), one}, {byte_codes, byte_codes}}, "output 1 is int64 and cannot hold codes"},
      {{"MaxPool", two_taps, {coded({1, 4, 1})}, {byte_codes, byte_codes}}, "output 1 is int64 and cannot hold codes"},
      {{"DivMod", {}, {zeros(dtype::uint8, {4}), zeros(dtype::uint8, {4})}, {no_codes, byte_codes}},
       "output 1 is uint8 and cannot hold codes"},
      {{"HeatmapMaxKeypoint", {}, {coded({1, 2, 2, 1}), coded({1, 4})}, {byte_codes, no_codes}},
       "output 1 must be quantized"},
  });
}

TEST_CASE("codes that a form cannot compute with are refused") {
  const quantization by_row{{affine{1}, affine{2}}, quint<8>::codes};
  const attribute_map sums{{"reduction", "add"}};
  check_refusals({
      {{"ArgMax", {}, {fed(tensor(dtype::uint8, {2, 3}), by_row)}}, "expected one scale for the whole tensor"},
      {{"ArgMax", {}, {coded<qint<48>>({2})}}, "expected codes of up to 32 bits"},
      {{"AdaptivePool", {}, {coded<qint<32>>({1, 2, 2, 1})}, {byte_codes}}, "input 0 has codes of 32 bits"},
      {{"Less", {}, {coded<qint<20>>({2}, 1, INT32_MAX), coded({2})}}, "an input has more than 20 bits"},
      {{"Pow", {}, {zeros(dtype::int64, {2}), coded({2})}}, "the exponent is quantized"},
      {{"Pow", {}, {coded({2}, 0x1p-100F), coded({2})}, {byte_codes}}, "is too small"},
      {{"ScatterElements",
        sums,
        {coded<qint<48>>({2}), zeros(dtype::int64, {1}), coded<qint<48>>({1})},
        {codes_of<qint<48>>(1)}},
       "expected codes of up to 16 bits"},
      {{"GetValidCount", {}, {reals({1, 2, 1}), coded<qint<48>>({4})}, {no_codes, no_codes, no_codes}},
       "input 1 must hold real numbers"},
  });
}

TEST_CASE("axes and extents must be plain integers") {
  const argument two_reals = stored(floats({1}, {2}));
  check_refusals({
      {{"ReduceSum", {}, {coded({2, 3}), stored(list<std::uint8_t>({1}), codes_of<quint<8>>(1, 1))}, {byte_codes}},
       "input 1 must hold integers"},
      {{"Resize", {}, {reals({4}), {}, {}, two_reals}}, "input 3 must hold integers"},
      {{"Col2Im", {}, {reals({1, 2, 1}), two_reals, stored(longs({1}, {2}))}}, "input 1 must hold integers"},
  });
}

TEST_CASE("absurd attributes are refused before they cost time or memory") {
  constexpr std::int64_t vast = std::int64_t{1} << 30;
  const attribute_map wide_window{{"kernel_shape", shape{vast, 4}}, {"pads", shape{vast, 4, 0, 0}}};
  const attribute_map fine_bins{{"lower", 1.0F}, {"upper", 1.0000001F}, {"bins", 1 << 20}, {"includes_upper", 0}};
  const attribute_map far_apart{{"strides", shape{vast}}, {"pads", shape{vast, 0}}};
  check_refusals({
      {{"AveragePool", wide_window, {reals({1, 1, 1, 1})}}, "attribute 'kernel_shape' is past the limit"},
      {{"Histogram", fine_bins, {reals({1, 2})}}, "floats cannot tell apart the edges"},
      {{"DeformedPatches", far_apart, {reals({1, 1, 1}), reals({1, 2, 1}), stored(longs({1}, {1}))}},
       "the padded image is wider"},
      {{"Unique", {{"axis", 0}}, {reals({vast, 0})}}, "slices, all empty"},
      {{"Gelu", {{"approximate", "sigmoid"}}, {reals({2})}}, "attribute 'approximate' cannot be 'sigmoid'"},
  });
}

TEST_CASE("a node cannot leave out the output that its others follow from") {
  const std::vector<node_case> cases{
      {"MaxPool", {{"kernel_shape", shape{2}}}, {zeros(dtype::int64, {1, 4, 1})}, {no_codes, no_codes}},
      {"LayerNormalization", {}, {reals({2, 3}), reals({3})}, {no_codes, no_codes}},
  };
  for (const node_case& subject : cases) {
    graph model = subject.make_graph();
    model.nodes.front().outputs.front() = no_value;
    model.outputs.erase(model.outputs.begin());
    CHECK_THROWS_WITH_AS(session(model).run(subject.fed_inputs()), doctest::Contains("output 0 is missing"), error);
  }
}

TEST_CASE("operands of unusual types are converted before a loop reads them") {
  const argument flags = fed(truths({2}, {true, false}));
  CHECK(run_node("Pow", {}, {fed(longs({2}, {5, 7})), flags}) == longs({2}, {5, 1}));
  CHECK(run_node("Repeat", {{"length", 2}}, {fed(longs({2}, {5, 7})), flags}) == longs({2}, {5, 0}));
  const tensor fractions({1, 2}, std::vector{0.25, 0.75});
  CHECK(run_node("Histogram", {{"bins", 2}}, {fed(fractions)}) == longs({1, 2}, {1, 1}));
}

TEST_CASE("a view of a constant is that constant, whatever else the node reads") {
  const tensor given = floats({3}, {1, 2, 3});
  CHECK(run_node("Identity", {}, {stored(given), reals({1})}) == given);
}

}  // namespace requant::test::ops_general_tests
