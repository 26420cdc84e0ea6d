// Networks of the common layers, each with one input. operator_networks.hpp has the other operators.
#pragma once

#include <string>
#include <vector>

#include "support/networks.hpp"

namespace requant::test {

inline graph convolutions() {
  network net;
  const value_id x = net.input({dynamic_extent, 9, 8, 3});
  const auto conv = [&](value_id from, const shape& filter, const attribute_map& attributes) {
    return net.add("Conv", {from, net.weights(filter), net.weights({filter[0]})}, attributes);
  };
  const value_id stem = net.add("Relu", {conv(x, {20, 3, 3, 3}, {{"pads", shape{1, 1, 1, 1}}})});
  const value_id depthwise =
      conv(stem, {20, 3, 3, 1}, {{"group", 20}, {"pads", shape{2, 1, 2, 1}}, {"dilations", shape{2, 1}}});
  const value_id residual = net.add("Relu", {net.add("Add", {stem, depthwise})});
  const value_id gate = net.add("Sigmoid", {conv(net.add("GlobalAveragePool", {residual}), {20, 1, 1, 20}, {})});
  const value_id grouped =
      conv(net.add("Mul", {residual, gate}), {6, 2, 2, 10}, {{"group", 2}, {"strides", shape{2, 2}}});
  const value_id rectified = net.add("PRelu", {grouped, net.weights({6})});
  const value_id grown = net.add("ConvTranspose", {rectified, net.weights({5, 3, 3, 6})}, {{"strides", shape{2, 2}}});
  const attribute_map window{{"kernel_shape", shape{3, 3}}, {"pads", shape{1, 1, 1, 1}}};
  attribute_map padding_counts = window;
  padding_counts["count_include_pad"] = 1;
  const value_id largest = net.add("MaxPool", {grown}, window);
  const value_id flat = net.add("Flatten", {net.add("GlobalMaxPool", {largest})});
  return net.ending_in({net.add("Softmax", {net.add("Linear", {flat, net.weights({7, 5}, -0.1, 0.1)})}),
                        net.add("Sub", {net.add("AveragePool", {grown}, window), largest}),
                        net.add("AveragePool", {grown}, padding_counts)});
}

/// Its names would break a careless generator.
inline graph attention() {
  network net;
  const value_id x = net.input({2, 5, 18});
  const value_id normal = net.add("LayerNormalization", {x, net.weights({18}), net.weights({18})});
  const auto project = [&] { return net.add("Linear", {normal, net.weights({18, 18}, -0.3, 0.3)}); };
  const value_id scores = net.add("MatMul", {project(), project()}, {{"transpose_b", 1}, {"alpha", 0.25F}});
  const value_id keep = net.constant({{5}, std::vector{true, true, false, true, true}});
  const value_id mixed = net.add("MatMul", {net.add("Softmax", {scores, keep}), project()});
  const value_id scaled = net.add("RMSNormalization", {net.add("Max", {mixed, x}), net.weights({18})});
  const value_id groups =
      net.add("GroupNormalization", {net.add("Min", {mixed, x}), net.weights({18})}, {{"num_groups", 3}});
  graph model = net.ending_in({net.add("LogSoftmax", {scaled}, {{"axis", 1}}),
                               net.add("ReduceMean", {groups, net.integers({0, 2})}),
                               net.add("ReduceMax", {groups, net.integers({1})})});
  model.values[x].name = "x\"; #error ?\?/\n*/ \xE2\x80\xAE\\";
  for (node& current : model.nodes) {
    current.name += "\n#error a name broke out\\";
  }
  return model;
}

/// Three of its outputs are a constant, its own input and a repeat.
inline graph movement() {
  network net;
  const value_id x = net.input({1, 8, 5, 6});
  const value_id y = net.add("Tanh", {x});
  const value_id pads = net.integers({0, 0, 1, 2, 0, 0, 2, 1});
  const value_id joined =
      net.add("Concat",
              {net.add("Pad", {y, pads}, {{"mode", "reflect"}}), net.add("Pad", {x, pads, net.number(0.5F)}),
               net.add("Pad", {net.add("Relu", {x}), pads})},
              {{"axis", 3}});
  const value_id backwards = net.add(
      "Slice", {joined, net.integers({-1, 1}), net.integers({-99, 7}), net.integers({3, 2}), net.integers({-2, 3})});
  const value_id larger = net.add("Resize", {y, no_value, net.constant({{4}, std::vector{1.0F, 1.0F, 2.0F, 1.5F}})});
  const value_id picked = net.add("Gather", {y, net.integers({5, 0, 3, 3, 7, 1, 6, 2})}, {{"axis", 1}});
  const value_id spread = net.add("DepthToSpace", {picked}, {{"blocksize", 2}});
  const value_id tiled = net.add("Tile", {net.add("Transpose", {spread}), net.integers({1, 2, 1, 3})});
  return net.ending_in({backwards, larger, tiled, net.weights({3}), x, larger});
}

/// Its largest tensors lie between layers that can run a row at a time.
inline graph chains() {
  network net;
  const value_id x = net.add("Transpose", {net.input({1, 2, 23, 9})}, {{"perm", shape{0, 2, 3, 1}}});
  const auto conv = [&](value_id from, const shape& filter, const attribute_map& attributes = {}) {
    return net.add("Conv", {from, net.weights(filter), net.weights({filter[0]})}, attributes);
  };
  const value_id stem = conv(x, {4, 3, 3, 2}, {{"pads", shape{1, 1, 1, 1}}});
  const value_id expanded = net.add("Tanh", {conv(stem, {48, 1, 1, 4})});
  const value_id filtered =
      conv(expanded, {48, 3, 3, 1}, {{"group", 48}, {"pads", shape{4, 1, 0, 1}}, {"dilations", shape{2, 1}}});
  const value_id wide = conv(net.add("Add", {conv(filtered, {4, 1, 1, 48}), stem}), {40, 2, 1, 4});
  return net.ending_in({conv(wide, {3, 2, 2, 40}, {{"strides", shape{3, 2}}})});
}

inline graph stream() {
  network net;
  const value_id x = net.input({3, 4});
  const value_id mixed = net.add("BufferTempConv", {x, net.weights({6, 3, 4}), net.weights({6})}, {{"dilation", 2}});
  const value_id apart = net.add("BufferTempConv", {mixed, net.weights({6, 2, 1})}, {{"group", 6}});
  return net.ending_in({net.add("Fifo", {apart}, {{"size", 3}})});
}

/// It needs no quantizing. Its input's name would break a careless generator of C.
inline graph lookup() {
  network net;
  const value_id tokens = net.input({2}, dtype::int32);
  net.model.values[tokens].name = "*/ \"?\?/\n#error $name";
  return net.ending_in({net.add("Gather", {net.integers({10, 20, 30}), tokens})});
}

}  // namespace requant::test
