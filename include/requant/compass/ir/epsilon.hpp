// Compass's integer normalisations take no notice of epsilon, so they blow a quiet row up to a deviation of 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <requant/graph/quantized_tensor.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>
#include <requant/targets/common/editing.hpp>

namespace requant::detail::compass {

/// Together, x, x + d and x - d have the mean of x, and its variance plus 2 d^2 / 3. So the three are normalised as one
/// with d = sqrt(1.5 epsilon), and the first is kept. That is three times the work, so it is done only where the root
/// of epsilon is more than half a step of the input. Words count as 12 bits, since few rows are quieter than that step.
REQUANT_LAZY bool spell_out_epsilon(node& root, graph_editor& edit) {
  if (!root.is<ops::group_normalization, ops::layer_normalization, ops::rms_normalization>() ||
      root.outputs.size() != 1)
    return false;
  const value& x = edit[root.inputs[0]];
  if (!x.quantized || !x.extents || !has_one_scale(x)) return false;
  const auto op = root.as<normalised_rows>();
  const real_range held = range_of(*x.quantized);
  const float peak = std::max(-held.min, held.max);
  const float steps = x.quantized->codes.bits() > 8 ? 4096 : 256;
  if (std::sqrt(op.epsilon) <= peak / steps) return false;

  const bool has_rows = !root.is<ops::group_normalization>();
  const std::size_t axis = has_rows ? resolve_axis(op.axis, x.extents->size()) : 1;
  const float distance = std::sqrt(1.5F * op.epsilon);
  const quantization sums{{affine{(peak + distance) / INT16_MAX}}, qint<16>::codes};
  shape three(x.extents->size() + 1 - axis, 1);
  three.front() = 3;
  const value_id offsets = edit.add_constant(
      root.name + ":epsilon", quantize_tensor(tensor(three, std::vector<float>{0, distance, -distance}), sums), sums);
  const value_id axes = add_integers(edit, root, {static_cast<std::int64_t>(axis)});
  const value_id one = add_mover(edit, ops::unsqueeze::name, {root.inputs[0], axes}, {}, ":one");
  edit.set_input(root, 0,
                 edit.add_node(ops::add::name, {one, offsets}, {}, {root.name + ":three", dtype::int16, {}, sums}));
  root.attributes["epsilon"] = 0.0F;
  if (has_rows) root.attributes["axis"] = static_cast<std::int64_t>(axis);
  follow_with(edit, root, ops::squeeze::name, {axes});
  follow_with(edit, root, ops::slice::name, {add_integers(edit, root, {0}), add_integers(edit, root, {1}), axes});
  return true;
}

}  // namespace requant::detail::compass
