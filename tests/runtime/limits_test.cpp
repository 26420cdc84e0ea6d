#include <doctest/doctest.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/runtime/context.hpp>
#include <requant/runtime/rq.hpp>
#include <requant/runtime/rq_graph.hpp>
#include <requant/runtime/session.hpp>

#include "support/lowered_limits.hpp"
#include "support/nodes.hpp"

namespace requant::runtime_tests {
namespace {

using detail::scalar_tensor;
using detail::vector_tensor;
using doctest::Contains;
using test::lowered_limits;

value_id add_zeros(graph& model, const shape& extents) {
  return model.add_node("zeros", "ConstantOfShape", {model.add_constant("extents", vector_tensor(extents))});
}

/// (trip, condition, x) -> (condition, x)
graph idle_body() {
  graph body;
  body.add_input("trip", dtype::int64, std::nullopt);
  body.outputs = {body.add_input("condition", dtype::boolean, std::nullopt),
                  body.add_input("x", dtype::float32, std::nullopt)};
  return body;
}

value_id add_loop(graph& model, std::int64_t trips, value_id state, graph body) {
  const value_id count = model.add_constant("count", scalar_tensor(trips));
  const value_id result = model.add_node("loop", "Loop", {count, no_value, state}, {{"states", 1}});
  model.nodes.back().bodies.push_back(std::move(body));
  return result;
}

/// Runs `outer` trips, each of which runs `inner` more.
void run_nested_loops(std::int64_t outer, std::int64_t inner) {
  graph body = idle_body();
  body.outputs[1] = add_loop(body, inner, body.inputs[2], idle_body());
  graph model;
  model.outputs = {add_loop(model, outer, model.add_input("x", dtype::float32, shape{}), body)};
  session(model).run({scalar_tensor(1.0F)});
}

}  // namespace

TEST_CASE("empty braces are the shape of a scalar, whatever the type of its element") {
  const tensor scalar({}, std::vector<std::int64_t>{7});
  CHECK(scalar.rank() == 0);
  CHECK(scalar.values<std::int64_t>().front() == 7);
}

TEST_CASE("the limits can be set and read back") {
  const lowered_limits restored(current_limits());
  set_limits({.memory_bytes = 64 << 20, .loop_trips = 1000});
  CHECK(current_limits().memory_bytes == 67'108'864);
  CHECK(current_limits().loop_trips == 1000);
}

TEST_CASE("a scope's limits are its own, and end with it") {
  const tensor outside(dtype::uint8, {5000});
  {
    const scoped_limits limits({.memory_bytes = 1000, .loop_trips = 7});
    CHECK(current_limits().loop_trips == 7);
    CHECK(tensor(dtype::uint8, {1000}).size() == 1000);
    CHECK_THROWS_WITH(tensor{outside}, Contains("memory limit of 1000 bytes"));
  }
  CHECK(tensor{outside}.size() == 5000);
}

TEST_CASE("one model does not use up the memory of another") {
  graph model;
  model.outputs = {model.add_node("same", "Identity", {model.add_input("x", dtype::uint8, shape{6000})})};
  const lowered_limits limits({.memory_bytes = 10'000});
  const plan first(model, declared_shapes(model));
  const plan second(model, declared_shapes(model));
  const context of_first(first);
  CHECK_NOTHROW(context{second});
  CHECK_THROWS_WITH(context{first}, Contains("memory limit of 10000 bytes"));
}

TEST_CASE("a session keeps the limits that it was made with") {
  graph model;
  model.outputs = {add_loop(model, 100, model.add_input("x", dtype::float32, shape{}), idle_body())};
  session strict(model, {.limits = resource_limits{.loop_trips = 10}});
  session scoped = [&] {
    const scoped_limits limits({.loop_trips = 20});
    return session(model);
  }();
  CHECK_THROWS_WITH(strict.run({scalar_tensor(1.0F)}), Contains("limit of 10 trips"));
  CHECK_THROWS_WITH(scoped.run({scalar_tensor(1.0F)}), Contains("limit of 20 trips"));
  CHECK(session(model).run({scalar_tensor(1.0F)}).front().values<float>()[0] == 1);
}

TEST_CASE("tensors count towards the memory limit for as long as they exist") {
  const scoped_limits limits({.memory_bytes = 1000});
  tensor first(dtype::uint8, {600});
  CHECK_THROWS_WITH(tensor{first}, Contains("memory limit"));
  tensor second = std::move(first);
  CHECK(tensor(dtype::uint8, {400}).size() == 400);
  CHECK_THROWS_AS(tensor(dtype::uint8, {401}), error);
  second = tensor();
  CHECK(tensor(dtype::uint8, {1000}).size() == 1000);
}

TEST_CASE("a few numbers cannot make planning allocate 16 GB") {
  const auto refuses = [](const std::string& op, const std::vector<tensor>& constants) {
    test::node_case subject{op};
    for (const tensor& given : constants) {
      subject.inputs.push_back(test::stored(given));
    }
    CHECK_THROWS_WITH(subject.run(), Contains("limit"));
  };
  const tensor one({1, 1}, std::vector{1.0F});
  const tensor vast = vector_tensor(shape{1 << 16, 1 << 16});
  refuses("ConstantOfShape", {vast});
  refuses("Expand", {one, vast});
  refuses("Tile", {one, vast});
  refuses("Range", {scalar_tensor<std::int64_t>(0), scalar_tensor(std::int64_t{1} << 31), scalar_tensor(INT64_C(1))});
}

TEST_CASE("folded constants and live tensors add up") {
  const lowered_limits limits({.memory_bytes = 1 << 20});
  graph folded;
  graph live;
  const value_id x = live.add_input("x", dtype::float32, shape{100'000});
  for (int i = 0; i < 3; ++i) {
    folded.outputs.push_back(add_zeros(folded, {100'000}));
    live.outputs.push_back(live.add_node("y", "Neg", {x}));
  }
  CHECK_THROWS_WITH(plan(folded, {}), Contains("node 'zeros' (ConstantOfShape): 400000 bytes, on top of"));
  CHECK_THROWS_WITH(plan(live, std::vector<shape>{{100'000}}),
                    "the arena would take more than the memory limit of 1048576 bytes");
}

TEST_CASE("a product of constants that would take long is left to the run") {
  const auto is_folded = [](std::int64_t side) {
    graph model;
    const value_id square = add_zeros(model, {side, side});
    model.outputs = {model.add_node("product", "MatMul", {square, square})};
    return plan(model, {}).arena_bytes() == 0;
  };
  CHECK(is_folded(64));
  CHECK(!is_folded(2600));  // 2600^3 > 2^34
}

TEST_CASE("the trips of nested loops count together") {
  const lowered_limits limits({.loop_trips = 110});
  CHECK_NOTHROW(run_nested_loops(10, 10));
  CHECK_THROWS_WITH(run_nested_loops(10, 11), Contains("loops are past the limit of 110 trips"));
}

TEST_CASE("loops on constants share one count of trips, also where their shapes change") {
  const lowered_limits limits({.loop_trips = 100});
  graph several;
  for (int i = 0; i < 2; ++i) {
    several.outputs.push_back(add_loop(several, 60, add_zeros(several, {1}), idle_body()));
  }
  CHECK_THROWS_WITH(plan(several, {}), Contains("past the limit of 100 trips"));

  graph body = idle_body();
  body.outputs[1] = body.add_node("longer", "Concat", {body.inputs[2], add_zeros(body, {1})}, {{"axis", 0}});
  graph growing;
  growing.outputs = {add_loop(growing, INT64_MAX, add_zeros(growing, {1}), body)};
  CHECK_THROWS_WITH(plan(growing, {}), Contains("past the limit of 100 trips"));
}

TEST_CASE("bodies may nest 32 deep") {
  graph model = idle_body();
  const auto wrap = [&] {
    graph outer = idle_body();
    outer.outputs[1] = add_loop(outer, 1, outer.inputs[2], std::move(model));
    model = std::move(outer);
  };
  for (int depth = 0; depth < 32; ++depth) {
    wrap();
  }
  CHECK(from_rq(to_rq(model)).nodes.size() == 1);
  wrap();
  CHECK_THROWS_WITH(to_rq(model), Contains("nest deeper than the limit of 32"));
  detail::byte_writer payload;
  detail::constant_writer constants;
  detail::put_graph(payload, model, constants);
  CHECK_THROWS_WITH(from_rq(detail::rq_format.seal(payload.bytes)), Contains("nest deeper than the limit of 32"));
}

TEST_CASE("a list whose stated length outruns the file is refused") {
  detail::byte_writer payload;
  payload.put_unsigned(0);
  payload.put_unsigned(std::uint64_t{1} << 40);
  CHECK_THROWS_WITH(from_rq(detail::rq_format.seal(payload.bytes)), "the length of a list is out of range");
}

TEST_CASE("an operator that copies elements refuses an output of narrower codes") {
  const test::argument reals = test::fed(tensor(dtype::float32, {2, 3}));
  CHECK_THROWS_AS(test::run_node("Transpose", {}, {reals}, test::codes_of<qint<8>>(1)), error);
}

}  // namespace requant::runtime_tests
