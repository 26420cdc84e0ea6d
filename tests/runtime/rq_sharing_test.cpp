// Constants of a .rq file that are stored once for two values, or that stay in the file's memory.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <requant/files/file.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/rq_graph.hpp>
#include <requant/runtime/session.hpp>

#include "support/literals.hpp"
#include "support/nodes.hpp"

namespace requant::test::rq_sharing_tests {
namespace {

constexpr value_id halves = 1;
constexpr value_id doubles = 2;

/// Looks one index up in two values that hold the same codes, i % 100, at the scales 0.5 and 2.
graph two_tables(std::int64_t length = 1024) {
  tensor codes(dtype::int8, {length});
  std::ranges::generate(codes.values<std::int8_t>(), [i = 0]() mutable { return static_cast<std::int8_t>(i++ % 100); });
  graph model;
  const value_id index = model.add_input("index", dtype::int64, shape{1});
  model.add_constant("halves", codes, codes_of<qint<8>>(0.5F));
  model.add_value({"doubles", dtype::int8, shape{length}, codes_of<qint<8>>(2), model.values[halves].constant});
  for (const value_id table : {halves, doubles}) {
    const value_id found = model.add_node(model.values[table].name + ":code", "Gather", {table, index});
    model.values[found].quantized = model.values[table].quantized;
    model.values[found].type = dtype::int8;
    model.outputs.push_back(model.add_node(model.values[table].name + ":real", "Dequantize", {found}));
  }
  return model;
}

void check_looks_up(const graph& model) {
  CHECK(session(model).run({longs({1}, {507})}) == std::vector{floats({1}, {3.5F}), floats({1}, {14})});
}

bool shares(const graph& model) { return model.values[halves].constant == model.values[doubles].constant; }
int version_of(std::span<const std::byte> file) { return static_cast<int>(file[8]); }

/// A file of three values and no nodes. The last takes its elements from the value numbered `source`.
std::vector<std::byte> file_sharing(std::uint64_t source, const quantization& grid) {
  graph model = two_tables();
  model.values[doubles].quantized = grid;
  detail::byte_writer payload;
  detail::constant_writer constants;
  payload.put_unsigned(static_cast<std::uint64_t>(model.arithmetic));
  payload.put_unsigned(3);
  for (value_id id = 0; id < doubles; ++id) {
    detail::put_value(payload, model.values[id]);
    constants.put(payload, model, id);
  }
  detail::put_value(payload, model.values[doubles]);
  payload.put_unsigned(static_cast<std::uint64_t>(detail::stored_elements::shared));
  payload.put_unsigned(source);
  payload.put_unsigned(0);
  detail::put_ids(payload, model.inputs);
  detail::put_ids(payload, {doubles});
  return detail::rq_format.seal(payload.bytes);
}

bool lies_in(const tensor& contents, std::span<const std::byte> file) {
  const std::byte* first = contents.bytes().data();
  return std::less_equal{}(file.data(), first) && std::less{}(first, file.data() + file.size());
}

std::shared_ptr<const std::vector<std::byte>> file_of(const graph& model) {
  return std::make_shared<const std::vector<std::byte>>(to_rq(model));
}

}  // namespace

TEST_CASE("two quantized values with one tensor store it once, in format version 2") {
  const std::vector<std::byte> file = to_rq(two_tables());
  CHECK(version_of(file) == 2);
  CHECK(file.size() < 2 * 1024);
  const graph loaded = from_rq(file);
  CHECK(shares(loaded));
  check_looks_up(loaded);
  CHECK(to_rq(loaded) == file);
}

TEST_CASE("a file of format version 2 opens and gives its result") {
  const mapped_file fixture("tests/runtime/fixtures/version_2.rq");
  CHECK(version_of(fixture.bytes()) == 2);
  check_looks_up(from_rq(fixture.bytes()));
}

TEST_CASE("a model that shares no large tensor of like codes is written as version 1") {
  graph copied = two_tables();
  copied.values[doubles].constant = detail::share(tensor(*copied.values[halves].constant));
  graph unlike = two_tables();
  unlike.values[doubles].quantized->codes = {-127, 127};
  graph plain = two_tables();
  plain.values[doubles].quantized.reset();
  for (const graph& model : {copied, unlike, plain, two_tables(1023)}) {
    const std::vector<std::byte> file = to_rq(model);
    CHECK(version_of(file) == 1);
    CHECK(*from_rq(file).values[doubles].constant == *model.values[doubles].constant);
  }
}

TEST_CASE("a value can share only the elements of an earlier constant with the same codes") {
  const quantization same = codes_of<qint<8>>(2);
  CHECK(shares(from_rq(file_sharing(halves, same))));
  CHECK_THROWS_WITH(from_rq(file_sharing(0, same)), "value 'doubles': it cannot share the elements of 'index'");
  CHECK_THROWS_WITH(from_rq(file_sharing(doubles, same)), doctest::Contains("the number of a value"));
  CHECK_THROWS_WITH(from_rq(file_sharing(1 << 30, same)), doctest::Contains("the number of a value"));
  CHECK_THROWS_WITH(from_rq(file_sharing(halves, codes_of<qint<4>>(2))),
                    "value 'doubles': it cannot share the elements of 'halves'");
}

TEST_CASE("lent codes of 8 bits stay in place, and keep their lender for as long as the model lives") {
  auto file = file_of(two_tables());
  const std::weak_ptr<const void> watched = file;
  CHECK_FALSE(lies_in(*from_rq(*file).values[halves].constant, *file));

  graph model = from_rq(*file, file);
  CHECK(lies_in(*model.values[halves].constant, *file));
  file.reset();
  CHECK_FALSE(watched.expired());
  check_looks_up(model);
  model = {};
  CHECK(watched.expired());
}

TEST_CASE("a copy of a lent tensor owns its elements") {
  auto file = file_of(two_tables());
  const std::weak_ptr<const void> watched = file;
  tensor copy = *from_rq(*file, file).values[halves].constant;
  CHECK_FALSE(lies_in(copy, *file));
  CHECK(copy == *from_rq(*file, file).values[halves].constant);
  file.reset();
  CHECK(watched.expired());
  CHECK(copy.values<std::int8_t>()[507] == 7);
}

TEST_CASE("lent codes of fewer than 8 bits are unpacked when they are read or copied") {
  graph model;
  model.outputs = {model.add_constant("nibbles", list<std::int8_t>({-8, 7, 1}), codes_of<qint<4>>(1)),
                   model.add_constant("triples", list<std::uint8_t>({7, 0, 5, 2, 6}), codes_of<quint<3>>(1))};
  const auto file = file_of(model);
  const graph loaded = from_rq(*file, file);
  for (const value_id id : model.outputs) {
    const tensor& packed = *loaded.values[id].constant;
    CHECK(packed.is_deferred());
    CHECK(tensor(packed) == *model.values[id].constant);
    CHECK(packed == *model.values[id].constant);
  }
  CHECK(to_rq(loaded) == *file);
}

TEST_CASE("a plan does not leave a layer's packed weights in memory as bytes") {
  /// The weights 1, 2, 3 and 4.
  struct watched_weights final : detail::deferred_bytes {
    watched_weights() : deferred_bytes(4) {}

    void write(std::span<std::byte> target) const noexcept override {
      std::ranges::generate(target, [i = 0]() mutable { return static_cast<std::byte>(++i); });
      ++writes;
    }

    mutable int writes = 0;
  };
  const auto weights = std::make_shared<watched_weights>();
  graph model;
  const value_id x = model.add_input("x", dtype::int8, shape{1, 2});
  const value_id w = model.add_value(
      {"w", dtype::int8, shape{2, 2}, codes_of<qint<4>>(1), tensor::deferred(dtype::int8, {2, 2}, weights)});
  const value_id y = model.add_node("y", "Linear", {x, w});
  model.values[x].quantized = model.values[y].quantized = codes_of<qint<8>>(1);
  model.values[y].type = dtype::int8;
  model.outputs = {y};

  const tensor sums = session(model).run({tensor({1, 2}, std::vector<std::int8_t>{10, -1})}).front();
  CHECK(sums == tensor({1, 2}, std::vector<std::int8_t>{8, 26}));
  const int writes_for_the_plan = weights->writes;
  weights->read();
  CHECK(weights->writes == writes_for_the_plan + 1);
}

TEST_CASE("a packed code outside its range is refused") {
  const std::vector<std::byte> nibbles{std::byte{0x0E}, std::byte{0xF0}};  // 7, -7, -7 and 8
  CHECK_NOTHROW(detail::check_packed_codes(nibbles, {-7, 7}, 3));
  CHECK_THROWS_WITH(detail::check_packed_codes(nibbles, {-7, 7}, 4), "a code is outside its range");
}

TEST_CASE("wider constants are copied although their file is lent") {
  graph model;
  model.outputs = {model.add_constant("words", list<std::int16_t>({-300, 300}), codes_of<qint<16>>(1)),
                   model.add_constant("reals", list<float>({0.5F}))};
  const auto file = file_of(model);
  const graph loaded = from_rq(*file, file);
  CHECK(file.use_count() == 1);
  for (const value_id id : model.outputs) {
    CHECK(*loaded.values[id].constant == *model.values[id].constant);
  }
}

TEST_CASE("a lent code outside its range is refused") {
  graph model;
  model.outputs = {model.add_constant("w", list<std::int8_t>({5, -128}), quantization{{affine{1}}, {-127, 127}})};
  const auto file = file_of(model);
  CHECK_THROWS_WITH(from_rq(*file, file), "value 'w': a code is outside its range");
}

}  // namespace requant::test::rq_sharing_tests
