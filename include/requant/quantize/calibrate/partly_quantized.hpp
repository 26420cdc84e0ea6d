// A model that another tool quantized only in places, as training does. It is calibrated in float, and keeps its
// scales.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include <requant/analysis/summary.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/passes/lift_qdq.hpp>
#include <requant/passes/pattern.hpp>
#include <requant/quantize/recipe.hpp>

namespace requant::detail {

struct float_model {
  graph model;
  by_name<quantization> stated_scales{};  ///< by the name of a value
};

template <class Test>
bool has_value_that(const graph& model, const Test& test) {
  bool found = false;
  for_each_graph(model, [&](const graph& part) { found = found || std::ranges::any_of(part.values, test); });
  return found;
}

REQUANT_LAZY bool has_codes(const graph& model) {
  return has_value_that(model, [](const value& held) { return held.quantized.has_value(); });
}

/// Makes a node that writes codes write floats. Codes saturate, which may be all that is left of a ReLU, so a Clip
/// takes that over.
REQUANT_LAZY void write_floats(node& writer, std::size_t index, graph_editor& edit, by_name<quantization>& stated) {
  const value_id result = writer.outputs[index];
  const quantization codes = *std::exchange(edit[result].quantized, std::nullopt);
  edit[result].type = dtype::float32;
  if (!codes.is_per_tensor()) return;
  stated.emplace(edit[result].name, codes);

  const value_id unclamped = edit.add_value(edit.like(result, ":unclamped"));
  if (writer.is<ops::identity>() && edit.sole_user(writer.inputs[0]) != nullptr)
    stated.emplace(edit[writer.inputs[0]].name, codes);
  stated.emplace(edit[unclamped].name, codes);
  edit.set_output(writer, index, unclamped);
  const real_range held = range_of(codes);
  edit.add_node({writer.name + ":clamp",
                 std::string(ops::clip::name),
                 {unclamped},
                 {result},
                 to_attributes(layer_clamp{held.min, held.max})});
}

REQUANT_LAZY void restate_in_float(graph& part, const registry& operators, by_name<quantization>& stated) {
  graph_editor edit(part, operators);
  for (node& current : edit.present_nodes()) {
    const auto is_codes = [&](value_id id) { return id != no_value && edit[id].quantized; };
    const bool labels_integers = current.is<ops::identity>() && !edit.is_float(current.inputs[0]);
    require(!labels_integers || !is_codes(current.outputs[0]) || is_codes(current.inputs[0]), describe(current),
            " reads codes that the model computes by other means, so the model cannot be calibrated");
    if (current.is<ops::quantize, ops::requantize>()) edit.replace(current, ops::identity::name, current.inputs);
    if (current.is<ops::dequantize>())
      edit.replace(current, ops::cast::name, current.inputs, {{"to", current.as<ops::dequantize>().to}});
    if (current.is<ops::table>()) current.attributes.clear();
    for (std::size_t index = 0; index < current.outputs.size(); ++index) {
      if (is_codes(current.outputs[index])) write_floats(current, index, edit, stated);
    }
  }
  for (value& held : part.values) {
    if (!held.constant || !held.quantized) continue;
    held.constant = share(dequantize_tensor(*held.constant, *std::exchange(held.quantized, std::nullopt)));
    held.type = dtype::float32;
  }
  edit.finish();
}

/// Refuses a model that has nothing left to quantize, or whose own inputs or outputs are codes.
REQUANT_LAZY float_model restated_in_float(graph model, const registry& operators) {
  const auto is_codes = [&](value_id id) { return model.values[id].quantized.has_value(); };
  const bool has_work_left = model.arithmetic == arithmetic_kind::exact &&
                             std::ranges::none_of(model.inputs, is_codes) &&
                             std::ranges::none_of(model.outputs, is_codes);
  const bool is_finished =
      has_value_that(model, [](const value& held) { return held.type == dtype::wide; }) ||
      (has_codes(model) && (!has_work_left || float_nodes(model, float_use::operands, operators).empty()));
  require(!is_finished, "the model is already quantized");

  float_model result{std::move(model)};
  for_each_graph(result.model, [&](graph& part) {
    const bool has_pairs = std::ranges::any_of(part.nodes, &node::is<ops::dequantize_linear>);
    if (has_pairs) apply_patterns(part, operators, std::array<pattern, 2>{lift_quantize, lift_dequantize});
  });
  if (!has_codes(result.model)) return result;
  make_names_unique(result.model);
  for_each_graph(result.model, [&](graph& part) { restate_in_float(part, operators, result.stated_scales); });
  return result;
}

}  // namespace requant::detail
