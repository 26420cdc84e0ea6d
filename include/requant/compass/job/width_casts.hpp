// `cast_dtypes_for_lib` among integers: a layer that multiplies or adds reads codes as wide as those that it writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/graph/rewriter.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/quantize/quantize_options.hpp>

namespace requant::detail::cfg {

/// Wider codes keep the scale, and so lose nothing. Narrower ones keep the range, by a power of two.
REQUANT_LAZY quantization at_width(const quantization& given, int bits) {
  const affine& map = given.per_tensor();
  const int dropped = given.codes.bits() - bits;
  if (dropped < 0) return {{affine{map.scale}}, code_range::of_width(bits, true)};
  const affine coarser{map.scale * static_cast<float>(1 << dropped), map.zero_point >> dropped};
  return {{coarser}, code_range::of_width(bits, given.codes.is_signed())};
}

REQUANT_LAZY void requantize_operand(node& subject, std::size_t index, const quantization& wanted, rewriter& edit) {
  const value& given = edit[subject.inputs[index]];
  if (given.constant) {
    const tensor reals = dequantize_tensor(*given.constant, *given.quantized);
    return edit.set_input(subject, index, edit.add_constant(given.name, quantize_tensor(reals, wanted), wanted));
  }
  value result{.name = given.name + ":cast", .extents = given.extents, .quantized = wanted};
  edit.set_input(subject, index, edit.add_node(ops::requantize::name, {subject.inputs[index]}, {}, std::move(result)));
}

/// Returns whether it changed the node.
REQUANT_LAZY bool cast_to_own_width(node& subject, rewriter& edit) {
  const bool has_weights = subject.is<ops::conv, ops::conv_transpose, ops::linear>();
  if (!has_weights && !subject.is<ops::matmul, ops::add, ops::sub, ops::mul, ops::max, ops::min>()) return false;
  const value& y = edit[subject.outputs[0]];
  bool is_changed = false;
  for (std::size_t i = 0; i < (has_weights ? 1 : subject.inputs.size()); ++i) {
    const value& x = edit[subject.inputs[i]];
    if (!x.quantized || !y.quantized || !x.quantized->is_per_tensor() || size_of(x.type) == size_of(y.type)) continue;
    const quantization wanted = at_width(*x.quantized, y.quantized->codes.bits());
    const float coarser_by = wanted.per_tensor().scale / x.quantized->per_tensor().scale;
    requantize_operand(subject, i, wanted, edit);
    is_changed = true;
    if (!has_weights || coarser_by == 1 || !subject.has_input(2)) continue;
    quantization sums = *edit[subject.inputs[2]].quantized;
    for (affine& map : sums.maps) {
      map.scale *= coarser_by;
    }
    requantize_operand(subject, 2, sums, edit);
  }
  return is_changed;
}

/// The casts come before any node is replaced with Compass's own layer.
REQUANT_LAZY void cast_for_library(target_rules& target, layer_filter picks) {
  target.restate = [picks = std::move(picks), restate = std::move(target.restate)](
                       graph& model, std::span<const std::vector<shape>> sample_shapes, const registry& operators,
                       std::vector<std::string>& notes) {
    graph changed = model;
    rewriter edit(changed);
    bool is_changed = false;
    for (node& each : edit.present_nodes()) {
      is_changed |= picks(each) && cast_to_own_width(each, edit);
    }
    if (is_changed) {
      edit.finish();
      make_names_unique(changed);
      model = std::move(changed);
    }
    return restate(model, sample_shapes, operators, notes) || is_changed;
  };
}

}  // namespace requant::detail::cfg
