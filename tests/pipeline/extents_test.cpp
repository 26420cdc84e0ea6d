// Which extents are noted as fixed in a graph with symbolic axes.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include <requant/analysis/annotate.hpp>
#include <requant/model_files.hpp>

#include "support/networks.hpp"

namespace requant::test::pipeline_tests {
namespace {

constexpr std::int64_t symbolic = dynamic_extent;

shape noted_output(graph model) {
  annotate(model, builtin_operators());
  return model.values[model.outputs[0]].extents.value();
}

value_id extent_of(network& net, value_id x, std::int64_t axis) {
  return net.add("Gather", {net.add("Shape", {x}), net.integers({axis})});
}

value_id listed(network& net, std::vector<value_id> parts) {
  return net.add("Concat", std::move(parts), {{"axis", std::int64_t{0}}});
}

/// A layer on a tensor of three axes, which takes any extents of 1 or more.
value_id random_layer(network& net, random_source& random, value_id x) {
  const auto number = [&](std::int64_t low, std::int64_t high) { return random.integer(low, high); };
  const std::int64_t axis = number(0, 2);
  const value_id axes = net.integers({axis});
  shape pads(6);
  pads[static_cast<std::size_t>(axis)] = number(0, 2);
  const std::vector<std::function<value_id()>> layers{
      [&] { return net.add("Slice", {x, net.integers({0}), net.integers({number(1, 70)}), axes}); },
      [&] {
        return net.add("Slice", {x, net.integers({0}), net.integers({9999}), axes, net.integers({number(1, 600)})});
      },
      [&] { return net.add("MaxPool", {x}, {{"kernel_shape", shape{1}}, {"strides", shape{number(1, 600)}}}); },
      [&] { return net.add("MoveAxis", {x}, {{"from", axis}, {"to", number(0, 2)}}); },
      [&] { return net.add("ReduceMax", {x, axes}); },
      [&] { return net.add("Concat", {x, x}, {{"axis", axis}}); },
      [&] { return net.add("Pad", {x, net.integers(pads)}); },
      [&] { return net.add("Add", {net.add("ReduceMin", {x, axes}), x}); },
      [&] { return net.add("Gather", {x, net.integers({0, 0})}, {{"axis", axis}}); },
      [&] { return net.add("Reshape", {x, listed(net, {extent_of(net, x, axis), net.integers({-1, 1})})}); },
      [&] { return net.add("Expand", {net.add("ReduceMax", {x}), net.add("Shape", {x})}); }};
  return layers[static_cast<std::size_t>(number(0, std::ssize(layers) - 1))]();
}

}  // namespace

TEST_CASE("an extent that is the same for many sizes is not fixed") {
  network hop;
  const value_id frames =
      hop.add("Conv", {hop.input({symbolic, symbolic, 1}), hop.weights({4, 4, 1})}, {{"strides", shape{512}}});
  CHECK(noted_output(hop.ending_in({frames})) == shape{symbolic, symbolic, 4});

  network cut;
  const value_id start =
      cut.add("Slice", {cut.input({2, symbolic, 4}), cut.integers({0}), cut.integers({64}), cut.integers({1})});
  CHECK(noted_output(cut.ending_in({start})) == shape{2, symbolic, 4});
}

TEST_CASE("extents are proved through a graph's arithmetic on its shapes") {
  network net;
  const value_id x = net.input({symbolic, symbolic, 12});
  const value_id batch = extent_of(net, x, 0);
  const value_id length = extent_of(net, x, 1);
  const value_id heads = net.add("Reshape", {x, listed(net, {batch, length, net.integers({3, -1})})});
  CHECK(noted_output(net.ending_in({heads})) == shape{symbolic, symbolic, 3, 4});

  const value_id rows = net.add("Reshape", {heads, listed(net, {net.add("Mul", {batch, length}), net.integers({-1})})});
  CHECK(noted_output(net.ending_in({rows})) == shape{symbolic, 12});

  const value_id half = net.add("Div", {extent_of(net, x, 2), net.integers({2})});
  const value_id first = net.add("Slice", {x, net.integers({0}), half, net.integers({2})});
  CHECK(noted_output(net.ending_in({first})) == shape{symbolic, symbolic, 6});
  CHECK(noted_output(net.ending_in({net.add("ReduceMean", {x, net.integers({1})})})) == shape{symbolic, 1, 12});
}

TEST_CASE("squeezing every axis of 1 from a part of a shape leaves a known rank, and from a symbolic tensor none") {
  network net;
  const value_id x = net.input({1, symbolic});
  const value_id length = net.add("Squeeze", {extent_of(net, x, 1)});
  const auto whole_number = [&](std::int64_t number) { return net.constant(detail::scalar_tensor(number)); };
  const value_id positions = net.add("Range", {whole_number(0), length, whole_number(1)});
  CHECK(noted_output(net.ending_in({positions})) == shape{symbolic});

  graph squeezed = net.ending_in({net.add("Squeeze", {x})});
  annotate(squeezed, builtin_operators());
  CHECK_FALSE(squeezed.values[squeezed.outputs[0]].extents);
}

TEST_CASE("every extent that is noted as fixed is what runs of several sizes give") {
  random_source random(13);
  std::size_t fixed = 0;
  for (int trial = 0; trial < 60; ++trial) {
    network net;
    std::vector<value_id> values{random_layer(net, random, net.input({symbolic, symbolic, 3}))};
    while (values.size() < 5) {
      values.push_back(random_layer(net, random, values.back()));
    }
    graph model = net.ending_in(values);
    annotate(model, builtin_operators());
    session runs(model);
    for (const shape& size : {shape{1, 1, 3}, shape{2, 7, 3}, shape{3, 1300, 3}}) {
      const std::vector<tensor> outputs = runs.run({tensor(dtype::float32, size)});
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const shape noted = model.values[model.outputs[i]].extents.value();
        for (std::size_t axis = 0; axis < noted.size(); ++axis) {
          fixed += noted[axis] != symbolic ? 1 : 0;
          CHECK((noted[axis] == symbolic || noted[axis] == outputs[i].extents()[axis]));
        }
      }
    }
  }
  CHECK(fixed > 500);
}

TEST_CASE("an extent that a file wrongly notes as fixed is symbolic once it is loaded") {
  // Release 0.1 wrote this Conv of stride 512, over [?, 1, ?], with the output [?, 4, 1].
  const graph model = load_model("tests/pipeline/fixtures/hop-0.1.rq");
  CHECK(model.values[model.outputs[0]].extents == shape{symbolic, 4, symbolic});
  CHECK(session(model).run({tensor(dtype::float32, {1, 1, 2048})})[0].extents() == shape{1, 4, 4});
}

}  // namespace requant::test::pipeline_tests
