#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include <requant/passes/normalisations.hpp>
#include <requant/passes/pattern.hpp>

#include "support/nodes.hpp"

namespace requant::ops_normalisation_tests {
namespace {

using floats = std::vector<float>;
using bytes = std::vector<std::uint8_t>;
using test::codes_of;
using test::fed;
using test::run_node;
using test::stored;

bool is_near(const tensor& found, const floats& expected) {
  return std::ranges::equal(found.values<float>(), expected, [](float a, float b) { return std::abs(a - b) < 1e-4F; });
}

attribute_map along(std::int64_t axis) { return {{"axis", axis}}; }

/// With this scale, each code doubles an exponential.
const float ln2 = std::log(2.0F);

}  // namespace

TEST_CASE("Softmax and LogSoftmax work along any axis") {
  const tensor codes({2, 3}, bytes{0, 1, 4, 2, 1, 4});
  const tensor reals({2, 3}, floats{0, ln2, 4 * ln2, 2 * ln2, ln2, 4 * ln2});
  CHECK(is_near(run_node("Softmax", along(0), {fed(reals)}), {0.2F, 0.5F, 0.5F, 0.8F, 0.5F, 0.5F}));
  CHECK(run_node("Softmax", along(0), {fed(codes, codes_of<quint<8>>(ln2))}, codes_of<quint<8>>(0.01F)) ==
        tensor({2, 3}, bytes{20, 50, 50, 80, 50, 50}));
  CHECK(run_node("Softmax", {}, {fed(codes, codes_of<quint<8>>(ln2))}, codes_of<quint<16>>(1.0F / (19 * 22))) ==
        tensor({2, 3}, std::vector<std::uint16_t>{22, 44, 352, 76, 38, 304}));

  CHECK(is_near(run_node("LogSoftmax", along(0), {fed(reals)}), {-1.6094F, -ln2, -ln2, -0.2231F, -ln2, -ln2}));
  CHECK(run_node("LogSoftmax", along(0), {fed(codes, codes_of<quint<8>>(ln2))}, codes_of<quint<8>>(0.01F, 200)) ==
        tensor({2, 3}, bytes{39, 131, 131, 178, 131, 131}));
}

TEST_CASE("a Softmax mask is broadcast, and a row that it empties is uniform, or NaN if it adds minus infinity") {
  const tensor codes({2, 2, 2}, bytes{0, 2, 255, 0, 0, 2, 2, 0});
  const auto masked = [&](std::int64_t axis, shape extents, const std::vector<bool>& keep) {
    const std::vector inputs{fed(codes, codes_of<quint<8>>(ln2)), fed(tensor(std::move(extents), keep))};
    return detail::to_vector<std::uint8_t>(run_node("Softmax", along(axis), inputs, codes_of<quint<8>>(0.1F)));
  };
  CHECK(masked(-1, {2, 1, 2}, {false, true, true, true}) == bytes{0, 10, 0, 10, 2, 8, 8, 2});
  CHECK(masked(-1, {2, 2}, {true, true, false, true}) == bytes{2, 8, 0, 10, 2, 8, 0, 10});
  CHECK(masked(-1, {2, 1, 1}, {false, true}) == bytes{5, 5, 5, 5, 2, 8, 8, 2});
  CHECK(masked(1, {2, 2}, {true, true, false, true}) == bytes{10, 8, 0, 2, 10, 8, 0, 2});

  constexpr float never = -std::numeric_limits<float>::infinity();
  const tensor reals({3, 2}, floats{0, ln2, 900, 0, 1, 2});
  const tensor added({3, 2}, floats{0, ln2, never, 0, never, never});
  const tensor kept({3, 2}, std::vector{true, true, false, true, false, false});
  const floats shares = detail::to_vector<float>(run_node("Softmax", {}, {fed(reals), fed(added)}));
  CHECK(is_near(tensor({4}, floats(shares.begin(), shares.begin() + 4)), {0.2F, 0.8F, 0, 1}));
  CHECK((std::isnan(shares[4]) && std::isnan(shares[5])));
  CHECK(is_near(run_node("Softmax", {}, {fed(reals), fed(kept)}), {1 / 3.0F, 2 / 3.0F, 0, 1, 0.5F, 0.5F}));
}

TEST_CASE("each normalisation takes its statistics over its own elements") {
  const tensor codes({1, 2, 2}, bytes{11, 12, 17, 24});
  const tensor reals({1, 2, 2}, floats{1, 2, 7, 14});
  const tensor scale({2}, floats{1, 2});
  const tensor bias({2}, floats{0, 5});
  const auto check = [&](const std::string& op, const attribute_map& attributes, const floats& expected) {
    INFO(op);
    CHECK(is_near(run_node(op, attributes, {fed(reals), fed(scale), fed(bias)}), expected));
    const auto out = codes_of<qint<16>>(1e-3F, 9);
    const std::vector inputs{fed(codes, codes_of<quint<8>>(1, 10)), stored(scale),
                             stored(tensor({2}, bytes{0, 10}), codes_of<quint<8>>(0.5F))};
    std::vector<std::int64_t> rounded;
    for (const float real : expected) {
      rounded.push_back(out.per_tensor().quantize(real, out.codes));
    }
    CHECK(detail::to_vector<std::int64_t>(run_node(op, attributes, inputs, out)) == rounded);
  };
  check("LayerNormalization", {{"epsilon", 3.75F}}, {-0.25F, 5.5F, -0.875F, 6.75F});  // variances 0.25 and 12.25
  check("LayerNormalization", {{"axis", 1}, {"epsilon", 73.5F}}, {-0.5F, 4.2F, 0.1F, 6.6F});  // mean 6, variance 26.5
  check("RMSNormalization", {{"axis", 1}, {"epsilon", 37.5F}}, {0.1F, 5.4F, 0.7F, 7.8F});     // mean square 62.5
  check("GroupNormalization", {{"num_groups", 2}, {"epsilon", 0.0F}}, {-1, 3, 1, 7});
}

TEST_CASE("LayerNormalization gives its statistics, and takes a scale for each row") {
  const test::node_case layer{"LayerNormalization",
                              {{"epsilon", 0.0F}},
                              {fed(tensor({2, 2}, floats{1, 2, 7, 15})), fed(tensor({2, 1}, floats{3, 5}))},
                              {std::nullopt, std::nullopt, std::nullopt}};
  const std::vector<tensor> outputs = layer.run();
  CHECK(is_near(outputs[0], {-3, 3, -5, 5}));
  CHECK(is_near(outputs[1], {1.5F, 11}));
  CHECK(is_near(outputs[2], {2, 0.25F}));
}

TEST_CASE("Hypot keeps small magnitudes beside large ones") {
  using words = std::vector<std::int16_t>;
  const auto a = fed(tensor({5}, words{0, 3, -1, 15000, -32768}), codes_of<qint<16>>(1));
  const auto b = fed(tensor({5}, words{0, -2, 1, 10000, 32767}), codes_of<qint<16>>(2));
  CHECK(run_node("Hypot", {}, {a, b}, codes_of<quint<16>>(0.5F, 1)) ==
        tensor({5}, std::vector<std::uint16_t>{1, 11, 5, 50001, 65535}));
}

TEST_CASE("the root of two squares becomes Hypot") {
  graph model;
  const value_id a = model.add_input("a", dtype::float32, shape{2});
  const value_id b = model.add_input("b", dtype::float32, shape{2});
  const auto add = [&](const std::string& op, std::vector<value_id> inputs) {
    const value_id output = model.add_value({.name = op, .extents = shape{2}});
    model.nodes.push_back({op, op, std::move(inputs), {output}});
    return output;
  };
  const value_id two = model.add_constant("two", detail::scalar_tensor(2.0F));
  model.outputs = {add("Sqrt", {add("Add", {add("Mul", {a, a}), add("Pow", {b, two})})})};

  REQUIRE(detail::apply_patterns(model, builtin_operators(), std::array<detail::pattern, 1>{detail::recognise_hypot}));
  CHECK(model.nodes.back().op == "Hypot");
  const std::vector inputs{tensor({2}, floats{3, -5}), tensor({2}, floats{4, 12})};
  CHECK(is_near(session(model).run(inputs).front(), {5, 13}));
}

TEST_CASE("normalisations refuse operands that do not fit") {
  const auto x = fed(tensor(dtype::float32, {1, 6}));
  const auto six = fed(tensor(dtype::float32, {6}));
  const auto four = fed(tensor(dtype::float32, {4}));
  CHECK_THROWS_WITH(run_node("Softmax", along(2), {x}), doctest::Contains("axis 2"));
  CHECK_THROWS_WITH(run_node("Softmax", {}, {x, four}), doctest::Contains("mask"));
  CHECK_THROWS_WITH(run_node("LayerNormalization", {}, {x, six, four}), doctest::Contains("bias"));
  CHECK_THROWS_WITH(run_node("RMSNormalization", {{"epsilon", -1.0F}}, {x, six}), doctest::Contains("'epsilon'"));
  CHECK_THROWS_WITH(run_node("GroupNormalization", {{"num_groups", 4}}, {x, six}), doctest::Contains("'num_groups'"));
}

}  // namespace requant::ops_normalisation_tests
