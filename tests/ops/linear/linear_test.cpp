#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/runtime/isas.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::ops_linear_tests {

using doctest::Contains;
using test::codes_of;
using test::fed;
using test::run_node;
using test::stored;

namespace {

tensor floats(shape extents, const std::vector<float>& values) { return {std::move(extents), values}; }

tensor random_codes(test::random_source& random, const shape& extents, const quantization& quantized) {
  const std::int64_t margin = (quantized.codes.max - quantized.codes.min) / 8;  // so that the ends are common
  std::vector<std::int64_t> codes(detail::element_count(extents));
  for (std::int64_t& code : codes) {
    code = quantized.codes.clamp(random.integer(quantized.codes.min - margin, quantized.codes.max + margin));
  }
  return detail::converted(tensor(extents, codes), quantized.storage());
}

/// Checks that a quantized node is within one code of its float form, and the same on every ISA and count of threads.
void check_against_float(test::node_case subject) {
  test::node_case reference{subject.op, subject.attributes};
  for (const test::argument& given : subject.inputs) {
    reference.inputs.push_back({detail::dequantize_tensor(*given.contents, *given.quantized), {}, given.is_constant});
  }
  const tensor rounded = detail::quantize_tensor(reference.run().front(), *subject.outputs.front());
  const tensor result = subject.run().front();
  REQUIRE(result.extents() == rounded.extents());
  const auto expected = detail::to_vector<std::int32_t>(rounded);
  CHECK(std::ranges::equal(detail::to_vector<std::int32_t>(result), expected,
                           [](std::int32_t a, std::int32_t b) { return a - b <= 1 && b - a <= 1; }));
  CHECK(std::ranges::min(expected) < std::ranges::max(expected));

  thread_pool pool(2);
  for (const isa set : available_isas()) {
    subject.options.instruction_set = set;
    subject.options.threads = set == isa::sse2 ? nullptr : &pool;
    CHECK(subject.run().front() == result);
  }
}

quantization per_channel(code_range codes, std::size_t channels, float scale, std::int32_t zero_point = 0) {
  quantization made{.codes = codes};
  for (std::size_t channel = 0; channel < channels; ++channel) {
    made.maps.push_back({scale * static_cast<float>(4 + channel % 5) / 4, zero_point});
  }
  return made;
}

}  // namespace

TEST_CASE("Conv slides over a padded sequence, adds its bias and clamps") {
  const attribute_map attributes{{"pads", shape{1, 0}}, {"strides", shape{2}}, {"min", 0.0F}};
  const std::vector inputs{fed(floats({1, 5, 1}, {1, 2, 3, 4, 5})), stored(floats({2, 2, 1}, {1, 10, 1, -2})),
                           stored(floats({2}, {0.5F, 5}))};
  CHECK(run_node("Conv", attributes, inputs) == floats({1, 3, 2}, {10.5F, 3, 32.5F, 1, 54.5F, 0}));
}

TEST_CASE("Conv takes weights that are known only at run time") {
  const auto y = run_node("Conv", {{"group", std::int64_t{2}}},
                          {fed(floats({1, 1, 2, 2}, {1, 2, 3, 4})), fed(floats({2, 1, 2, 1}, {1, 10, 100, 1000}))});
  CHECK(y == floats({1, 1, 1, 2}, {31, 4200}));
}

TEST_CASE("ConvTranspose adds a copy of the kernel for each input") {
  const std::vector inputs{fed(floats({1, 3, 1}, {1, 2, 3})), stored(floats({1, 3, 1}, {1, 10, 100}))};
  const auto run = [&](attribute_map attributes) {
    attributes.emplace("strides", shape{2});
    return detail::to_vector<float>(run_node("ConvTranspose", attributes, inputs));
  };
  CHECK(run({}) == std::vector<float>{1, 10, 102, 20, 203, 30, 300});
  CHECK(run({{"pads", shape{3, 1}}}) == std::vector<float>{20, 203, 30});
  CHECK(run({{"output_padding", shape{1}}}) == std::vector<float>{1, 10, 102, 20, 203, 30, 300, 0});
  CHECK(run({{"auto_pad", "SAME_UPPER"}}) == std::vector<float>{1, 10, 102, 20, 203, 30});
  CHECK(run({{"output_shape", shape{6}}}) == std::vector<float>{10, 102, 20, 203, 30, 300});
  CHECK(run({{"dilations", shape{2}}}) == std::vector<float>{1, 0, 12, 0, 123, 0, 230, 0, 300});
}

TEST_CASE("ConvTranspose keeps its groups and its two axes apart") {
  const auto y = run_node("ConvTranspose", {{"strides", shape{2, 2}}, {"group", std::int64_t{2}}},
                          {fed(floats({1, 1, 1, 2}, {1, 10})), stored(floats({2, 2, 2, 1}, {1, 2, 3, 4, 5, 6, 7, 8})),
                           stored(floats({2}, {0, 1}))});
  CHECK(y == floats({1, 2, 2, 2}, {1, 51, 2, 61, 3, 71, 4, 81}));
}

