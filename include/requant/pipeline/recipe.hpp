// Every decision that turns one float graph into one integer graph.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/graph/quantization.hpp>
#include <requant/graph/tensor.hpp>
#include <requant/pipeline/scheme_name.hpp>

namespace requant::detail {

/// What a refinement has found to serve better than a layer's own parameters.
struct tuned_layer {
  shared_tensor weights;    ///< float32; they are rounded to the nearest code, so they may lie on `grid` already
  std::vector<float> bias;  ///< one for each output channel
  std::optional<quantization> grid;  ///< if absent, the scales are fitted to the weights
};

struct recipe {
  arithmetic_kind arithmetic = arithmetic_kind::exact;
  scheme weights;
  scheme activations;
  std::size_t bounded_group = 0;  ///< 2 or 4 to bound the sums of that many weights; see `bound_lanes`
  std::map<std::string, int, std::less<>> value_bits;   ///< by the name of a value
  std::map<std::string, int, std::less<>> weight_bits;  ///< by the name of a node
  std::set<std::string, std::less<>> float_nodes;       ///< nodes that are to work on dequantized values

  std::map<std::string, tuned_layer, std::less<>> tuned_layers;  ///< by the name of a node
  std::map<std::string, real_range, std::less<>> tuned_ranges;   ///< by the name of a value; in place of calibration's
  std::map<std::string, float, std::less<>> range_factors;       ///< by the name of a value; times calibration's

  // For a model that another tool quantized, and that states its scales.
  std::map<std::string, quantization, std::less<>> value_scales;          ///< by the name of a value
  std::multimap<std::string, quantization, std::less<>> constant_scales;  ///< by the name of a node that reads it

  scheme of_value(const std::string& name) const {
    const auto found = value_bits.find(name);
    return found == value_bits.end() || found->second == activations.bits ? activations
                                                                          : activations_at(found->second, arithmetic);
  }

  scheme of_weights(const std::string& node_name) const {
    scheme chosen = weights;
    if (const auto found = weight_bits.find(node_name); found != weight_bits.end()) chosen.bits = found->second;
    if (chosen.bits > 8 && chosen.scales == granularity::per_block) chosen.scales = granularity::per_channel;
    return chosen;
  }
};

}  // namespace requant::detail
