// Each pass: the graph that it leaves, that the result is kept, and a case in which it must not fire.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include <requant/passes/boundary.hpp>
#include <requant/passes/masks.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/tables.hpp>

#include "support/networks.hpp"

namespace requant::test::pipeline_tests {
namespace {

/// The operators that `optimize` leaves, once it is known to keep the result on a sample of shape `extents`.
std::string optimized(network& built, value_id output, const shape& extents = {2, 3, 6, 5}) {
  const graph original = built.ending_in({output});
  graph changed = original;
  optimize(changed);
  CHECK(agreement_db(original, changed, {built.noise(extents)}) > 100);
  return operators_of(changed);
}

const shape fixed_image{2, 3, 6, 5};
const shape any_image{dynamic_extent, 3, dynamic_extent, dynamic_extent};

}  // namespace

TEST_CASE("batch norms and clamps fold into convolutions, and the transposes between them cancel") {
  network net;
  value_id x = net.conv(net.input(any_image), {4, 3, 3, 3}, {{"pads", shape{1, 1, 1, 1}}});
  x = net.add("Add", {net.add("Mul", {x, net.weights({4, 1, 1})}), net.weights({4, 1, 1})});
  const value_id skip = net.add("Relu", {x});
  x = net.add("Add", {net.conv(skip, {4, 1, 1, 2}, {{"group", std::int64_t{2}}}), skip});
  x = net.add("Clip", {x}, {{"min", -0.5F}, {"max", 2.0F}});
  CHECK(optimized(net, x) == "Transpose Conv Conv Add Transpose");
}

TEST_CASE("nothing folds across a value that another node reads, across a clamp, or along a spatial axis") {
  network net;
  const value_id x = net.conv(net.input(fixed_image), {4, 1, 1, 3});
  CHECK(optimized(net, net.add("Add", {net.add("Relu", {x}), x})) == "Transpose Conv Relu Add Transpose");
  CHECK(optimized(net, net.add("Mul", {net.add("Relu", {x}), net.number(-2)})) == "Transpose Conv Mul Transpose");
  CHECK(optimized(net, net.add("Mul", {x, net.weights({5})})) == "Transpose Conv Mul Transpose");
}

TEST_CASE("an input's scale always folds into the weights, and its offset only if there is no padding") {
  network net;
  const value_id centred = net.add("Sub", {net.input(any_image), net.weights({3, 1, 1})});
  const value_id x = net.add("Div", {centred, net.weights({3, 1, 1}, 1, 2)});
  CHECK(optimized(net, net.conv(x, {4, 3, 3, 3})) == "Transpose Conv Transpose");
  CHECK(optimized(net, net.conv(x, {4, 3, 3, 3}, {{"pads", shape{1, 0, 0, 0}}})) == "Sub Transpose Conv Transpose");
}

TEST_CASE("only zeros around the spatial axes become a convolution's padding") {
  network net;
  const value_id x = net.input(fixed_image);
  const value_id amounts = net.integers({0, 0, 1, 2, 0, 0, 0, 1});
  CHECK(optimized(net, net.conv(net.add("Pad", {x, amounts}), {4, 3, 3, 3})) == "Transpose Conv Transpose");
  const value_id with_ones = net.add("Pad", {x, amounts, net.number(1)});
  CHECK(optimized(net, net.conv(with_ones, {4, 3, 3, 3})) == "Pad Transpose Conv Transpose");
}

TEST_CASE("shapes fold when they are static, and are left to the planner when they are not") {
  const auto flatten = [](network& net, value_id x) {
    const value_id batch = net.add("Gather", {net.add("Shape", {x}), net.integers({0})});
    return net.add("Reshape", {x, net.add("Concat", {batch, net.integers({-1})}, {{"axis", std::int64_t{0}}})});
  };
  network fixed;
  CHECK(optimized(fixed, flatten(fixed, fixed.input(fixed_image))) == "Reshape");
  network varying;
  CHECK(optimized(varying, flatten(varying, varying.input(any_image))) == "Shape Gather Concat Reshape");
}

TEST_CASE("spelt-out normalisations are recognised") {
  network net;
  const value_id x = net.input({dynamic_extent, 4, 8});
  const auto mean = [&](value_id of, std::int64_t axis) { return net.add("ReduceMean", {of, net.integers({axis})}); };
  const auto normalise = [&](value_id of, std::int64_t axis) {
    const value_id variance = mean(net.add("Pow", {of, net.number(2)}), axis);
    const value_id unit = net.add("Div", {of, net.add("Sqrt", {net.add("Add", {variance, net.number(1e-3F)})})});
    return net.add("Mul", {unit, net.weights({8})});
  };
  const value_id layer = net.add("Add", {normalise(net.add("Sub", {x, mean(x, -1)}), 2), net.weights({8})});
  CHECK(optimized(net, layer, {2, 4, 8}) == "LayerNormalization");
  CHECK(optimized(net, normalise(x, -1), {2, 4, 8}) == "RMSNormalization");
  CHECK(optimized(net, normalise(x, 1), {2, 4, 8}) == "Pow ReduceMean Add Sqrt Div Mul");
}

TEST_CASE("a chain of pointwise operators that forks and joins becomes one table") {
  network net;
  const value_id x = net.input({16});
  const value_id erf = net.add("Erf", {net.add("Div", {x, net.number(1.41421356F)})});
  const value_id gelu = net.add("Mul", {net.add("Mul", {x, net.add("Add", {erf, net.number(1)})}), net.number(0.5F)});
  const graph original = net.ending_in({net.add("Add", {gelu, net.weights({16})})});
  graph fused = original;
  optimize(fused);
  detail::fuse_tables(fused, builtin_operators());
  REQUIRE(operators_of(fused) == "Table Add");
  CHECK(agreement_db(original, fused, {net.noise({16})}) > 100);
  CHECK(detail::function_of_body(fused.nodes[0].bodies[0], builtin_operators())(1.0) == doctest::Approx(0.841344746));
}

TEST_CASE("the tables along a long chain do not each repeat all of it") {
  network net;
  std::vector<value_id> taps{net.add("Sin", {net.input({4})})};
  while (taps.size() < 200) {
    taps.push_back(net.add("Sin", {taps.back()}));
  }
  const graph original = net.ending_in({net.add("Concat", taps)});
  graph fused = original;
  detail::fuse_tables(fused, builtin_operators());
  REQUIRE(fused.nodes.size() == 201);
  CHECK(fused.nodes[199].bodies.at(0).nodes.size() < 70);
  CHECK(agreement_db(original, fused, {net.noise({4})}) > 100);
}

TEST_CASE("a value with hundreds of readers loses them one by one") {
  network net;
  const value_id x = net.input({4});
  std::vector<value_id> branches(300);
  std::ranges::generate(branches, [&] { return net.add("Mul", {x, x}); });
  graph model = net.ending_in(branches);
  detail::rewriter edit(model);
  for (std::size_t i = 0; i < 299; ++i) {
    node& reader = model.nodes[i * 7 % 300];
    edit.set_inputs(reader, {x});
    edit.erase(reader);
  }
  node* const left = &model.nodes[299 * 7 % 300];
  CHECK(std::ranges::equal(edit.users(x), std::array{left, left}));
}

TEST_CASE("masks become a boolean operand of the softmax") {
  using limits = std::numeric_limits<float>;
  network net;
  const value_id scores = net.input({2, 3});
  const value_id keep = net.input({3});
  const value_id padding = net.add("Mul", {net.add("Sub", {net.number(1), keep}), net.number(limits::lowest())});
  const value_id causal = net.constant(tensor({2, 3}, std::vector<float>{0, -limits::infinity(), -1e4F, 0, 0, 0}));
  const graph original =
      net.ending_in({net.add("Softmax", {net.add("Add", {net.add("Add", {scores, causal}), padding})})});
  graph masked = original;
  detail::extract_masks(masked, builtin_operators());
  CHECK(operators_of(masked) == "Sub Cast Or Not Softmax");
  CHECK(agreement_db(original, masked, {net.noise({2, 3}), detail::vector_tensor<float>({1, 0, 1})}) > 100);
}

TEST_CASE("an input can be made a constant") {
  network net;
  const value_id x = net.input({2}, dtype::int64);
  graph model = net.ending_in({net.add("Add", {x, net.input({dynamic_extent}, dtype::int64)})});
  CHECK_THROWS_WITH(set_input(model, "x1", detail::scalar_tensor(0.5)),
                    "input 'x1': the value is fractional or out of range for int64");
  CHECK_THROWS_WITH(set_input(model, "rate", detail::scalar_tensor(1.0)), "the model has no input 'rate'");
  set_input(model, "x1", detail::scalar_tensor(7.0));
  CHECK(session(model).run({detail::vector_tensor(shape{1, 2})})[0] == detail::vector_tensor(shape{8, 9}));
}

}  // namespace requant::test::pipeline_tests
