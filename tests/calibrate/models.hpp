// Small models whose layers have telling names, and a way to look into their quantized forms.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include <requant/quantize/quantize.hpp>

#include "support/networks.hpp"

namespace requant::test::calibrate_tests {

inline const shape rows{4, 32};

/// Three matrix products, with a ReLU after the first, and data movement and a tanh after the second.
inline graph named_layers(network& net) {
  graph& model = net.model;
  const auto linear = [&](const std::string& name, value_id x, double size) {
    return model.add_node(name, "Linear", {x, net.weights({32, 32}, -size, size)});
  };
  value_id x = model.add_node("relu", "Relu", {linear("block.first", net.input(rows), 0.3)});
  x = model.add_node("view", "Transpose", {linear("block.middle", x, 0.3)}, {{"perm", shape{1, 0}}});
  x = model.add_node("turn", "Reshape", {x, net.integers(rows)});
  return net.ending_in({linear("last", model.add_node("squash", "Tanh", {x}), 0.3)});
}

inline const node& layer_called(const graph& model, const std::string& name) {
  const auto found = std::ranges::find(model.nodes, name, &node::name);
  REQUIRE_MESSAGE(found != model.nodes.end(), name);
  return *found;
}

inline quantization output_of(const graph& model, const std::string& name) {
  return model.values[layer_called(model, name).outputs[0]].quantized.value();
}

inline quantization weights_of(const graph& model, const std::string& name) {
  return model.values[layer_called(model, name).inputs[1]].quantized.value();
}

/// The bits of a layer's weights and output, as in "w4a8".
inline std::string widths_of(const graph& model, const std::string& name) {
  return detail::text("w", weights_of(model, name).codes.bits(), "a", output_of(model, name).codes.bits());
}

}  // namespace requant::test::calibrate_tests
