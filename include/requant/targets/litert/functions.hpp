// The rewrites that turn a Table into the builtin operators for its function, however that was spelt.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/functions.hpp>
#include <requant/passes/tables.hpp>
#include <requant/targets/common/recode.hpp>
#include <requant/targets/litert/scales.hpp>
#include <requant/targets/litert/word_builder.hpp>

namespace requant::detail::litert {

using tflite::writing::builtin_function;
using tflite::writing::map_of;

/// The function of a Table of codes, at each code of an input of 8 bits, and at every 15th of int16.
struct sampled_function {
  std::vector<double> x{};
  std::vector<double> y{};
  double tolerance = 0;  ///< a small part of a step of the result

  REQUANT_LAZY static std::optional<sampled_function> of(const node& table, const graph_editor& edit) {
    const value& input = edit[table.inputs[0]];
    const value& output = edit[table.outputs[0]];
    if (!table.is<ops::table>() || table.bodies.empty() || !input.quantized || !output.quantized) return std::nullopt;
    if (input.type != output.type) return std::nullopt;
    const auto function = function_of_body(table.bodies[0], edit.operators());
    sampled_function sampled{.tolerance = map_of(output).scale / 16};
    const std::int64_t spacing = input.quantized->codes == qint<16>::codes ? 15 : 1;  // which meets both ends
    for (std::int64_t code = input.quantized->codes.min; code <= input.quantized->codes.max; code += spacing) {
      sampled.y.push_back(function(sampled.x.emplace_back(map_of(input).dequantize(code))));
    }
    return sampled;
  }

  bool follows(const auto& function) const {
    return std::ranges::equal(x, y,
                              [&](double at, double result) { return std::abs(function(at) - result) <= tolerance; });
  }

  /// The same for a builtin, which may have a pole at 0.
  REQUANT_LAZY bool follows_builtin(const builtin_function& function) const {
    return std::ranges::equal(x, y, [&](double at, double result) {
      const double found = function(static_cast<float>(at));
      return found == result || std::abs(found - result) <= tolerance;
    });
  }
};

/// clamp(slope x + offset), such as a hard sigmoid, becomes a Mul that only changes the scale, and an Add.
REQUANT_LAZY bool line_to_arithmetic(node& root, graph_editor& edit) {
  const std::optional<sampled_function> f = sampled_function::of(root, edit);
  if (!f) return false;
  const auto ends = std::ranges::minmax(f->y);
  const auto is_inside = [&](double result) { return ends.min < result && result < ends.max; };
  const auto first = static_cast<std::size_t>(std::ranges::find_if(f->y, is_inside) - f->y.begin());
  const auto count = static_cast<std::size_t>(std::ranges::count_if(f->y, is_inside));
  if (count < 2) return false;
  const double slope = (f->y[first + count - 1] - f->y[first]) / (f->x[first + count - 1] - f->x[first]);
  const double offset = f->y[first] - slope * f->x[first];
  const auto line = [&](double at) { return slope * at + offset; };
  if (slope == 0 || !f->follows([&](double at) { return std::clamp(line(at), ends.min, ends.max); })) return false;

  const auto number = [&](double real) {
    const code_range codes = tflite::writing::codes_of_type(edit[root.inputs[0]]);
    const auto scale = static_cast<float>(std::abs(real) / static_cast<double>(codes.max));
    const affine map{real == 0 ? map_of(edit[root.outputs[0]]).scale : scale};
    return edit.add_constant(root.name + ":number",
                             converted(scalar_tensor(map.quantize(real, codes)), storage_for(codes)),
                             quantization{{map}, codes});
  };
  value_id x = root.inputs[0];
  if (std::abs(slope - 1) > 1e-6) {
    quantization scaled{{map_of(edit[x])}, tflite::writing::codes_of_type(edit[x])};
    affine& map = scaled.maps.front();
    map.scale *= static_cast<float>(std::abs(slope));
    if (slope < 0 && edit[x].type == dtype::int8) map.zero_point = -1 - map.zero_point;
    x = edit.add_node(ops::mul::name, {x, number(slope)}, {}, with_codes(edit, root.outputs[0], ":scaled", scaled));
  }
  attribute_map clamp;
  const auto reach = std::ranges::minmax({line(f->x.front()), line(f->x.back())});
  if (reach.min < ends.min - f->tolerance) clamp["min"] = static_cast<float>(ends.min);
  if (reach.max > ends.max + f->tolerance) clamp["max"] = static_cast<float>(ends.max);
  edit.replace(root, ops::add::name, {x, number(std::abs(offset) < f->tolerance ? 0 : offset)}, std::move(clamp));
  return true;
}

/// A Table gets the entries of the builtin that has its function, and the scale that this gives.
REQUANT_LAZY bool table_to_builtin(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  const std::optional<sampled_function> f = sampled_function::of(root, edit);
  if (!f) return false;
  for (const builtin_function& function : tflite::writing::functions_for(root, edit.model().arithmetic)) {
    if (!f->follows_builtin(function)) continue;
    const quantization codes = function.codes_for(y);
    const std::optional<tensor> entries = function.entries(x, codes);
    if (!entries) continue;
    if (y.quantized == codes && !root.as<ops::table>().form && *entries == *root.as<ops::table>().entries) return false;
    root.attributes = {{"entries", share(*entries)}};
    if (y.quantized != codes) give_codes(root, edit, codes);
    return true;
  }
  return false;
}

/// x * sigmoid(x) becomes those two.
REQUANT_LAZY bool split_swish(node& root, graph_editor& edit) {
  const value_id x = root.inputs[0];
  const std::optional<sampled_function> f = sampled_function::of(root, edit);
  const builtin_function sigmoid{tflite::builtin::logistic};
  if (!f || !f->follows([&](double at) { return at * sigmoid(static_cast<float>(at)); })) return false;
  const quantization codes = sigmoid.codes_for(edit[x]);
  if (!sigmoid.entries(edit[x], codes)) return false;

  const value_id gate = word_builder<>(root, edit).function(sigmoid.code, {ops::sigmoid::name}, x, codes);
  edit.replace(root, ops::mul::name, {x, gate});
  return true;
}

/// A Table that was kept in floats becomes the nodes of its body.
REQUANT_LAZY bool inline_float_table(node& root, graph_editor& edit) {
  if (!root.is<ops::table>() || root.bodies.size() != 1 || !edit.is_float(root.inputs[0])) return false;
  const graph body = root.bodies[0];
  std::map<value_id, value_id> copies{{body.inputs.at(0), root.inputs[0]}};
  for (const node& inner : body.nodes) {
    std::vector<value_id> operands;
    for (const value_id id : inner.inputs) {
      operands.push_back(body.values[id].constant ? edit.add_value(body.values[id]) : copies.at(id));
    }
    copies[inner.outputs.at(0)] =
        edit.add_node(inner.op, operands, inner.attributes, edit.like(root.outputs[0], ":term"));
  }
  edit.replace(root, ops::identity::name, {copies.at(body.outputs.at(0))});
  return true;
}

/// A Table that interpolates gets an entry for each code, which GATHER can read.
REQUANT_LAZY bool spell_out_table(node& root, graph_editor& edit) {
  const value& x = edit[root.inputs[0]];
  if (!root.is<ops::table>() || !x.quantized || !root.as<ops::table>().form) return false;
  tensor entries = results_for(root, x, edit[root.outputs[0]], all_codes(x.quantized->codes), edit.operators());
  root.attributes = {{"entries", share(std::move(entries))}};
  return true;
}

}  // namespace requant::detail::litert
