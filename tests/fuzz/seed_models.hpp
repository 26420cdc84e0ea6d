// Small float models that between them use most kinds of operator.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "support/networks.hpp"

namespace requant::fuzz {

/// A node of `op` that reads inputs of these shapes, and then `constants`. An empty tensor is left out.
inline graph one_node(const std::string& op, const std::vector<shape>& inputs,
                      const std::vector<tensor>& constants = {}, attribute_map attributes = {},
                      std::size_t outputs = 1) {
  test::network net;
  std::vector<value_id> operands;
  for (const shape& extents : inputs) {
    operands.push_back(net.input(extents));
  }
  for (const tensor& contents : constants) {
    operands.push_back(contents.size() == 0 ? no_value : net.constant(contents));
  }
  net.add(op, operands, std::move(attributes));
  std::vector<value_id>& results = net.model.nodes.back().outputs;
  while (results.size() < outputs) {
    results.push_back(net.model.add_value({.name = detail::text("y", results.size())}));
  }
  return net.ending_in(results);
}

inline tensor weights(const shape& extents) { return test::network().noise(extents); }
inline tensor integers(const shape& elements) { return detail::vector_tensor(elements); }

inline std::vector<graph> layer_models() {
  const shape image{1, 6, 6, 4};
  const attribute_map window{{"kernel_shape", shape{3, 3}}, {"strides", shape{2, 2}}, {"pads", shape{1, 1, 1, 1}}};
  const attribute_map recurrence{{"hidden_size", 2}};
  return {
      one_node("Conv", {image}, {weights({4, 3, 3, 4}), weights({4})}, {{"pads", shape{1, 1, 1, 1}}, {"min", 0.0F}}),
      one_node("Conv", {image}, {weights({4, 3, 3, 1})}, {{"group", 4}, {"strides", shape{2, 2}}}),
      one_node("Conv", {{1, 9, 4}}, {weights({2, 2, 2})}, {{"group", 2}, {"dilations", shape{2}}}),
      one_node("ConvTranspose", {image}, {weights({2, 2, 2, 4})}, {{"strides", shape{2, 2}}}),
      one_node("Linear", {{2, 32}}, {weights({3, 32}), weights({3})}),
      one_node("MatMul", {{2, 3, 4}, {2, 4, 5}}),
      one_node("MaxPool", {image}, {}, window),
      one_node("AveragePool", {image}, {}, window),
      one_node("GlobalAveragePool", {image}),
      one_node("Resize", {image}, {tensor(), tensor(), integers({1, 9, 4, 4})}, {{"mode", "linear"}}),
      one_node("Softmax", {{3, 10}}),
      one_node("LogSoftmax", {{3, 10}}),
      one_node("LayerNormalization", {{3, 8}}, {weights({8}), weights({8})}),
      one_node("RMSNormalization", {{3, 8}}, {weights({8})}),
      one_node("GroupNormalization", {image}, {weights({4}), weights({4})}, {{"num_groups", 2}}),
      one_node("LSTM", {{3, 1, 4}}, {weights({1, 8, 4}), weights({1, 8, 2})}, recurrence, 3),
      one_node("GRU", {{3, 1, 4}}, {weights({1, 6, 4}), weights({1, 6, 2})}, recurrence, 2),
  };
}

inline std::vector<graph> movement_models() {
  const shape block{2, 3, 4};
  return {
      one_node("Transpose", {block}, {}, {{"perm", shape{2, 0, 1}}}),
      one_node("Reshape", {block}, {integers({0, -1})}),
      one_node("Concat", {block, block}, {}, {{"axis", 1}}),
      one_node("Split", {block}, {integers({1, 3})}, {{"axis", 2}}, 2),
      one_node("Slice", {block}, {integers({3}), integers({0}), integers({2}), integers({-2})}),
      one_node("Pad", {block}, {integers({0, 1, 2, 0, 1, 0})}, {{"mode", "reflect"}}),
      one_node("Expand", {{3, 1}}, {integers(block)}),
      one_node("Tile", {block}, {integers({1, 2, 2})}),
      one_node("DepthToSpace", {{1, 4, 2, 2}}, {}, {{"blocksize", 2}}),
      one_node("Gather", {block}, {integers({2, 0})}, {{"axis", 1}}),
      one_node("GatherElements", {{4}}, {integers({3, 0})}),
      one_node("GatherND", {block}, {integers({1, 2})}),
      one_node("ScatterElements", {{4}}, {integers({3, 0}), weights({2})}),
      one_node("ScatterND", {block}, {integers({1, 2}), weights({4})}),
      one_node("Trilu", {block}),
      one_node("TopK", {block}, {integers({2})}, {}, 2),
      one_node("CumSum", {block}, {detail::scalar_tensor(std::int64_t{1})}),
  };
}

inline std::vector<graph> seed_models() {
  std::vector<graph> models = layer_models();
  for (graph& model : movement_models()) {
    models.push_back(std::move(model));
  }
  for (const char* op : {"Add", "Mul", "Div", "Max", "PRelu", "Less"}) {
    models.push_back(one_node(op, {{2, 3, 4}, {4}}));
  }
  for (const char* op : {"Relu", "Sigmoid", "Gelu", "ReduceMean", "ReduceMax", "ReduceL2", "ArgMax", "NonZero"}) {
    models.push_back(one_node(op, {{3, 5}}));
  }
  return models;
}

/// The model whose statistics are read. Its normalisation is smoothed, which takes the extremes of each channel.
inline graph calibrated_model() {
  test::network net;
  const value_id normal = net.add("LayerNormalization", {net.input({2, 4}), net.weights({4})});
  return net.ending_in({net.add("Tanh", {net.add("Linear", {normal, net.weights({3, 4})})})});
}

}  // namespace requant::fuzz
