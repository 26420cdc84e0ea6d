// Every decision that turns one float graph into one integer graph.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <requant/core/arithmetic_kind.hpp>
#include <requant/graph/attributes.hpp>
#include <requant/graph/graph.hpp>
#include <requant/graph/quantization.hpp>
#include <requant/graph/tensor.hpp>
#include <requant/quantize/convert/weights.hpp>
#include <requant/quantize/scheme_name.hpp>

namespace requant::detail {

/// What a refinement has found to serve better than a layer's own parameters.
struct tuned_layer {
  shared_tensor weights;    ///< float32; they are rounded to the nearest code, so they may lie on `grid` already
  std::vector<float> bias;  ///< one for each output channel
  std::optional<quantization> grid{};  ///< if absent, the scales are fitted to the weights
};

template <class Setting>
using by_name = std::map<std::string, Setting, std::less<>>;

using name_set = std::set<std::string, std::less<>>;

template <class Setting>
Setting setting_or(const by_name<Setting>& settings, const std::string& name, const Setting& fallback) {
  const auto found = settings.find(name);
  return found == settings.end() ? fallback : found->second;
}

/// What a value cannot leave, whatever the samples.
struct value_bounds {
  real_range range{};
  bool are_reached = false;  ///< other lengths or positions reach them, even if calibration came nowhere near
};

struct recipe {
  arithmetic_kind arithmetic = arithmetic_kind::exact;
  scheme weights;
  scheme activations;
  std::size_t bounded_group = 0;  ///< 2 or 4 to bound the sums of that many weights; see `bound_lanes`
  by_name<int> value_bits{};      ///< by the name of a value
  by_name<int> weight_bits{};     ///< by the name of a node
  by_name<int> state_bits{};      ///< by the name of a Loop
  name_set float_nodes{};         ///< nodes that are to work on dequantized values
  name_set same_bits_nodes{};     ///< those among them that are to give the same bits on every CPU
  name_set wide_nodes{};          ///< nodes that are to work on wide numbers
  name_set tied_layers{};         ///< layers whose codes an embedding is to share

  bool leaves_room_for_few = false;  ///< for numbers, and signs, that few samples miss; see `with_room_for_few_numbers`

  // What follows from the graph's structure, by the name of a value.
  by_name<value_bounds> bounds{};
  by_name<std::string> averaged_values{};  ///< the value of which this one is an average, and whose range it can reach

  by_name<tuned_layer> tuned_layers{};  ///< by the name of a node
  by_name<real_range> tuned_ranges{};   ///< by the name of a value; in place of calibration's
  by_name<float> range_factors{};       ///< by the name of a value; times calibration's

  // For a model that another tool quantized, and that states its scales.
  by_name<quantization> value_scales{};                                     ///< by the name of a value
  std::multimap<std::string, quantization, std::less<>> constant_scales{};  ///< by the name of a node that reads it

  // What the user asked for, by the name of a value or of a node. Fixed widths come before those above.
  calibrator calibration{};
  calibrator weight_calibration{};
  by_name<calibrator> value_calibrators{};
  by_name<calibrator> weight_calibrators{};
  by_name<scheme> value_schemes{};
  by_name<scheme> weight_schemes{};
  by_name<int> fixed_value_bits{};
  by_name<int> fixed_weight_bits{};
  by_name<int> table_bits{};
  by_name<real_range> given_ranges{};

  REQUANT_LAZY bool leaves_unrounded(const node& subject) const {
    return float_nodes.contains(subject.name) || wide_nodes.contains(subject.name);
  }

  /// An activation scheme at another width. Across 8 bits, sign and symmetry become what the arithmetic wants there.
  REQUANT_LAZY scheme at_width(scheme chosen, int bits) const {
    if ((bits > 8) != (chosen.bits > 8)) {
      const scheme usual = activations_at(bits, arithmetic);
      chosen.is_signed = usual.is_signed;
      if (bits <= 8 || chosen.balance == symmetry::asymmetric) chosen.balance = usual.balance;
    }
    chosen.bits = bits;
    return chosen;
  }

  REQUANT_LAZY scheme of_value(const std::string& name) const {
    const scheme chosen = setting_or(value_schemes, name, activations);
    return at_width(chosen, setting_or(fixed_value_bits, name, setting_or(value_bits, name, chosen.bits)));
  }

  REQUANT_LAZY scheme of_weights(const std::string& node_name) const {
    scheme chosen = setting_or(weight_schemes, node_name, weights);
    chosen.bits = setting_or(fixed_weight_bits, node_name, setting_or(weight_bits, node_name, chosen.bits));
    // Weights that were widened need no blocks, and only narrow ones have a kernel for them.
    const bool was_widened = chosen.bits == 8 && weights.bits < 8 && weight_bits.contains(node_name);
    if ((chosen.bits > 8 || was_widened) && chosen.scales == granularity::per_block)
      chosen.scales = granularity::per_channel;
    return chosen;
  }

  /// A value that was widened has steps to spare, and clipping it would undo the gain.
  REQUANT_LAZY calibrator calibrator_of_value(const std::string& name) const {
    const bool is_widened = !fixed_value_bits.contains(name) && of_value(name).bits > std::max(activations.bits, 8);
    return setting_or(value_calibrators, name, is_widened ? calibrator{} : calibration);
  }

  REQUANT_LAZY calibrator calibrator_of_weights(const std::string& node_name) const {
    const bool is_widened =
        !fixed_weight_bits.contains(node_name) && of_weights(node_name).bits > std::max(weights.bits, 8);
    return setting_or(weight_calibrators, node_name, is_widened ? calibrator{} : weight_calibration);
  }

  /// The scales of a layer's weights, whose first axis is the output channel, under its scheme and its calibrator.
  REQUANT_LAZY quantization fit_weights_of(const std::string& node_name, const tensor& numbers) const {
    return fit_weights(numbers, of_weights(node_name), 0, calibrator_of_weights(node_name), node_name);
  }
};

}  // namespace requant::detail
