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
  if (!root.is<ops::fully_connected, ops::linear>() || edit.model().arithmetic != arithmetic_kind::tflite) return false;
  const value& w = edit[root.inputs[1]];
  if (!w.quantized || w.quantized->block_size > 0 || !root.as<stated_multipliers>().empty()) return false;
  drop_stated_multipliers(root);  // which may be there as empty lists
  state_single_rounding(root.attributes, ratios_of(x, w, *y.quantized));
  return true;
}

}  // namespace requant::detail::litert