TEST_CASE("Linear rescales each channel by its own weights' scale") {
  const quantization weights{{{0.5F, 0}, {0.25F, 0}}, qint<8>::codes};
  const auto y = run_node("Linear", {{"max", 30.0F}},
                          {fed(tensor({2, 2}, std::vector<std::uint8_t>{3, 5, 21, 1}), codes_of<quint<8>>(1, 1)),
                           stored(tensor({2, 2}, std::vector<std::int8_t>{4, -1, 2, 3}), weights),
                           stored(tensor({2}, std::vector<std::int32_t>{2, -2}))},
                          codes_of<qint<8>>(0.5F, -100));
  // The sums are 6, 14 and 82, 38: the reals 3, 3.5 and 41, 9.5.
  CHECK(y == tensor({2, 2}, std::vector<std::int8_t>{-94, -93, -40, -81}));
}

TEST_CASE("a layer with no terms gives its bias") {
  CHECK(run_node("Linear", {}, {fed(floats({2, 0}, {})), stored(floats({1, 0}, {})), stored(floats({1}, {7}))}) ==
        floats({2, 1}, {7, 7}));
  const quantization unit = codes_of<qint<8>>(1);
  CHECK(run_node("Linear", {},
                 {fed(tensor(dtype::int8, {2, 0}), unit), stored(tensor(dtype::int8, {1, 0}), unit),
                  stored(tensor({1}, std::vector<std::int32_t>{7}))},
                 unit) == tensor({2, 1}, std::vector<std::int8_t>{7, 7}));
  CHECK(run_node("MatMul", {}, {fed(tensor(dtype::int8, {1, 0}), unit), fed(tensor(dtype::int8, {0, 1}), unit)},
                 unit) == tensor(dtype::int8, {1, 1}));
}

TEST_CASE("quantized layers follow their float forms at every width") {
  struct widths {
    quantization x;
    code_range weights;
    std::int32_t weight_zero;
    quantization y;
  };
  const std::vector<widths> cases{
      {codes_of<quint<8>>(0.01F, 100), qint<8>::codes, 0, codes_of<quint<8>>(0.3F, 120)},
      {codes_of<qint<8>>(0.01F, -3), quint<8>::codes, 131, codes_of<quint<16>>(0.002F, 30000)},
      {codes_of<quint<8>>(0.01F, 0), qint<4>::codes, 0, codes_of<qint<8>>(0.3F)},
      {codes_of<quint<6>>(0.04F, 20), qint<6>::codes, 0, codes_of<quint<6>>(1, 30)},
      {codes_of<quint<16>>(4e-5F, 0), qint<8>::codes, 0, codes_of<qint<8>>(0.5F)},
      {codes_of<qint<16>>(4e-5F, 900), qint<4>::codes, 0, codes_of<qint<16>>(0.002F)},
      {codes_of<quint<16>>(4e-5F, 11), qint<16>::codes, 0, codes_of<qint<16>>(0.002F, 5)},
  };
  test::random_source random(5);
  for (const widths& given : cases) {
    const quantization weights = per_channel(
        given.weights, 18, 2 / static_cast<float>(given.weights.max - given.weights.min), given.weight_zero);
    const quantization bias = codes_of<qint<32>>(0.001F);
    const auto check = [&](const std::string& op, const attribute_map& attributes, const shape& x, const shape& w) {
      INFO(op, ", ", given.weights.bits(), "-bit weights, ", given.x.codes.bits(), "-bit input");
      const tensor biases = detail::converted(random_codes(random, {18}, codes_of<qint<12>>(1)), dtype::int32);
      check_against_float({op,
                           attributes,
                           {fed(random_codes(random, x, given.x), given.x),
                            stored(random_codes(random, w, weights), weights), stored(biases, bias)},
                           {given.y}});
    };
    check("Linear", {{"min", -3.0F}}, {2, 7, 70}, {18, 70});
    check("Linear", {}, {135, 96}, {18, 96});
    check("Conv", {{"pads", shape{1, 1, 1, 1}}}, {1, 9, 10, 16}, {18, 3, 3, 16});
    check("Conv", {{"auto_pad", "SAME_UPPER"}, {"strides", shape{2, 2}}, {"group", std::int64_t{18}}}, {1, 9, 10, 18},
          {18, 5, 5, 1});
    check("ConvTranspose", {{"strides", shape{2, 3}}, {"pads", shape{1, 0, 0, 1}}, {"group", std::int64_t{2}}},
          {2, 3, 4, 10}, {18, 3, 2, 5});
  }
}

