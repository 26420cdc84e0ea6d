#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/runtime/isas.hpp>

#include "support/archs.hpp"
#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::ops_arithmetic_tests {
namespace {

using detail::vector_tensor;
using test::fed;
using integers = std::vector<std::int64_t>;

template <class T>
std::vector<T> apply(const std::string& op, const std::vector<T>& a, const std::vector<T>& b, attribute_map more = {}) {
  return detail::to_vector<T>(test::run_node(op, std::move(more), {fed(vector_tensor(a)), fed(vector_tensor(b))}));
}

TEST_CASE("float arithmetic") {
  using floats = std::vector<float>;
  const floats a{-7, 3, 0.5F, 9, -1, 2, 4, 6, -8};
  CHECK(apply<float>("Add", a, {1}, {{"min", 0.0F}, {"max", 6.0F}}) == floats{0, 4, 1.5F, 6, 0, 3, 5, 6, 0});
  CHECK(apply<float>("Sub", {1}, a) == floats{8, -2, 0.5F, -8, 2, -1, -3, -5, 9});
  CHECK(apply<float>("Div", a, {2}) == floats{-3.5F, 1.5F, 0.25F, 4.5F, -0.5F, 1, 2, 3, -4});
  CHECK(apply<float>("PRelu", a, {0.5F}) == floats{-3.5F, 3, 0.5F, 9, -0.5F, 2, 4, 6, -4});
  CHECK(apply<float>("Pow", {-2, 9, 3}, {3, 0.5F, 2}) == floats{-8, 3, 9});
  CHECK(apply<float>("Mod", {-7, 7}, {4, -4}) == floats{1, -1});
  CHECK(apply<float>("Mod", {-7, 7}, {4, -4}, {{"fmod", std::int64_t{1}}}) == floats{-3, 3});
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  CHECK(std::ranges::all_of(apply<float>("Max", {nan, 1}, {1, nan}), [](float y) { return std::isnan(y); }));
}

TEST_CASE("integer arithmetic is exact, and wraps") {
  CHECK(apply<std::int64_t>("Add", {(1LL << 60) + 1, INT64_MAX}, {2, 1}) == integers{(1LL << 60) + 3, INT64_MIN});
  CHECK(apply<std::int8_t>("Mul", {100, -3}, {2, 5}) == std::vector<std::int8_t>{-56, -15});
  CHECK(apply<std::int64_t>("Div", {-7, 7, INT64_MIN}, {2, 2, -1}) == integers{-3, 3, INT64_MIN});
  CHECK(apply<std::int64_t>("Mod", {-7, 7, INT64_MIN}, {4, -4, -1}) == integers{1, -1, 0});
  CHECK(apply<std::int64_t>("Pow", {3, -1, 2}, {39, -3, -1}) == integers{4052555153018976267, -1, 0});
  CHECK(apply<std::uint64_t>("Min", {UINT64_MAX}, {5}) == std::vector<std::uint64_t>{5});
}

TEST_CASE("bad operands are refused") {
  CHECK_THROWS_WITH(apply<std::int64_t>("Div", {1, 2}, {1, 0}), doctest::Contains("integer division by zero"));
  CHECK_THROWS_WITH(apply<float>("Add", {1, 2}, {1, 2, 3}), doctest::Contains("[2] and [3] do not broadcast"));
  CHECK_THROWS_WITH(test::run_node("Mul", {}, {fed(tensor(dtype::float32, {2})), fed(tensor(dtype::int64, {2}))}),
                    doctest::Contains("the inputs must have one type"));
}

tensor any_integers(test::random_source& random, const shape& extents, code_range range) {
  tensor drawn(dtype::int64, extents);
  std::ranges::generate(drawn.values<std::int64_t>(), [&] { return random.integer(range.min, range.max); });
  return drawn;
}

TEST_CASE("any two shapes broadcast, across the ends of blocks too") {
  test::random_source random(1);
  for (int trial = 0; trial < 64; ++trial) {
    const shape full{random.integer(1, 3), random.integer(1, 9), random.integer(1, 12), random.integer(1, 70)};
    const auto operand = [&] {
      shape extents(full.begin() + random.integer(0, 3) / 2, full.end());
      std::ranges::replace_if(extents, [&](std::int64_t) { return random.next() % 3 == 0; }, 1);
      return detail::converted(any_integers(random, extents, {-999, 999}), dtype::float32);
    };
    const tensor a = operand();
    const tensor b = operand();
    tensor expected = detail::broadcast_to(a, detail::broadcast(a.extents(), b.extents()));
    const tensor subtrahend = detail::broadcast_to(b, expected.extents());
    std::ranges::transform(expected.values<float>(), subtrahend.values<float>(), expected.values<float>().begin(),
                           std::minus{});
    CHECK(test::run_node("Sub", {}, {fed(a), fed(b)}) == expected);
  }
}

TEST_CASE("every quantized form is within a step of its float form, at any mix of widths") {
  // The numbers that these codes stand for are exact in float, so Mod jumps at the same places in both forms.
  const std::vector<quantization> inputs{test::codes_of<quint<8>>(31 * 0x1p-10F, 100),
                                         test::codes_of<qint<8>>(17 * 0x1p-10F, -9),
                                         test::codes_of<quint<16>>(7 * 0x1p-16F, 20000)};
  test::random_source random(2);
  for (const std::string op : {"Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu", "Pow", "Mod"}) {
    for (std::size_t mix = 0; mix < 9; ++mix) {
      quantization left = inputs[mix % 3];
      quantization right = inputs[mix / 3];
      const quantization& result = inputs[mix % 3];
      if (op == "Pow") left.codes.min = left.per_tensor().zero_point + 1;
      if (op == "Div" || op == "Mod") right.codes.min = right.per_tensor().zero_point + 1;
      const tensor a = detail::converted(any_integers(random, {9, 37}, left.codes), inputs[mix % 3].storage());
      const tensor b = detail::converted(any_integers(random, {37}, right.codes), inputs[mix / 3].storage());
      const attribute_map clamp = op == "Sub" ? attribute_map{{"min", -1.0F}, {"max", 1.5F}} : attribute_map{};

      const tensor reals = test::run_node(
          op, clamp, {fed(detail::dequantize_tensor(a, left)), fed(detail::dequantize_tensor(b, right))});
      const integers expected = detail::to_vector<std::int64_t>(detail::quantize_tensor(reals, result));
      test::node_case subject{op, clamp, {fed(a, inputs[mix % 3]), test::stored(b, inputs[mix / 3])}, {result}};
      const tensor best = subject.run().front();
      std::int64_t worst = 0;
      for (std::size_t i = 0; const std::int64_t code : detail::to_vector<std::int64_t>(best)) {
        worst = std::max(worst, std::abs(code - expected[i++]));
      }
      INFO(op, " ", mix);
      CHECK(worst <= 1);
      for (const isa set : available_isas()) {
        subject.options.instruction_set = set;
        CHECK(subject.run().front() == best);
      }
    }
  }
}

TEST_CASE("quantized quotients and powers at their special points") {
  const quantization halves = test::codes_of<qint<8>>(0.5F);
  const auto run = [&](const std::string& op, const std::vector<std::int8_t>& a, const std::vector<std::int8_t>& b) {
    return detail::to_vector<std::int64_t>(
        test::run_node(op, {}, {fed(vector_tensor(a), halves), fed(vector_tensor(b), halves)}, halves));
  };
  CHECK(run("Div", {3, -3, 0}, {0, 0, 0}) == integers{127, -128, 0});
  CHECK(run("Pow", {-4, -4, 0, 0, 0}, {6, 4, 0, 2, -2}) == integers{-16, 8, 2, 0, 127});
}

}  // namespace
}  // namespace requant::ops_arithmetic_tests
