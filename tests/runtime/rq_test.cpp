#include <doctest/doctest.h>

#include <cstdint>
#include <vector>

#include <requant/files/file.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/rq_graph.hpp>
#include <requant/runtime/session.hpp>

#include "support/random.hpp"

namespace requant::runtime_tests {
namespace {

using detail::vector_tensor;

/// y = Linear(x), with 4-bit weights.
graph sample_model() {
  graph model;
  model.arithmetic = arithmetic_kind::tflite;
  const value_id x = model.add_input("x \"é\"", dtype::uint8, shape{dynamic_extent, 3});
  model.values[x].quantized = quantization{{affine{0.5F, 10}}, quint<8>::codes};
  const value_id w = model.add_constant("w", tensor({2, 3}, std::vector<std::int8_t>{-7, 0, 7, 1, 2, 3}),
                                        quantization{{affine{1}, affine{2}}, {-7, 7}});
  const value_id y = model.add_node("y", "Linear", {x, w, no_value});
  model.values[y].quantized = quantization{{affine{0.5F, -3}}, qint<8>::codes};
  model.values[y].type = dtype::int8;
  model.outputs = {y};
  return model;
}

const std::vector sample_input{tensor({1, 3}, std::vector<std::uint8_t>{11, 12, 14})};

/// The codes less their zero point are 1, 2 and 4: 21 - 3 and 2 * 17 - 3.
const tensor sample_output({1, 2}, std::vector<std::int8_t>{18, 31});

}  // namespace

TEST_CASE("a model survives saving, with every kind of attribute and with bodies") {
  graph model = sample_model();
  CHECK(session(from_rq(to_rq(model))).run(sample_input)[0] == sample_output);

  model.nodes[0].bodies = {sample_model()};
  model.nodes[0].attributes = {{"a", std::int64_t{INT64_MIN}},
                               {"b", -0.25F},
                               {"c", "text"},
                               {"d", shape{-1, 300}},
                               {"e", std::vector{1.5F}},
                               {"f", std::vector<std::string>{"", "g"}}};
  graph loaded = from_rq(to_rq(model));
  CHECK(loaded.nodes[0].attributes == model.nodes[0].attributes);
  CHECK(loaded.nodes[0].bodies.at(0).values[1].quantized == model.values[1].quantized);
  CHECK(loaded.values[0].name == model.values[0].name);

  model.nodes[0].attributes = {{"t", detail::share(vector_tensor<double>({0.1}))}};
  loaded = from_rq(to_rq(model));
  CHECK(*std::get<shared_tensor>(loaded.nodes[0].attributes.at("t")) == vector_tensor<double>({0.1}));
}

TEST_CASE("a file of format version 1 opens and gives its result") {
  const mapped_file fixture("tests/runtime/fixtures/version_1.rq");
  CHECK(session(from_rq(fixture.bytes())).run(sample_input)[0] == sample_output);
}

TEST_CASE("a file that is cut, damaged or from a later release is refused") {
  std::vector<std::byte> file = to_rq(sample_model());
  for (std::size_t length = 0; length < file.size(); ++length) {
    CHECK_THROWS_AS(from_rq(std::span(file).first(length)), error);
  }
  file.back() ^= std::byte{1};
  CHECK_THROWS_WITH(from_rq(file), "the file is damaged: its checksum does not match");
  file[8] = std::byte{3};
  CHECK_THROWS_WITH(from_rq(file), "the file has format version 3, and this release reads up to version 2");
}

TEST_CASE("a changed payload under a good checksum either runs or is refused") {
  detail::byte_writer payload;
  detail::constant_writer constants;
  detail::put_graph(payload, sample_model(), constants);
  test::random_source random(7);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<std::byte> changed = payload.bytes;
    changed[random.next() % changed.size()] = static_cast<std::byte>(random.next());
    try {
      session(from_rq(detail::rq_format.seal(changed))).run(sample_input);
    } catch (const error&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

}  // namespace requant::runtime_tests
