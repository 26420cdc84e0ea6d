// The fp8 and fp4 schemes. No kernel computes in those formats: their rounding is simulated in a float32 model.
#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include <requant/ops/builtin.hpp>
#include <requant/ops/pointwise/small_floats.hpp>
#include <requant/passes/weighted_layers.hpp>
#include <requant/quantize/calibrate/ranges.hpp>
#include <requant/quantize/scheme_name.hpp>

namespace requant::detail {

REQUANT_LAZY ops::definition<ops::round_to_format> fit_format(std::string_view format, real_range range) {
  ops::definition<ops::round_to_format> rounding;
  rounding.format = format;
  const float peak = std::max(-range.min, range.max);
  if (peak > 0) rounding.scale = std::max(peak / rounding.largest(), 1e-30F);
  return rounding;
}

/// Rounds weights with a scale for each output channel, or for each block within one.
REQUANT_LAZY tensor simulate_weights(tensor weights, const simulated_scheme& wanted) {
  const std::span<float> numbers = weights.values<float>();
  const std::size_t row = numbers.size() / static_cast<std::size_t>(weights.extents().front());
  const std::size_t block = wanted.block_size > 0 ? wanted.block_size : row;
  for (std::size_t first = 0; first < numbers.size();) {
    const std::span<float> run = numbers.subspan(first, std::min(block, row - first % row));
    const float_summary extent = summarise(run);
    std::ranges::transform(run, run.begin(), fit_format(wanted.weights, {extent.min, extent.max}));
    first += run.size();
  }
  return weights;
}

/// Rounds the operands of every convolution and matrix product, as hardware for these formats would.
REQUANT_LAZY graph simulate(graph model, const registry& operators, const model_statistics& statistics,
                            const simulated_scheme& wanted) {
  graph_editor edit(model, operators);
  std::map<value_id, value_id> rounded;
  const auto round_input = [&](node& product, std::size_t index) {
    const value_id id = product.inputs[index];
    const auto seen = statistics.find(edit[id].name);
    if (seen == statistics.end() || !seen->second.is_real) return;
    if (!rounded.contains(id)) {
      const attribute_map settings = to_attributes(fit_format(wanted.activations, with_headroom(seen->second, 8)));
      rounded[id] = edit.add_node(ops::round_to_format::name, {id}, settings, edit.like(id, ":rounded"));
    }
    edit.set_input(product, index, rounded[id]);
  };
  for (node& current : edit.present_nodes()) {
    if (weighted_layer::matches(current, edit)) {
      const value& weights = edit[current.inputs[1]];
      edit.set_input(current, 1, edit.add_constant(weights.name, simulate_weights(*weights.constant, wanted)));
      round_input(current, 0);
    } else if (current.is<ops::matmul>() && has_form(current, 2)) {
      round_input(current, 0);
      round_input(current, 1);
    }
  }
  edit.finish();
  return model;
}

}  // namespace requant::detail
