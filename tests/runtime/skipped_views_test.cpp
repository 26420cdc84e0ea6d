// A MatMul that reads its operands where they lay before they were transposed, repeated or cut.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "support/fed_network.hpp"

namespace requant::test::skipped_view_tests {
namespace {

value_id sliced(fed_network& net, value_id x, std::int64_t axis, std::int64_t start, std::int64_t end,
                std::int64_t stride = 1) {
  return net.moved("Slice",
                   {x, net.integers({start}), net.integers({end}), net.integers({axis}), net.integers({stride})});
}

value_id product(fed_network& net, value_id a, value_id b, bool is_b_transposed = false) {
  const attribute_map attributes{{"transpose_b", std::int64_t{is_b_transposed ? 1 : 0}}};
  return net.with(net.add("MatMul", {a, b}, attributes), codes_of<qint<16>>(8));
}

/// Makes a value of a wanted shape from an input, through random views.
class random_views {
 public:
  random_views(fed_network& net, random_source& random) : net_(net), random_(random) {}

  value_id make(const shape& extents, std::int64_t views) {
    if (views == 0) return net_.codes<qint<8>>(extents, 1, 3);
    switch (random_.next() % 4) {
      case 0: return by_transposing(extents, views - 1);
      case 1: return by_slicing(extents, views - 1);
      case 2: return by_expanding(extents, views - 1);
      default: return by_reshaping(extents, views - 1);
    }
  }

 private:
  std::size_t any_axis(const shape& extents) { return random_.next() % extents.size(); }

  value_id by_transposing(shape extents, std::int64_t views) {
    shape order(extents.size());
    std::iota(order.begin(), order.end(), 0);
    const std::size_t first = any_axis(extents);
    const std::size_t second = any_axis(extents);
    std::swap(order[first], order[second]);
    std::swap(extents[first], extents[second]);
    return net_.transposed(make(extents, views), order);
  }

  value_id by_slicing(shape extents, std::int64_t views) {
    const std::size_t axis = any_axis(extents);
    const std::int64_t stride = shape{1, 1, 2, -1}[random_.next() % 4];
    const std::int64_t count = extents[axis];
    const std::int64_t margin = random_.integer(1, 2);
    const std::int64_t start = stride > 0 ? margin - 1 : margin + count - 1;
    extents[axis] = 2 * count + margin;
    return sliced(net_, make(extents, views), static_cast<std::int64_t>(axis), start, start + count * stride, stride);
  }

  value_id by_expanding(const shape& extents, std::int64_t views) {
    shape source = extents;
    source[any_axis(extents)] = 1;
    return net_.moved("Expand", {make(source, views), net_.integers(extents)});
  }

  /// From a shape in which two neighbouring axes are one, or one is two.
  value_id by_reshaping(const shape& extents, std::int64_t views) {
    shape source = extents;
    const auto axis = source.begin() + static_cast<std::ptrdiff_t>(any_axis(extents));
    if (axis != source.begin() && random_.next() % 2 == 0) {
      *(axis - 1) *= *axis;
      source.erase(axis);
    } else if (*axis % 2 == 0 && source.size() < 6) {
      *axis /= 2;
      source.insert(axis, 2);
    }
    return net_.reshaped(make(source, views), extents);
  }

  fed_network& net_;
  random_source& random_;
};

}  // namespace

TEST_CASE("a product of a slice and a transpose copies neither") {
  fed_network net;
  const quantization units = codes_of<qint<8>>(2);
  const value_id a = net.with(net.given({{2, 3}, std::vector<std::int8_t>{9, 2, 4, 9, 6, 8}}), units);
  const value_id b = net.with(net.given({{3, 2}, std::vector<std::int8_t>{1, 0, 0, -1, 10, 1}}), units);
  net.ending_in({product(net, sliced(net, a, 1, 1, 3), net.transposed(b, {1, 0}))});
  CHECK(net.steps() == "MatMul");
  CHECK(net.run().front() == tensor({2, 3}, std::vector<std::int16_t>{1, -2, 12, 3, -4, 34}));  // halves of the sums
}

TEST_CASE("a view that has a second reader is still copied") {
  fed_network net;
  const value_id cut = sliced(net, net.codes<qint<8>>({9, 6}, 1), 1, 1, 5);
  const value_id turned = net.transposed(cut, {1, 0});
  const value_id y = product(net, net.codes<qint<8>>({3, 4}, 1), turned);
  const auto steps_with = [&](const std::vector<value_id>& outputs) {
    net.ending_in(outputs);
    CHECK(net.run() == net.run_apart());
    return net.steps();
  };
  CHECK(steps_with({y}) == "MatMul");
  CHECK(steps_with({y, cut}) == "Slice MatMul");
  CHECK(steps_with({y, turned}) == "Transpose MatMul");
  CHECK(steps_with({y, net.reshaped(turned, {36})}) == "Transpose MatMul");
}

TEST_CASE("a view that is both operands of a product is read rightly as each") {
  fed_network net;
  const value_id turned = net.transposed(net.codes<qint<8>>({5, 2, 5}, 1), {1, 0, 2});
  net.ending_in({product(net, turned, turned)});
  CHECK(net.run() == net.run_apart());
}

TEST_CASE("a product reads a view of a constant") {
  fed_network net;
  const value_id weights = net.with(net.constant({{2, 2}, std::vector<std::int8_t>{1, 2, 3, 4}}), codes_of<qint<8>>(1));
  const value_id x = net.with(net.given({{1, 2}, std::vector<std::int8_t>{10, 1}}), codes_of<qint<8>>(8));
  net.ending_in({product(net, x, net.transposed(weights, {1, 0}))});
  CHECK(net.run().front() == tensor({1, 2}, std::vector<std::int16_t>{12, 34}));
}

TEST_CASE("random views before a product give the bits that their copies give") {
  random_source random(5);
  const auto any_of = [&](const shape& choices) { return choices[random.next() % choices.size()]; };
  int without_copies = 0;
  constexpr int rounds = 400;
  for (int round = 0; round < rounds; ++round) {
    fed_network net(random.next());
    const std::int64_t depth = any_of({1, 2, 4, 6, 9});
    const shape left{any_of({1, 2}), any_of({1, 4}), any_of({1, 2, 6}), depth};
    shape right{any_of({1, 2}), any_of({1, 4}), depth, any_of({1, 4, 6})};
    const bool is_b_transposed = random.next() % 2 == 0;
    if (is_b_transposed) std::swap(right[2], right[3]);
    random_views views(net, random);
    const value_id a = views.make(left, random.integer(0, 3));
    const value_id b = views.make(right, random.integer(1, 4));
    net.ending_in({product(net, a, b, is_b_transposed)});

    INFO("round ", round, ": ", operators_of(net.model));
    CHECK(net.run() == net.run_apart());
    if (net.steps() == "MatMul") ++without_copies;
  }
  CHECK(without_copies > rounds / 4);
  CHECK(without_copies < rounds);
}

}  // namespace requant::test::skipped_view_tests
