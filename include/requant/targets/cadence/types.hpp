// The rewrites that take each node to a type for which Cadence's DSPs have a kernel.
#pragma once

#include <algorithm>
#include <cstdint>

#include <requant/targets/cadence/kernels.hpp>
#include <requant/targets/cadence/layers.hpp>
#include <requant/targets/circle/passes.hpp>
#include <requant/targets/common/kernel_types.hpp>

namespace requant::detail::cadence {

/// One width for each operator, and weights of 8 bits. Codes of 16 bits are signed, and may have a zero point.
REQUANT_LAZY quantization kernel_codes(const node& subject, value_id id, const graph_editor& edit) {
  constexpr std::int32_t half = 1 << 15;
  quantization given = *edit[id].quantized;
  quantization wanted = circle::one_width(subject, id, edit);
  if (given.codes.bits() <= 8 || wanted.codes.bits() <= 8) return wanted;
  if (given.storage() != dtype::uint16) return given;
  given.codes = {given.codes.min - half, given.codes.max - half};
  for (affine& map : given.maps) {
    map.zero_point -= half;
  }
  return given;
}

/// A convolution's kernel takes one scale for its weights. With one for each channel it becomes a Linear, if it has one
/// group.
REQUANT_LAZY bool channel_scales_to_linear(node& root, graph_editor& edit) {
  if (!is_ungrouped<ops::conv>(root, edit) || !edit[root.inputs[0]].quantized) return false;
  if (has_one_scale(edit[root.inputs[1]])) return false;
  const auto keeps_pixels = [](const sliding_axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && !axis.is_padded();
  };
  const auto axes = sliding_axes_of(root, edit.model());
  if (axes && std::ranges::all_of(*axes, keeps_pixels)) {
    become_linear(root, edit, root.inputs[0]);
  } else {
    become_patches_and_linear(root, edit, ops::im2row::name);
  }
  return true;
}

/// There is a kernel for sums of bytes, and none for differences. So a constant is negated, which mirrors its codes.
REQUANT_LAZY bool sub_to_add(node& root, graph_editor& edit) {
  if (!root.is<ops::sub>() || !has_form(root, 2)) return false;
  const value& term = edit[root.inputs[1]];
  if (!term.constant || !has_byte_codes(term)) return false;
  quantization negated = *term.quantized;
  negated.codes = codes_in(term.type);
  std::int32_t& zero = negated.maps.front().zero_point;
  zero = static_cast<std::int32_t>(negated.codes.min + negated.codes.max - zero);
  shape codes = to_vector<std::int64_t>(*term.constant);
  std::ranges::for_each(codes, [&](std::int64_t& code) { code = negated.codes.min + negated.codes.max - code; });
  const tensor contents = converted(tensor(term.constant->extents(), codes), term.type);
  edit.set_input(root, 1, edit.add_constant(term.name, contents, negated));
  root.op = ops::add::name;
  drop_stated_multipliers(root);
  return true;
}

REQUANT_LAZY bool spread_in_uint8(node& root, graph_editor& edit) {
  return root.is<ops::transposed_im2row>() && compute_in_uint8(root, edit);
}

/// A recurrent layer's integer form has other operands than its float one, so it is left to be refused.
REQUANT_LAZY bool fall_back_to_floats(node& root, graph_editor& edit) {
  if (!computes_on_codes(root, edit.model()) || edit.has(root, trait::recurrent)) return false;
  if (has_integer_kernel(root, edit.model()) || root.as<stated_stage>().keep_sums) return false;
  if (std::ranges::count(operators_with_kernels(), root.op) == 0) return false;
  compute_in_floats(root, edit);
  return true;
}

}  // namespace requant::detail::cadence
