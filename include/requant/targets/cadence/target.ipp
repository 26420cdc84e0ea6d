// The passes and limits of Cadence's DSPs.
#pragma once

#include <algorithm>
#include <string>

#include <requant/graph/tensor_algorithms.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/passes/lift_qdq.hpp>
#include <requant/targets/cadence/layers.hpp>
#include <requant/targets/cadence/movement.hpp>
#include <requant/targets/cadence/target.hpp>
#include <requant/targets/cadence/types.hpp>

namespace requant {
namespace detail::cadence {

/// QuantizeLinear and DequantizeLinear with one constant scale become Quantize and Dequantize, which take no operand
/// for it.
REQUANT_LAZY bool lift_per_tensor_conversion(node& root, graph_editor& edit) {
  return lift_quantize(root, edit) || lift_dequantize(root, edit);
}

REQUANT_LAZY std::string object_to_unlowered(const node& subject, const graph& model) {
  if (transposes_matrix(subject, model)) return "the transpose of a matrix must be a SwapAxes";
  if (multiplies_float_matrices(subject, model)) return "a product of matrices must be an AddMm";
  if (lacks_bias(subject)) return "it has no bias";
  if (is_default_norm(subject, model)) return "it must be a VectorNorm";
  if (subject.is<ops::squeeze, ops::unsqueeze>() && has_static_shape(model.values[subject.outputs[0]])) {
    return "it must be a Reshape";
  }
  if (subject.is<ops::dequantize_linear, ops::quantize_linear>() && subject.has_input(1)) {
    const value& scales = model.values[subject.inputs[1]];
    if (has_static_shape(scales) && element_count(*scales.extents) == 1) return "its scale is not a positive constant";
  }
  const sliding_axes axes = sliding_axes_of(subject, model).value_or(sliding_axes{});
  if (subject.is<ops::conv>() && std::ranges::any_of(axes, has_idle_stride))
    return "it strides along an axis of one output";
  return subject.is<ops::average_pool>() && axes.size() == 1 ? "it pools over one axis" : "";
}

REQUANT_LAZY std::string object_to_missing_kernel(const node& subject, const graph& model) {
  if (subject.is<ops::resize>() && subject.as<ops::resize>().mode == "cubic") return "it is cubic";
  return !computes_on_codes(subject, model) || has_integer_kernel(subject, model) ? ""
                                                                                  : "it has no kernel for its codes";
}

/// Any other convolution becomes a Linear, which takes a scale for each channel.
REQUANT_LAZY bool needs_one_weight_scale(const node& layer) {
  return layer.is<ops::buffer_temp_conv, ops::conv>() && groups_of(layer) > 1;
}

}  // namespace detail::cadence

REQUANT_API lowering_target cadence_target() {
  using namespace detail;
  using namespace detail::cadence;
  return {
      .name = "cadence",
      .arithmetic = arithmetic_kind::onnx,
      .passes = {optimizing_pass(),
                 output_narrowing_pass(),
                 signing_pass(),
                 recoding_pass("match-widths", kernel_codes<>),
                 pattern_pass("matrix-transpose-to-swap", 0, matrix_transpose_to_swap<>),
                 pattern_pass("transpose-to-swap", 1, transpose_to_swap<>),
                 pattern_pass("add-zero-bias", 0, add_zero_bias<>),
                 pattern_pass("matmul-to-addmm", 0, matmul_to_addmm<>),
                 pattern_pass("squeeze-to-view", 0, squeeze_to_view),
                 pattern_pass("addmm-to-linear", 1, addmm_to_linear<>),
                 pattern_pass("simplify-select", 1, simplify_select<>),
                 pattern_pass("tile-to-concats", 0, tile_to_concats<>),
                 pattern_pass("pad-to-concat", 1, pad_to_concat<>),
                 pattern_pass("pad-to-slice", 1, pad_to_slice<>),
                 pattern_pass("conv-to-target-form", 0, conv_to_target_form<>),
                 pattern_pass("whole-conv-to-linear", 1, whole_conv_to_linear<>),
                 pattern_pass("conv-to-im2row", 1, conv_to_im2row<>),
                 pattern_pass("transposed-conv-to-im2row", 1, transposed_conv_to_im2row<>),
                 pattern_pass("channel-scales-to-linear", 0, channel_scales_to_linear<>),
                 inexact(pattern_pass("sub-to-add", 0, sub_to_add<>)),
                 pattern_pass("spread-in-uint8", 0, spread_in_uint8<>),
                 pattern_pass("im2row-to-view", 1, im2row_to_view<>),
                 pattern_pass("move-to-outermost-axis", 3, move_to_outermost_axis<>),
                 pattern_pass("transpose-to-view", 1, transpose_to_view),
                 pattern_pass("linear-to-fully-connected", 1, linear_to_fully_connected<>),
                 pattern_pass("expand-to-full", 0, expand_to_full<>),
                 inexact(pattern_pass("make-fill-finite", 0, make_fill_finite<>)),
                 pattern_pass("swap-negated-where", 0, swap_negated_where<>),
                 pattern_pass("lift-per-tensor-conversion", 0, lift_per_tensor_conversion<>),
                 pattern_pass("average-pool-to-image", 0, average_pool_to_image<>),
                 pattern_pass("norm-to-vector-norm", 0, norm_to_vector_norm<>),
                 inexact(pattern_pass("safe-softmax-to-softmax", 0, safe_softmax_to_softmax<>)),
                 pattern_pass("merge-views", 1, merge_views),
                 pattern_pass("remove-idle-node", 1, remove_idle_node),
                 inexact(pattern_pass("fall-back-to-floats", 0, fall_back_to_floats<>))},
      .types = {dtype::float32, dtype::int8, dtype::uint8, dtype::int16},
      .operators = {{operators_with_kernels(), object_to_unlowered<>},
                    {operators_with_kernels(), object_to_missing_kernel<>},
                    never(operator_names<ops::conv_transpose>(), "its weights cannot be flipped ahead of time"),
                    never(operator_names<ops::tile>(), text("its repeats are not constants from 1 to ", most_repeats))},
      .weight_bits = 8,
      .float_operators = operator_names<ops::cum_sum, ops::div, ops::grid_sample, ops::group_normalization, ops::gru,
                                        ops::hypot, ops::log_softmax, ops::lstm, ops::mod, ops::pow, ops::prelu,
                                        ops::reduce_l1, ops::reduce_l2, ops::reduce_mean, ops::reduce_prod,
                                        ops::reduce_sum, ops::reduce_sum_square, ops::rms_normalization, ops::rnn>(),
      .prefers_bytes = true,
      .needs_one_weight_scale = needs_one_weight_scale<>};
}

}  // namespace requant
