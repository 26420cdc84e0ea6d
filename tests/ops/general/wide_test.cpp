// Operators on wide numbers, against their float forms.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "support/float_flags.hpp"
#include "support/literals.hpp"
#include "support/nodes.hpp"
#include "support/random.hpp"

namespace requant::test::wide_operator_tests {
namespace {

argument drawn(const shape& extents, double low = -3, double high = 3) {
  const std::size_t count = detail::element_count(extents);
  return fed({extents, random_source(count).reals(count, low, high)});
}

argument axes(const shape& listed) { return stored(detail::vector_tensor(listed)); }

/// The node must give in wide numbers what it gives in floats, and raise no floating-point flag as it does.
void check_wide_form(node_case subject) {
  INFO(subject.op);
  const std::vector<tensor> expected = subject.run();
  for (argument& given : subject.inputs) {
    if (is_floating(given.contents->type())) given.contents = detail::converted(*given.contents, dtype::wide);
  }
  const std::vector<tensor> found = subject.run();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    REQUIRE(found[i].type() == (is_floating(expected[i].type()) ? dtype::wide : expected[i].type()));
    const float peak = std::ranges::max(detail::to_vector<float>(expected[i]), {}, [](float x) { return std::abs(x); });
    check_close(detail::converted(found[i], expected[i].type()), expected[i], 1e-5 * std::abs(peak));
  }
  CHECK(operators_that_round(subject.make_graph(), subject.fed_inputs(), isa::scalar).empty());
}

}  // namespace

TEST_CASE("pointwise functions of wide numbers follow their float forms") {
  for (const char* op :
       {"Abs",        "Asinh",    "Atan",     "Ceil",  "Celu",        "Cos",       "Cosh",           "Elu",  "Erf",
        "Exp",        "Expm1",    "Floor",    "Gelu",  "HardSigmoid", "HardSwish", "LeakyRelu",      "Mish", "Neg",
        "Reciprocal", "Relu",     "Relu6",    "Round", "Selu",        "Shrink",    "Sigmoid",        "Sign", "Sin",
        "Sinh",       "Softplus", "Softsign", "Swish", "Tan",         "Tanh",      "ThresholdedRelu"}) {
    check_wide_form({op, {}, {drawn({64}, -8, 8)}});
  }
  for (const char* op : {"Acos", "Asin", "Atanh", "Log1p"}) {
    check_wide_form({op, {}, {drawn({64}, -1, 1)}});
  }
  for (const char* op : {"Acosh", "Log", "Sqrt"}) {
    check_wide_form({op, {}, {drawn({64}, 1, 1000)}});
  }
  check_wide_form({"Gelu", {{"approximate", "tanh"}}, {drawn({64})}});
  check_wide_form({"Clip", {{"min", -1.0F}, {"max", 2.0F}}, {drawn({64})}});
}

TEST_CASE("arithmetic and comparisons on wide numbers follow their float forms, and broadcast") {
  for (const char* op : {"Add", "Sub", "Mul", "Div", "Max", "Min", "Hypot", "PRelu", "Mod", "Equal", "Greater",
                         "GreaterOrEqual", "Less", "LessOrEqual"}) {
    check_wide_form({op, {}, {drawn({4, 6}), drawn({6})}});
  }
  check_wide_form({"Add", {{"min", 0.0F}, {"max", 1.0F}}, {drawn({4, 6}), drawn({4, 1})}});
  check_wide_form({"Mod", {{"fmod", 1}}, {drawn({4, 6}), drawn({6})}});
  check_wide_form({"Pow", {}, {drawn({4, 6}, 0.1, 3), drawn({6})}});
}

TEST_CASE("reductions and rankings of wide numbers follow their float forms") {
  for (const char* op :
       {"ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"}) {
    check_wide_form({op, {}, {drawn({3, 4, 5}), axes({0, 2})}});
  }
  for (const char* op : {"CumSum", "CumProd"}) {
    check_wide_form({op, {}, {drawn({3, 4, 5}), axes({1})}});
  }
  for (const char* op : {"ArgMax", "ArgMin"}) {
    check_wide_form({op, {{"axis", 1}}, {drawn({3, 4, 5})}});
  }
  check_wide_form({"TopK", {}, {drawn({3, 8}), axes({3})}, {std::nullopt, std::nullopt}});
}

TEST_CASE("layers and normalisations on wide numbers follow their float forms") {
  check_wide_form(
      {"Linear", {{"min", 0.0F}}, {drawn({2, 3, 5}), stored(*drawn({4, 5}).contents), stored(*drawn({4}).contents)}});
  check_wide_form({"MatMul", {}, {drawn({2, 3, 5}), drawn({5, 4})}});
  for (const char* op : {"Softmax", "LogSoftmax"}) {
    check_wide_form({op, {{"axis", 1}}, {drawn({3, 4, 5})}});
  }
  check_wide_form({"LayerNormalization", {}, {drawn({3, 6}), drawn({6}), drawn({6}, 0, 1)}});
  check_wide_form({"RMSNormalization", {{"axis", -2}}, {drawn({2, 3, 6}), drawn({3, 6})}});
  check_wide_form({"GroupNormalization", {{"num_groups", 2}}, {drawn({2, 3, 6}), drawn({6}), drawn({6}, 0, 1)}});
}

}  // namespace requant::test::wide_operator_tests
