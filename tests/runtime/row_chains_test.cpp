// Attention as one chain of nodes that work by rows.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <requant/runtime/isas.hpp>
#include <requant/runtime/thread_pool.hpp>

#include "support/fed_network.hpp"

namespace requant::test::row_chain_tests {
namespace {

constexpr std::int64_t head_size = 16;

struct attention {
  std::int64_t batch = 1;
  std::int64_t heads = 4;
  std::int64_t key_heads = 4;
  std::int64_t queries = 5;
  std::int64_t keys = 7;
  std::optional<shape> mask{};

  /// With codes of `Q`, and shares of `Share`.
  template <class Q = qint<8>, class Share = quint<8>>
  fed_network built() const {
    fed_network net;
    const float step = 2.0F / static_cast<float>(Q::codes.max);
    const value_id q = net.transposed(net.codes<Q>({batch, queries, heads, head_size}, step, 3), {0, 2, 1, 3});
    const value_id k = repeated(net, net.codes<Q>({batch, key_heads, keys, head_size}, step, -2));
    const value_id v = repeated(net, net.codes<Q>({batch, key_heads, keys, head_size}, step, 1));
    const value_id scores = net.add("MatMul", {q, net.transposed(k, {0, 1, 3, 2})}, {{"alpha", 0.25F}});
    std::vector operands{net.with(scores, codes_of<Q>(4 * step))};
    if (mask) operands.push_back(net.given(random_mask(*mask)));
    const value_id shares = net.add("Softmax", operands, {{"axis", std::int64_t{-1}}});
    net.with(shares, codes_of<Share>(1.0F / static_cast<float>(Share::codes.max)));
    net.ending_in({net.with(net.add("MatMul", {shares, v}), codes_of<Q>(step))});
    return net;
  }

 private:
  value_id repeated(fed_network& net, value_id x) const {
    if (key_heads == heads) return x;
    const value_id spread = net.moved("Unsqueeze", {x, net.integers({2})});
    const shape grouped{batch, key_heads, heads / key_heads, keys, head_size};
    return net.reshaped(net.moved("Expand", {spread, net.integers(grouped)}), {batch, heads, keys, head_size});
  }

  static tensor random_mask(const shape& extents) {
    random_source random(2);
    tensor kept(dtype::boolean, extents);
    std::ranges::generate(kept.values<bool>(), [&] { return random.next() % 3 != 0; });
    return kept;
  }
};

void check_same_as_apart(const fed_network& net) {
  const std::vector<tensor> expected = net.run_apart();
  const auto codes = detail::to_vector<double>(expected.front());
  CHECK(std::set(codes.begin(), codes.end()).size() > 10);
  thread_pool two(2);
  for (const isa set : available_isas()) {
    INFO("isa: ", std::string(to_string(set)));
    CHECK(net.run({.instruction_set = set}) == expected);
  }
  CHECK(net.run({.threads = &two}) == expected);
}

void check_is_one_step(const attention& layer) {
  for (const fed_network& net : {layer.built(), layer.built<qint<16>, quint<16>>()}) {
    CHECK(net.steps() == "MatMul+Softmax+MatMul");
    check_same_as_apart(net);
  }
}

value_id result_of(const fed_network& net, const std::string& op) {
  return std::ranges::find(net.model.nodes, op, &node::op)->outputs.front();
}

}  // namespace

TEST_CASE("attention is one step, with the bits of its nodes run apart") {
  check_is_one_step({});
  check_is_one_step({.queries = 1, .keys = 33});
  check_is_one_step({.batch = 2, .heads = 3, .key_heads = 3, .queries = 13, .keys = 1});
}

TEST_CASE("heads that share their keys read them without a copy") {
  check_is_one_step({.batch = 2, .heads = 6, .key_heads = 2});
  check_is_one_step({.heads = 4, .key_heads = 1, .queries = 1});
}

TEST_CASE("each row of a chain finds its own mask, however that is broadcast") {
  for (const shape& mask :
       {shape{7}, shape{5, 7}, shape{2, 1, 1, 7}, shape{2, 1, 5, 7}, shape{4, 1, 7}, shape{2, 4, 5, 7}}) {
    INFO("mask ", detail::text(mask));
    check_is_one_step({.batch = 2, .key_heads = 2, .mask = mask});
  }
}

TEST_CASE("long attention keeps its bits across blocks of rows and threads that part within a head") {
  check_is_one_step({.heads = 3, .key_heads = 1, .queries = 55, .keys = 700, .mask = shape{55, 700}});
}

TEST_CASE("a result that has a second reader ends a chain") {
  fed_network shown = attention{}.built();
  shown.model.outputs.push_back(result_of(shown, "Softmax"));
  CHECK(shown.steps() == "MatMul+Softmax MatMul");
  check_same_as_apart(shown);

  fed_network read_later = attention{}.built();
  read_later.model.outputs.push_back(read_later.transposed(result_of(read_later, "MatMul"), {3, 2, 1, 0}));
  CHECK(read_later.steps() == "MatMul Softmax+MatMul Transpose");
  check_same_as_apart(read_later);
}

TEST_CASE("a node between the stages of a chain cannot overwrite what an earlier stage reads") {
  fed_network net;
  const auto sum_of = [&](const shape& extents) {
    const value_id x = net.codes<qint<8>>(extents, 0.01F);
    return net.with(net.add("Add", {x, x}), codes_of<qint<8>>(0.02F));
  };
  const value_id scores =
      net.with(net.add("MatMul", {sum_of({2, 30, 16}), sum_of({2, 16, 16})}), codes_of<qint<8>>(0.2F));
  const value_id shares = net.with(net.add("Softmax", {scores}), codes_of<quint<8>>(1.0F / 255));
  net.ending_in({net.with(net.add("MatMul", {shares, sum_of({2, 16, 16})}), codes_of<qint<8>>(0.02F))});
  CHECK(net.steps() == "Add Add Add MatMul+Softmax+MatMul");
  check_same_as_apart(net);
}

TEST_CASE("a chain passes through a Reshape that keeps its rows, and takes an elementwise node after it") {
  fed_network net;
  const quantization grid = codes_of<qint<8>>(0.05F);
  const auto codes = [&](const shape& extents) { return net.codes<qint<8>>(extents, 0.02F); };
  const value_id scores = net.with(net.add("MatMul", {codes({4, 15, 8}), codes({4, 8, 9})}), grid);
  const value_id shares =
      net.with(net.add("Softmax", {net.reshaped(scores, {6, 10, 9})}), codes_of<quint<8>>(1.0F / 255));
  const value_id mixed = net.with(net.add("MatMul", {shares, codes({6, 9, 7})}), grid);
  net.ending_in({net.with(net.add("Add", {mixed, codes({6, 10, 7})}), grid)});
  CHECK(net.steps() == "MatMul+Softmax+MatMul+Add");
  check_same_as_apart(net);
}

TEST_CASE("the memory of attention grows no faster than its length") {
  const auto arena_bytes = [](std::int64_t length) {
    const graph model = attention{.queries = length, .keys = length}.built().model;
    return plan(model, declared_shapes(model)).arena_bytes();
  };
  CHECK(arena_bytes(4096) <= 2 * arena_bytes(2048));
  CHECK(arena_bytes(2048) < 2048 * 2048 / 2);  // half the scores of one head
}

}  // namespace requant::test::row_chain_tests