TEST_CASE("Linear takes 4-bit weights with a scale for each block") {
  test::random_source random(6);
  for (const bool are_multiples : {true, false}) {
    quantization weights{.codes = qint<4>::codes, .block_size = 32};
    for (std::size_t block = 0; block < 20 * 3; ++block) {
      const double steps = are_multiples ? static_cast<double>(random.integer(1, 16)) : random.real(1, 16);
      weights.maps.push_back({static_cast<float>((block % 3 == 0 ? 16 : steps) / 128), 0});
    }
    const quantization x = codes_of<quint<8>>(0.01F, 128);
    check_against_float(
        {"Linear",
         {},
         {fed(random_codes(random, {9, 80}, x), x), stored(random_codes(random, {20, 80}, weights), weights)},
         {codes_of<qint<8>>(0.1F)}});
  }
}

TEST_CASE("MatMul broadcasts its batches and takes vectors") {
  const tensor a = floats({2, 1, 1, 2}, {1, 2, 3, 4});
  const tensor b = floats({2, 2, 1}, {1, 10, 100, 1000});
  CHECK(run_node("MatMul", {}, {fed(a), fed(b)}) == floats({2, 2, 1, 1}, {21, 2100, 43, 4300}));
  CHECK(run_node("MatMul", {}, {fed(a), fed(floats({2}, {1, 10}))}) == floats({2, 1, 1}, {21, 43}));
  CHECK(run_node("MatMul", {{"transpose_b", std::int64_t{1}}, {"alpha", 0.5F}},
                 {fed(floats({2}, {2, 20})), fed(floats({3, 2}, {1, 2, 3, 4, 5, 6}))}) == floats({3}, {21, 43, 65}));
  const tensor integers({2, 2}, std::vector<std::int32_t>{1, 2, 3, -4});
  CHECK(run_node("MatMul", {}, {fed(integers), fed(integers)}) ==
        tensor({2, 2}, std::vector<std::int32_t>{7, -6, -9, 22}));
}

TEST_CASE("MatMul of two quantized activations follows its float form") {
  const std::vector formats{codes_of<quint<8>>(0.01F, 3), codes_of<qint<8>>(0.01F, 40), codes_of<qint<16>>(4e-5F),
                            codes_of<quint<16>>(4e-5F, 20000)};
  const std::vector<shape> sizes{{50, 32, 70}, {1, 7, 3}, {5, 301, 17}};
  test::random_source random(7);
  for (std::size_t round = 0; round < 32; ++round) {
    INFO("round ", round);
    const quantization& a = formats[round % 4];
    const quantization& b = formats[round / 4 % 4];
    const shape& size = sizes[round % 3];
    const bool transposes = round >= 16;
    const std::int64_t batch = round % 5 == 0 ? 1 : 3;
    const shape b_extents = transposes ? shape{batch, size[2], size[1]} : shape{batch, size[1], size[2]};
    check_against_float(
        {"MatMul",
         {{"transpose_b", std::int64_t{transposes}}, {"alpha", transposes ? 0.25F : 1.0F}},
         {fed(random_codes(random, {batch, size[0], size[1]}, a), a), fed(random_codes(random, b_extents, b), b)},
         {codes_of<qint<16>>(0.02F, 7)}});
  }
}

TEST_CASE("operands that do not fit are refused with the reason") {
  const auto zeros = [](shape extents) { return fed(tensor(dtype::float32, std::move(extents))); };
  CHECK_THROWS_WITH(run_node("Conv", {}, {zeros({1, 4, 3}), zeros({2, 2, 4})}), Contains("expect 4 channels"));
  CHECK_THROWS_WITH(run_node("Conv", {{"group", std::int64_t{0}}}, {zeros({1, 4, 3}), zeros({2, 2, 3})}),
                    Contains("attribute 'group' is 0"));
  CHECK_THROWS_WITH(run_node("Conv", {}, {zeros({1, 4, 3}), zeros({2, 2, 3}), zeros({3})}),
                    Contains("bias of shape [3]"));
  CHECK_THROWS_WITH(run_node("ConvTranspose", {{"pads", shape{9, 9}}}, {zeros({1, 4, 3}), zeros({2, 2, 3})}),
                    Contains("leaves nothing"));
  CHECK_THROWS_WITH(run_node("Linear", {}, {zeros({4, 3}), zeros({3})}), Contains("weights of shape [3]"));
  CHECK_THROWS_WITH(run_node("MatMul", {}, {zeros({4, 3}), zeros({4, 3})}), Contains("cannot be multiplied"));
  const quantization unit = codes_of<qint<8>>(1);
  CHECK_THROWS_WITH(run_node("Linear", {}, {fed(tensor(dtype::int8, {1, 1}), unit), zeros({1, 1})}, unit),
                    Contains("expected weights of 2 to 16 bits"));
}

}  // namespace requant::ops_linear_tests
