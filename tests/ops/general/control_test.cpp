#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <doctest/doctest.h>

#include <requant/passes/body_inputs.hpp>
#include <requant/passes/inline_branches.hpp>

#include "support/literals.hpp"
#include "support/nodes.hpp"

namespace requant::test::ops_general_tests {
namespace {

/// x -> op(x, ..., x)
graph body_of(const std::string& op, std::size_t operands = 1, attribute_map attributes = {}) {
  graph body;
  const value_id x = body.add_input("x", dtype::float32, std::nullopt);
  body.outputs = {body.add_node(op, op, std::vector(operands, x), std::move(attributes))};
  return body;
}

graph with_bodies(const node_case& subject, std::vector<graph> bodies) {
  graph model = subject.make_graph();
  model.nodes.front().bodies = std::move(bodies);
  return model;
}

/// (trip, condition, x) -> (sum of x < 20, next(x, x), x)
graph loop_body(const std::string& next, attribute_map attributes = {}) {
  graph body;
  body.add_input("trip", dtype::int64, std::nullopt);
  body.add_input("condition", dtype::boolean, std::nullopt);
  const value_id x = body.add_input("x", dtype::float32, std::nullopt);
  const value_id sum = body.add_node("sum", "ReduceSum", {x}, {{"keepdims", 0}});
  body.outputs = {body.add_node("goes_on", "Less", {sum, body.add_constant("limit", floats({}, {20}))}),
                  body.add_node("next", next, {x, x}, std::move(attributes)), body.add_node("slice", "Identity", {x})};
  return body;
}

std::vector<tensor> run(const node_case& subject, std::vector<graph> bodies) {
  return session(with_bodies(subject, std::move(bodies))).run(subject.fed_inputs());
}

tensor truth(bool condition) { return truths({}, {condition}); }
tensor pair() { return floats({2}, {1, 2}); }

}  // namespace

TEST_CASE("If follows its condition from run to run, whatever the shapes of its branches") {
  const node_case subject{"If", {}, {fed(truth(true)), fed(pair())}};
  session alike(with_bodies(subject, {body_of("Neg"), body_of("Add", 2)}));
  session unlike(with_bodies(subject, {body_of("Neg"), body_of("Concat", 2, {{"axis", 0}})}));
  for (const bool condition : {true, false, true}) {
    const std::vector inputs{truth(condition), pair()};
    CHECK(alike.run(inputs)[0] == (condition ? floats({2}, {-1, -2}) : floats({2}, {2, 4})));
    CHECK(unlike.run(inputs)[0] == (condition ? floats({2}, {-1, -2}) : floats({4}, {1, 2, 1, 2})));
  }
}

TEST_CASE("a branch that does not suit the shapes is an error only if it is taken") {
  const std::vector bodies{body_of("Neg"), body_of("Det")};
  CHECK(run({"If", {}, {stored(truth(true)), fed(pair())}}, bodies)[0] == floats({2}, {-1, -2}));
  CHECK(run({"If", {}, {fed(truth(true)), fed(pair())}}, bodies)[0] == floats({2}, {-1, -2}));
  CHECK_THROWS_WITH(run({"If", {}, {fed(truth(false)), fed(pair())}}, bodies), doctest::Contains("square matrices"));
  CHECK_THROWS_WITH(run({"If", {}, {fed(pair()), fed(pair())}}, bodies), doctest::Contains("must be one bool"));
}

TEST_CASE("a branch may have a shape that depends on data") {
  const std::vector bodies{body_of("NonZero"), body_of("NonZero")};
  CHECK(run({"If", {}, {fed(truth(true)), fed(floats({3}, {5, 0, 7}))}}, bodies)[0] == longs({1, 2}, {0, 2}));
}

TEST_CASE("a counted loop stacks a slice from each trip") {
  node_case subject{"Loop", {{"states", 1}}, {fed(longs({}, {3})), {}, fed(pair())}, {std::nullopt, std::nullopt}};
  CHECK(run(subject, {loop_body("Add")}) == std::vector{floats({2}, {8, 16}), floats({3, 2}, {1, 2, 2, 4, 4, 8})});
  subject.attributes["scan_output_axes"] = shape{-1};
  CHECK(run(subject, {loop_body("Add")})[1] == floats({2, 3}, {1, 2, 4, 2, 4, 8}));
  subject.inputs[0] = fed(longs({}, {0}));
  CHECK(run(subject, {loop_body("Add")}) == std::vector{pair(), tensor(dtype::float32, {2, 0})});
}

TEST_CASE("a loop stops when its body says so") {
  node_case subject{"Loop", {{"states", 1}}, {{}, fed(truth(true)), fed(pair())}, {std::nullopt, std::nullopt}};
  CHECK(run(subject, {loop_body("Add")}) ==
        std::vector{floats({2}, {16, 32}), floats({4, 2}, {1, 2, 2, 4, 4, 8, 8, 16})});

  subject.outputs.pop_back();
  graph without_slices = loop_body("Add");
  without_slices.outputs.pop_back();
  CHECK(run(subject, {without_slices})[0] == floats({2}, {16, 32}));
  subject.inputs[1] = {};
  CHECK_THROWS_WITH(run(subject, {without_slices}), doctest::Contains("never end"));
}

TEST_CASE("a state may grow, but slices may not") {
  node_case subject{"Loop", {{"states", 1}}, {fed(longs({}, {2})), {}, fed(pair())}, {std::nullopt, std::nullopt}};
  graph growing = loop_body("Concat", {{"axis", 0}});
  CHECK_THROWS_WITH(run(subject, {growing}), doctest::Contains("cannot stack"));
  subject.outputs.pop_back();
  growing.outputs.pop_back();
  CHECK(run(subject, {growing})[0] == floats({8}, {1, 2, 1, 2, 1, 2, 1, 2}));
}

TEST_CASE("a constant condition leaves only its branch") {
  const node_case subject{"If", {}, {stored(truth(false)), fed(pair())}};
  graph model = with_bodies(subject, {body_of("Neg"), body_of("Add", 2)});
  CHECK(detail::inline_branches(model));
  CHECK(model.nodes.front().op == "Add");
  CHECK(model.values[model.outputs[0]].name == "y0");
  CHECK(session(model).run(subject.fed_inputs())[0] == floats({2}, {2, 4}));
  CHECK_FALSE(detail::inline_branches(model));
}

TEST_CASE("captured constants move into the bodies") {
  const node_case subject{"If", {}, {fed(truth(true)), stored(pair())}};
  graph model = with_bodies(subject, {body_of("Neg"), body_of("Add", 2)});
  CHECK(detail::sink_constants(model));
  CHECK(model.nodes.front().inputs.size() == 1);
  CHECK(session(model).run(subject.fed_inputs())[0] == floats({2}, {-1, -2}));
}

}  // namespace requant::test::ops_general_tests
