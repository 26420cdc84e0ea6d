// The builtin operators whose reference kernels round in another way than the `tflite` arithmetic does.
#pragma once

#include <requant/formats/tflite/import/linear.hpp>
#include <requant/targets/common/editing.hpp>

namespace requant::detail::litert {

/// A node states the multipliers or the table that it would have if it were read from a file. An Ethos-U has its own
/// rounding for products, and follows only SOFTMAX.
REQUANT_LAZY bool state_roundings(node& root, graph_editor& edit) {
  using namespace tflite::reading;
  const value& x = edit[root.inputs[0]];
  const value& y = edit[root.outputs[0]];
  if (!x.quantized || !y.quantized || !has_one_scale(x) || !has_one_scale(y)) return false;
  if (root.is<ops::softmax>()) {
    if (root.has_input(1) || root.as<ops::softmax>().table) return false;
    root.attributes["table"] = share(vector_tensor(softmax_table(x.quantized->codes.bits(), scale_of(x))));
    return true;
  }
  const bool is_product = root.is<ops::fully_connected, ops::linear, ops::matmul, ops::mul>();
  if (!is_product || edit.model().arithmetic != arithmetic_kind::tflite || !root.as<stated_multipliers>().empty())
    return false;
  const value& w = edit[root.inputs[1]];
  if (!w.quantized || w.quantized->block_size > 0 || root.as<ops::matmul>().alpha != 1) return false;
  drop_stated_multipliers(root);  // which may be there as empty lists
  if (root.is<ops::mul>()) {
    state_multipliers(root.attributes, {multiplier_for(scale_of(x) * scale_of(w) / scale_of(y))});
  } else if (root.is<ops::matmul>()) {
    const multiplier scale = multiplier_for(ratios_of(x, w, *y.quantized).front());
    state_multipliers(root.attributes, {size_of(x.type) == 1 ? scale : reduced_multiplier(scale)});
  } else {
    state_single_rounding(root.attributes, ratios_of(x, w, *y.quantized));
  }
  return true;
}

}  // namespace requant::detail::litert
