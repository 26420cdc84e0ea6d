// The steps of folding Quantize and Dequantize nodes.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include <requant/analysis/annotate.hpp>
#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/lift_qdq.hpp>
#include <requant/passes/masks.hpp>
#include <requant/passes/optimize.hpp>
#include <requant/passes/simplify.hpp>
#include <requant/quantize/convert/converter.hpp>
#include <requant/quantize/convert/fold_qdq.hpp>
#include <requant/quantize/convert/stated_constants.hpp>
#include <requant/quantize/convert/stated_scales.hpp>

namespace requant::detail {

/// Lets nodes read codes directly. The converter gives a Dequantize back to those that stay in float.
REQUANT_LAZY void bypass_dequantize(graph& model) {
  rewriter edit(model);
  for (node& current : model.nodes) {
    if (current.is<ops::dequantize>()) edit.redirect_users(current.outputs[0], current.inputs[0]);
  }
  edit.finish();
}

/// An output that nothing reads has no scale, and needs none.
REQUANT_LAZY void drop_unread_outputs(graph& model) {
  rewriter edit(model);
  for (node& current : model.nodes) {
    for (std::size_t index = 0; index < current.outputs.size(); ++index) {
      const value_id id = current.outputs[index];
      if (id == no_value || !edit.users(id).empty() || edit.is_output(id)) continue;
      const bool has_known_type = edit[id].extents.has_value();
      if (has_known_type && edit[id].type == dtype::float32) edit.set_output(current, index, no_value);
    }
  }
  edit.finish();
}

REQUANT_API void fold_qdq(graph& model, const registry& operators) {
  check_structure(model);
  // The schemes serve only where the model states no scale.
  recipe choices{.weights = {.bits = 16, .scales = granularity::per_channel},
                 .activations = activations_at(16, arithmetic_kind::exact)};
  note_constant_scales(model, operators, choices);
  annotate(model, operators);
  apply_patterns(model, operators, std::array<pattern, 3>{lift_quantize, lift_dequantize, drop_divisor_guard});
  optimize(model, operators);
  if (!has_node<ops::dequantize>(model)) return;

  extract_masks(model, operators);
  annotate(model, operators);
  fuse_tables(model, operators);
  drop_unread_outputs(model);
  bypass_dequantize(model);
  make_names_unique(model);
  stated_scales(model, operators, choices).note_all();
  model = convert(std::move(model), operators, {}, choices);
  apply_patterns(model, operators, std::array<pattern, 1>{remove_identity});
}

}  // namespace requant::detail
