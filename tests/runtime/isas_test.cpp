#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include <requant/runtime/isas.hpp>
#include <requant/runtime/session.hpp>

#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::isa_tests {
namespace {

constexpr std::size_t length = 1100;  // more than a block, and no whole number of vectors

void check_every_set_equals_scalar(test::node_case subject) {
  subject.options.instruction_set = isa::scalar;
  const std::vector<tensor> expected = subject.run();
  for (const isa set : available_isas()) {
    INFO(subject.op, " on ", std::string(to_string(set)));
    subject.options.instruction_set = set;
    CHECK(subject.run() == expected);
  }
}

void for_each_code_type(const auto& action) {
  for (const dtype type : {dtype::int8, dtype::uint8, dtype::int16, dtype::uint16}) {
    detail::visit_quantized(type, action);
  }
}

}  // namespace

TEST_CASE("a plan refuses an instruction set that is not available, and names those that are") {
  CHECK(available_isas().back() == isa::scalar);
  const bool has_neon = std::ranges::any_of(available_isas(), [](isa set) { return set >= isa::neon; });
  test::node_case subject{.op = "Relu", .inputs = {test::fed(detail::vector_tensor<float>({1}))}};
  subject.options.instruction_set = has_neon ? isa::sse2 : isa::neon;
  CHECK_THROWS_WITH(subject.run(), doctest::Contains("' is not available: this program can use "));
  CHECK_THROWS_WITH(subject.run(), doctest::Contains("scalar on this CPU"));
}

TEST_CASE("every available set converts between all types of codes, and floats, as scalar does") {
  test::random_source random(1);
  for_each_code_type([&]<class In>(In) {
    const quantization from = test::codes_of<In>(0.37F, 5);
    const test::node_case to_floats{.op = "Dequantize",
                                    .inputs = {test::fed(detail::vector_tensor(random.codes<In>(length)), from)}};
    check_every_set_equals_scalar(to_floats);
    check_every_set_equals_scalar(
        {.op = "Quantize", .inputs = {test::fed(to_floats.run().front())}, .outputs = {test::codes_of<In>(0.74F, 1)}});
    for_each_code_type([&]<class Out>(Out) {
      const quantization to = test::codes_of<Out>(In::bits > Out::bits ? 70.0F : 0.31F, 3);
      for (const auto kind : {arithmetic_kind::exact, arithmetic_kind::onnx, arithmetic_kind::tflite}) {
        check_every_set_equals_scalar(
            {.op = "Requantize", .inputs = to_floats.inputs, .outputs = {to}, .arithmetic = kind});
      }
    });
  });
}

TEST_CASE("every available set transposes as scalar does") {
  test::random_source random(2);
  for (const dtype type : {dtype::uint8, dtype::int16, dtype::int32}) {
    for (const std::int64_t side : {2, 3, 4, 9, 40}) {
      for (const shape& extents : {shape{side, 67}, shape{67, side}}) {
        tensor x(type, extents);
        std::ranges::generate(x.bytes(), [&] { return static_cast<std::byte>(random.next()); });
        check_every_set_equals_scalar({.op = "Transpose", .inputs = {test::fed(x)}});
      }
    }
  }
}

TEST_CASE("every available set compares a broadcast operand as scalar does") {
  test::random_source random(3);
  const tensor numbers = detail::vector_tensor(random.codes<qint<3>>(length));
  for (const dtype type : {dtype::float32, dtype::float64, dtype::int64, dtype::uint64}) {
    const auto a = test::fed(detail::converted(numbers, type));
    const auto b = test::fed(detail::converted(detail::scalar_tensor(1.0F), type));
    for (const char* op : {"Equal", "Less", "GreaterOrEqual"}) {
      check_every_set_equals_scalar({.op = op, .inputs = {a, b}});
    }
  }
}

TEST_CASE("every available set computes the piecewise activations as scalar does") {
  std::vector<float> numbers(length);
  std::ranges::generate(numbers, [next = -5.0F]() mutable { return next += 0.01F; });
  const auto x = test::fed(detail::vector_tensor(numbers));
  check_every_set_equals_scalar({.op = "LeakyRelu", .inputs = {x}});
  check_every_set_equals_scalar({.op = "HardSwish", .inputs = {x}});
  // A product with a power of two is exact, so it does not matter whether the sum is fused with it.
  check_every_set_equals_scalar({.op = "HardSigmoid", .attributes = {{"alpha", 0.25F}}, .inputs = {x}});
}

}  // namespace requant::isa_tests
