// A language model whose last layer has the weights of its embedding table.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include <requant/quantize/quantize.hpp>
#include <requant/quantize/refinements.hpp>
#include <requant/runtime/rq.hpp>

#include "support/networks.hpp"

namespace requant::test::tied_embedding_tests {
namespace {

constexpr std::int64_t vocabulary = 200;
constexpr std::int64_t width = 32;
const shape table_extents{vocabulary, width};

/// Rows of very different sizes, as rare and common tokens have.
tensor uneven_table() {
  tensor table = network().noise(table_extents);
  for (std::size_t i = 0; i < table.size(); ++i) {
    table.values<float>()[i] /= static_cast<float>(1 + i / width % 8);
  }
  return table;
}

graph with_head(const tensor& head) {
  network net;
  const value_id rows = net.add("Gather", {net.constant(uneven_table()), net.input({1, 16}, dtype::int64)});
  const value_id mixed = net.add("Linear", {rows, net.weights({width, width})});
  return net.ending_in({net.model.add_node("head", "Linear", {mixed, net.constant(head)})});
}

sample_list texts(std::uint64_t seed) {
  random_source random(seed);
  std::vector<std::vector<tensor>> all(24, {tensor(dtype::int64, {1, 16})});
  for (std::vector<tensor>& sample : all) {
    std::ranges::generate(sample.front().values<std::int64_t>(), [&] { return random.integer(0, vocabulary - 1); });
  }
  return sample_list(std::move(all));
}

graph quantized(const graph& model, const quantize_options& options = {}) {
  sample_list data = texts(1);
  return quantize(model, data, options).model;
}

/// How many tensors of the table's shape the model holds.
std::size_t tables_in(const graph& model) {
  std::set<const tensor*> tables;
  for (const value& held : model.values) {
    if (held.constant && held.constant->extents() == table_extents) tables.insert(held.constant.get());
  }
  return tables.size();
}

tensor with_one_other_weight() {
  tensor head = uneven_table();
  head.values<float>().back() += 0.1F;
  return head;
}

}  // namespace

TEST_CASE("a tied embedding is stored once, and the result is still ample") {
  const graph tied = with_head(uneven_table());
  const graph untied = with_head(with_one_other_weight());
  sample_list unseen = texts(2);
  const graph once = quantized(tied);
  const graph twice = quantized(untied);
  CHECK(tables_in(once) == 1);
  CHECK(tables_in(twice) == 2);

  const std::vector<std::byte> file = to_rq(once);
  CHECK(file.size() + vocabulary * width * 9 / 10 < to_rq(twice).size());
  CHECK(pooled_db(tied, from_rq(file), unseen) > 35);
}

TEST_CASE("an embedding is tied to weights whose columns were scaled") {
  tensor head = uneven_table();
  for (std::size_t i = 0; i < head.size(); ++i) {
    head.values<float>()[i] *= i % 2 == 0 ? 1.25F : 0.8F;
  }
  const graph model = with_head(head);
  sample_list unseen = texts(2);
  const graph once = quantized(model);
  CHECK(tables_in(once) == 1);
  CHECK(pooled_db(model, once, unseen) > 25);
}

TEST_CASE("a last layer with fewer bits than the embedding does not coarsen it") {
  const layer_settings coarse{.layers = [](const node& layer) { return layer.name == "head"; }, .weight_bits = 4};
  const graph tied = with_head(uneven_table());
  CHECK(tables_in(quantized(tied, {.layers = {coarse}})) == 2);
}

TEST_CASE("the bytes that tying saves are not spent on undoing a scheme of 4 bits") {
  constexpr std::int64_t hidden = 3 * width;  // the two layers then have as many weights as the table
  network net;
  const value_id rows = net.add("Gather", {net.constant(uneven_table()), net.input({1, 16}, dtype::int64)});
  const value_id expanded = net.add("Relu", {net.add("Linear", {rows, net.weights({hidden, width})})});
  const value_id mixed = net.add("Linear", {expanded, net.weights({width, hidden})});
  const graph model = net.ending_in({net.add("Linear", {mixed, net.constant(uneven_table())})});

  const graph narrow = quantized(model, {.scheme = "w4a8", .refine = parse_refinements("best")});
  REQUIRE(tables_in(narrow) == 1);
  const auto has_four_bits = [](const value& held) { return held.quantized && held.quantized->codes.bits() == 4; };
  CHECK(std::ranges::count_if(narrow.values, has_four_bits) == 2);  // one at 8 bits would make three quarters
}

}  // namespace requant::test::tied_embedding_tests
