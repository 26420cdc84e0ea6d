#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/runtime/isas.hpp>

#include "support/archs.hpp"
#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::ops_arithmetic_tests {
namespace {

using test::fed;
using floats = std::vector<float>;
constexpr std::int64_t yes = 1;

floats pooled(const std::string& op, attribute_map attributes, const floats& x) {
  return detail::to_vector<float>(test::run_node(op, std::move(attributes), {fed(tensor({1, std::ssize(x), 1}, x))}));
}

TEST_CASE("windows over padding, gaps and a ragged end") {
  const floats x{-6, -3, -9, -12, -15};
  const attribute_map padded{
      {"kernel_shape", shape{3}}, {"strides", shape{2}}, {"pads", shape{1, 0}}, {"ceil_mode", yes}};
  attribute_map counting = padded;
  counting["count_include_pad"] = yes;
  CHECK(pooled("MaxPool", padded, x) == floats{-3, -3, -12});
  CHECK(pooled("AveragePool", padded, x) == floats{-4.5F, -8, -13.5F});
  CHECK(pooled("AveragePool", counting, x) == floats{-3, -8, -13.5F});
  CHECK(pooled("MaxPool", {{"kernel_shape", shape{2}}, {"dilations", shape{3}}}, x) == floats{-6, -3});
  CHECK(pooled("MaxPool", {{"kernel_shape", shape{2}}, {"auto_pad", "SAME_LOWER"}}, x) == floats{-6, -3, -3, -9, -12});
  CHECK(pooled("GlobalAveragePool", {}, x) == floats{-9});
  CHECK(pooled("GlobalMaxPool", {}, x) == floats{-3});
}

TEST_CASE("bad windows are refused") {
  CHECK_THROWS_WITH(pooled("MaxPool", {{"kernel_shape", shape{3}}}, {1, 2}), doctest::Contains("does not fit"));
  CHECK_THROWS_WITH(pooled("MaxPool", {}, {1, 2}), doctest::Contains("'kernel_shape' is missing"));
  CHECK_THROWS_WITH(pooled("AveragePool", {{"kernel_shape", shape{1}}, {"strides", shape{0}}}, {1, 2}),
                    doctest::Contains("'strides' cannot hold 0"));
}

TEST_CASE("MaxPool tells where its maxima are, counting channels first") {
  const tensor x({1, 2, 2, 2}, floats{1, 8, 9, 2, 3, 8, 4, 0});
  test::node_case subject{"MaxPool", {{"kernel_shape", shape{2, 2}}}, {fed(x)}, {std::nullopt, std::nullopt}};
  CHECK(detail::to_vector<std::int64_t>(subject.run()[1]) == shape{1, 4});
  subject.attributes["storage_order"] = yes;
  CHECK(detail::to_vector<std::int64_t>(subject.run()[1]) == shape{2, 4});
}

/// Checks that a node on codes is within `steps` of the node on the numbers they stand for, on every instruction set.
void check_against_float(test::node_case subject, const tensor& codes, const quantization& x, const quantization& y,
                         float steps) {
  subject.inputs[0] = fed(detail::dequantize_tensor(codes, x));
  subject.options.instruction_set = isa::scalar;
  const tensor expected = subject.run().front();
  const auto low = static_cast<float>(y.per_tensor().dequantize(y.codes.min));
  const auto high = static_cast<float>(y.per_tensor().dequantize(y.codes.max));

  test::node_case on_codes = subject;
  on_codes.inputs[0] = fed(codes, x);
  on_codes.outputs = {y};
  const tensor result = on_codes.run().front();
  float worst = 0;
  for (std::size_t i = 0; const float real : detail::to_vector<float>(detail::dequantize_tensor(result, y))) {
    worst = std::max(worst, std::abs(real - std::clamp(expected.values<float>()[i++], low, high)));
  }
  CHECK(worst / y.per_tensor().scale <= steps);
  for (const isa set : available_isas()) {
    subject.options.instruction_set = on_codes.options.instruction_set = set;
    CHECK(subject.run().front() == expected);
    CHECK(on_codes.run().front() == result);
  }
}

test::node_case node_of(const std::string& op, const attribute_map& attributes) {
  return {op, attributes, std::vector<test::argument>(1)};
}

template <class Q>
tensor any_codes(test::random_source& random, const shape& extents) {
  return tensor(extents, random.codes<Q>(detail::element_count(extents)));
}

TEST_CASE_TEMPLATE("pooled codes follow pooled floats in one to three axes", Q, qint<8>, quint<8>, qint<16>,
                   quint<16>) {
  test::random_source random(Q::bits);
  const quantization x = test::codes_of<Q>(0.25F, 5);
  const quantization y = test::codes_of<qint<16>>(Q::bits == 8 ? 0.01F : 0.3F, -7);
  for (std::size_t trial = 0; trial < 18; ++trial) {
    const auto some = [&](std::size_t count, std::int64_t low, std::int64_t high) {
      shape numbers(count * (1 + trial % 3));
      std::ranges::generate(numbers, [&] { return random.integer(low, high); });
      return numbers;
    };
    shape extents = some(1, 5, 7);
    extents.insert(extents.begin(), 2);
    extents.push_back(random.integer(1, trial % 3 == 2 ? 9 : 40));
    const tensor codes = any_codes<Q>(random, extents);
    attribute_map window{{"kernel_shape", some(1, 2, 3)},
                         {"strides", some(1, 1, 3)},
                         {"dilations", some(1, 1, 2)},
                         {"pads", some(2, 0, 1)},
                         {"ceil_mode", random.integer(0, 1)}};
    CAPTURE(trial);
    check_against_float(node_of("MaxPool", window), codes, x, x, 0);
    check_against_float(node_of("GlobalMaxPool", {}), codes, x, x, 0);
    window["count_include_pad"] = random.integer(0, 1);
    check_against_float(node_of("AveragePool", window), codes, x, y, 0.51F);
    check_against_float(node_of("GlobalAveragePool", {}), codes, x, y, 0.51F);
  }
}

TEST_CASE("a sum past 32 bits does not wrap") {
  const quantization x = test::codes_of<quint<16>>(1);
  const tensor codes({1, 300, 300, 1}, std::vector<std::uint16_t>(90'000, 65'000));
  CHECK(test::run_node("GlobalAveragePool", {}, {fed(codes, x)}, x).values<std::uint16_t>()[0] == 65'000);
}

floats resized(attribute_map attributes, const floats& x, std::int64_t size, const floats& roi = {}) {
  const std::vector inputs{fed(detail::vector_tensor(x)), test::stored(detail::vector_tensor(roi)), test::argument{},
                           test::stored(detail::vector_tensor(shape{size}))};
  return detail::to_vector<float>(test::run_node("Resize", std::move(attributes), inputs));
}

TEST_CASE("Resize samples where each mode says") {
  const std::string where = "coordinate_transformation_mode";
  CHECK(resized({}, {1, 2, 3, 4}, 2) == floats{1, 3});
  CHECK(resized({{"nearest_mode", "round_prefer_ceil"}}, {1, 2, 3, 4}, 2) == floats{2, 4});
  CHECK(resized({{"nearest_mode", "floor"}, {where, "asymmetric"}}, {1, 2}, 6) == floats{1, 1, 1, 2, 2, 2});
  CHECK(resized({{"mode", "linear"}}, {0, 4}, 4) == floats{0, 1, 3, 4});
  CHECK(resized({{"mode", "linear"}, {where, "align_corners"}}, {0, 4}, 5) == floats{0, 1, 2, 3, 4});
  CHECK(resized({{"mode", "linear"}, {"antialias", yes}}, {0, 8, 16, 64}, 2) == floats{5, 39});
  CHECK(resized({{"mode", "cubic"}, {"cubic_coeff_a", -0.5F}}, {0, 16, 32, 0}, 1) == floats{27});
  CHECK(resized({{"mode", "linear"}, {where, "tf_crop_and_resize"}, {"extrapolation_value", 9.0F}}, {0, 2, 4}, 3,
                {0.25F, 1.25F}) == floats{1, 3, 9});
  CHECK_THROWS_WITH(resized({{"mode", "area"}}, {1}, 2), doctest::Contains("attribute 'mode' cannot be 'area'"));
}

TEST_CASE_TEMPLATE("resized codes follow resized floats", Q, quint<8>, qint<16>) {
  test::random_source random(3);
  const quantization x = test::codes_of<Q>(0.25F, 5);
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    for (const floats& scales : {floats{2, 2}, floats{0.3F, 1.7F}, floats{1, 1}}) {
      const attribute_map attributes{{"mode", mode}, {"axes", shape{2, 1}}, {"antialias", yes}};
      test::node_case subject = node_of("Resize", attributes);
      subject.inputs.resize(2);
      subject.inputs.push_back(test::stored(detail::vector_tensor(scales)));
      CAPTURE(mode);
      check_against_float(subject, any_codes<Q>(random, {2, 5, 11, 3}), x, x, mode == "nearest" ? 0 : 0.52F);
    }
  }
}

}  // namespace
}  // namespace requant::ops_arithmetic_tests
