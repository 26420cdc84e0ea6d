#include <doctest/doctest.h>

#include <requant/formats/dot.hpp>

namespace requant::lowering_tests {
namespace {

TEST_CASE("a drawing has a box for each node, and names stay text") {
  using namespace requant;
  graph model;
  const value_id x = model.add_input("x", dtype::float32, shape{dynamic_extent, 3});
  const value_id bias = model.add_constant("bias", tensor(dtype::float32, {3}));
  model.outputs = {model.add_node("a\"];\n\\N&lt;", "Add", {x, bias})};
  CHECK(to_dot(model) == R"(digraph {
  node [shape=box];
  in0 [shape=ellipse, label="x"];
  node0 [label="Add\na\"]; \\N&amp;lt;"];
  in0 -> node0 [label="float32 ?x3"];
  out0 [shape=ellipse, label="a\"]; \\N&amp;lt;"];
  node0 -> out0 [label="float32"];
}
)");
}

}  // namespace
}  // namespace requant::lowering_tests
