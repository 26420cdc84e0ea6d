// Taking a node to the types that a target's kernel has.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/common/unsigned_bytes.hpp>
#include <requant/graph/quantized_tensor.hpp>
#include <requant/targets/common/editing.hpp>
#include <requant/targets/common/given_precision.hpp>
#include <requant/targets/common/recode.hpp>

namespace requant::detail {

/// The operands and results of a node that hold codes.
REQUANT_LAZY std::vector<const value*> codes_around(const node& subject, const graph& model) {
  std::vector<const value*> found;
  for (const auto* ids : {&subject.inputs, &subject.outputs}) {
    for (const value_id id : *ids) {
      if (id != no_value && model.values[id].quantized) found.push_back(&model.values[id]);
    }
  }
  return found;
}

REQUANT_LAZY bool computes_on_codes(const node& subject, const graph& model) {
  return std::ranges::any_of(codes_around(subject, model), [](const value* codes) { return !codes->constant; });
}

/// `narrowing_pass`, for a model that has 16 bits only on the way to its outputs.
REQUANT_LAZY pass output_narrowing_pass() {
  pass narrowing = narrowing_pass();
  narrowing.apply = [narrow = narrowing.apply](graph& model, const registry& operators) {
    return too_wide_for({.activation_bits = 8, .weight_bits = 8}, model, operators).empty() && narrow(model, operators);
  };
  return narrowing;
}

/// A node with one input of int8 works on the same numbers in uint8, between two Requantizes.
REQUANT_LAZY bool compute_in_uint8(node& root, graph_editor& edit) {
  const value_id x = root.inputs[0];
  if (!edit[x].quantized || edit[x].type != dtype::int8 || edit[root.outputs[0]].type != dtype::int8) return false;
  edit.set_input(root, 0, edit.add_node(ops::requantize::name, {x}, {}, as_unsigned_bytes(edit.like(x, ":unsigned"))));
  value& result = edit[follow_with(edit, root, ops::requantize::name)];
  result = as_unsigned_bytes(result);
  return true;
}

/// A node reads the numbers that its codes stand for, and its results are quantized afterwards.
REQUANT_LAZY void compute_in_floats(node& root, graph_editor& edit) {
  const auto as_floats = [&](value_id id) {
    return value{edit[id].name + ":floats", dtype::float32, edit[id].extents};
  };
  for (std::size_t index = 0; index < root.inputs.size(); ++index) {
    const value_id id = root.inputs[index];
    if (id == no_value || !edit[id].quantized) continue;
    const value& given = edit[id];
    edit.set_input(root, index,
                   given.constant ? edit.add_constant(given.name, dequantize_tensor(*given.constant, *given.quantized))
                                  : edit.add_node(ops::dequantize::name, {id}, {}, as_floats(id)));
  }
  for (std::size_t index = 0; index < root.outputs.size(); ++index) {
    const value_id id = root.outputs[index];
    if (id == no_value || !edit[id].quantized) continue;
    const value_id reals = edit.add_value(as_floats(id));
    edit.set_output(root, index, reals);
    edit.add_node({edit[id].name + ":Quantize", std::string(ops::quantize::name), {reals}, {id}});
  }
  drop_stated_multipliers(root);
}

}  // namespace requant::detail
