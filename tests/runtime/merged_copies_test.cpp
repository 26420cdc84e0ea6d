// Copies that follow one another, run as one.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include <requant/runtime/session.hpp>

#include "support/literals.hpp"
#include "support/networks.hpp"

namespace requant::test::merged_copy_tests {
namespace {

tensor counting(const shape& extents) {
  tensor numbers(dtype::float32, extents);
  std::iota(numbers.values<float>().begin(), numbers.values<float>().end(), 0.0F);
  return numbers;
}

/// With every value an output, no copy is merged.
void check_as_unmerged(const graph& model, const tensor& x) {
  graph watched = model;
  for (const node& each : model.nodes) {
    watched.outputs.insert(watched.outputs.end(), each.outputs.begin(), each.outputs.end());
  }
  std::vector<tensor> expected = session(watched).run({x});
  expected.resize(model.outputs.size());
  CHECK(session(model).run({x}) == expected);
}

/// Random transpositions, slices and reshapes of a value, whose shape they keep in `extents`.
value_id moved_at_random(network& net, random_source& random, value_id x, shape& extents) {
  const auto any_axis = [&] { return static_cast<std::size_t>(random.next() % extents.size()); };
  const std::size_t first = any_axis();
  const std::size_t second = any_axis();
  if (random.next() % 3 == 0 && extents[first] > 2) {
    const std::int64_t start = random.integer(0, 1);
    const std::int64_t step = random.integer(1, 2);
    const std::int64_t end = extents[first];
    extents[first] = (end - start + step - 1) / step;
    return net.add("Slice", {x, net.integers({start}), net.integers({end}),
                             net.integers({static_cast<std::int64_t>(first)}), net.integers({step})});
  }
  std::swap(extents[first], extents[second]);
  if (random.next() % 3 == 0) return net.add("Reshape", {x, net.integers(extents)});
  shape order(extents.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  return net.add("Transpose", {x}, {{"perm", order}});
}

}  // namespace

TEST_CASE("a channel shuffle and the split after it are one step") {
  network net;
  const value_id groups = net.add("Reshape", {net.input({2, 8}), net.integers({2, 2, 4})});
  const value_id crossed = net.add("Transpose", {groups}, {{"perm", shape{0, 2, 1}}});
  const value_id shuffled = net.add("Reshape", {crossed, net.integers({2, 8})});
  const value_id left = net.add("Split", {shuffled}, {{"axis", std::int64_t{1}}});
  const value_id right = net.model.nodes.back().outputs.emplace_back(net.model.add_value({.name = "right"}));
  session running(net.ending_in({left, right}));

  const std::vector inputs{counting({2, 8})};
  const std::vector<tensor> halves = running.run(inputs);
  CHECK(halves[0] == floats({2, 4}, {0, 4, 1, 5, 8, 12, 9, 13}));
  CHECK(halves[1] == floats({2, 4}, {2, 6, 3, 7, 10, 14, 11, 15}));
  CHECK(running.profile(inputs).size() == 1);
}

TEST_CASE("random chains of copies give what they give one by one") {
  random_source random(3);
  for (int trial = 0; trial < 400; ++trial) {
    INFO("trial ", trial);
    const shape start{random.integer(1, 4), 2 * random.integer(1, 3), random.integer(1, 6), 2 * random.integer(1, 4)};
    shape extents = start;
    network net;
    value_id x = net.input(start);
    for (std::int64_t count = random.integer(2, 5); count > 0; --count) {
      x = moved_at_random(net, random, x, extents);
    }
    if (trial % 2 == 0) x = net.add("Concat", {x, net.constant(counting(extents))}, {{"axis", random.integer(0, 3)}});
    check_as_unmerged(net.ending_in({x}), counting(start));
  }
}

}  // namespace requant::test::merged_copy_tests
