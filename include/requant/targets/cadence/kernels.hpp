// What ExecuTorch can run on Cadence's DSPs: its own kernels for them, and its portable ones.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/targets/common/kernel_types.hpp>
#include <requant/targets/common/windows.hpp>

namespace requant::detail::cadence {

/// The operators that have a kernel for floats, or that PyTorch's export spells out in such operators.
REQUANT_LAZY std::vector<std::string> operators_with_kernels() {
  return operator_names<
      // Functions of one number.
      ops::abs, ops::acos, ops::acosh, ops::asin, ops::asinh, ops::atan, ops::atanh, ops::ceil, ops::celu, ops::clip,
      ops::cos, ops::cosh, ops::elu, ops::erf, ops::exp, ops::expm1, ops::floor, ops::gelu, ops::hard_sigmoid,
      ops::hard_swish, ops::is_inf, ops::is_nan, ops::leaky_relu, ops::log, ops::log1p, ops::mish, ops::neg,
      ops::reciprocal, ops::relu, ops::relu6, ops::round, ops::selu, ops::shrink, ops::sigmoid, ops::sign, ops::sin,
      ops::sinh, ops::softplus, ops::softsign, ops::sqrt, ops::swish, ops::table, ops::tan, ops::tanh,
      ops::thresholded_relu,
      // Arithmetic and logic.
      ops::add, ops::bit_shift, ops::bitwise_and, ops::bitwise_not, ops::bitwise_or, ops::bitwise_xor, ops::div,
      ops::equal, ops::greater, ops::greater_or_equal, ops::hypot, ops::less, ops::less_or_equal, ops::logical_and,
      ops::logical_not, ops::logical_or, ops::logical_xor, ops::max, ops::min, ops::mod, ops::mul, ops::pow, ops::prelu,
      ops::sub, ops::where,
      // Along axes.
      ops::arg_max, ops::arg_min, ops::cum_sum, ops::group_normalization, ops::hardmax, ops::layer_normalization,
      ops::log_softmax, ops::reduce_l1, ops::reduce_l2, ops::reduce_max, ops::reduce_mean, ops::reduce_min,
      ops::reduce_prod, ops::reduce_sum, ops::reduce_sum_square, ops::rms_normalization, ops::softmax, ops::top_k,
      ops::vector_norm,
      // Layers.
      ops::add_mm, ops::average_pool, ops::buffer_temp_conv, ops::conv, ops::conv_transpose,
      ops::flipped_conv_transpose, ops::fully_connected, ops::global_average_pool, ops::global_max_pool,
      ops::grid_sample, ops::gru, ops::linear, ops::lstm, ops::matmul, ops::max_pool, ops::resize, ops::rnn,
      // Movement.
      ops::center_crop_pad, ops::compress, ops::concat, ops::constant_of_shape, ops::depth_to_space, ops::expand,
      ops::eye_like, ops::fifo, ops::flatten, ops::gather, ops::gather_elements, ops::gather_nd, ops::identity,
      ops::im2row, ops::move_axis, ops::non_zero, ops::one_hot, ops::pad, ops::range, ops::reshape,
      ops::scatter_elements, ops::scatter_nd, ops::shape_of, ops::size, ops::slice, ops::space_to_depth, ops::split,
      ops::squeeze, ops::swap_axes, ops::tile, ops::transpose, ops::transposed_im2row, ops::trilu, ops::unsqueeze,
      // Conversions and control flow.
      ops::branch, ops::cast, ops::cast_like, ops::dequantize, ops::dequantize_linear, ops::loop, ops::quantize,
      ops::quantize_linear, ops::requantize, ops::with_state>();
}

/// Whether a layer's bias fits 32 bits, and with `sums_too` all that is added to it.
REQUANT_LAZY bool fits_int32(const node& layer, const graph& model, bool sums_too) {
  const quantization& x = *model.values[layer.inputs[0]].quantized;
  const value& weights = model.values[layer.inputs[1]];
  const auto channels = static_cast<std::size_t>(weights.constant->extents().front());
  shape largest(channels);
  if (layer.has_input(2)) {
    const shared_tensor& bias = model.values[layer.inputs[2]].constant;
    if (!bias || is_floating(bias->type()) || bias->size() != channels) return false;
    largest = to_vector<std::int64_t>(*bias);
  }
  std::ranges::transform(largest, largest.begin(), [](std::int64_t sum) { return std::abs(sum); });
  const std::int64_t zero = x.per_tensor().zero_point;
  const std::int64_t reach = sums_too ? std::max(x.codes.max - zero, zero - x.codes.min) : 0;
  const shape codes = to_vector<std::int64_t>(*weights.constant);
  for (std::size_t i = 0; i < codes.size(); ++i) {
    largest[i / (codes.size() / channels)] += reach * std::abs(codes[i] - weights.quantized->maps.front().zero_point);
  }
  return std::ranges::all_of(largest, [](std::int64_t sum) { return sum <= INT32_MAX; });
}

/// Weights are bytes with one zero point. Only `quantized_linear` takes a scale for each channel, and it sums in int32.
REQUANT_LAZY bool has_layer_kernel(const node& layer, const graph& model) {
  const value& x = model.values[layer.inputs[0]];
  const value& weights = model.values[layer.inputs[1]];
  if (!weights.constant || !weights.quantized || weights.quantized->block_size > 0) return false;
  if (weights.type != (x.type == dtype::uint8 ? dtype::uint8 : dtype::int8)) return false;
  const std::vector<affine>& maps = weights.quantized->maps;
  if (std::ranges::count(maps, maps.front().zero_point, &affine::zero_point) != std::ssize(maps)) return false;
  const bool is_linear =
      layer.is<ops::fully_connected, ops::linear>() || (layer.is<ops::buffer_temp_conv>() && groups_of(layer) == 1);
  return (is_linear || (has_one_scale(weights) && weights.constant->rank() <= 4)) &&
         fits_int32(layer, model, is_linear);
}

/// Whether a node only moves or picks elements, which integer kernels do to codes of one scale.
REQUANT_LAZY bool only_picks(const node& subject) {
  if (subject.is<ops::resize>()) return subject.as<ops::resize>().mode == "nearest";
  if (subject.is<ops::scatter_elements, ops::scatter_nd>()) return subject.as<ops::scatter_nd>().reduction == "none";
  return subject.is<ops::arg_max, ops::arg_min, ops::center_crop_pad, ops::compress, ops::concat, ops::depth_to_space,
                    ops::equal, ops::expand, ops::fifo, ops::flatten, ops::gather, ops::gather_elements, ops::gather_nd,
                    ops::global_max_pool, ops::greater, ops::greater_or_equal, ops::less, ops::less_or_equal, ops::max,
                    ops::min, ops::move_axis, ops::pad, ops::reduce_max, ops::reduce_min, ops::reshape, ops::slice,
                    ops::space_to_depth, ops::split, ops::squeeze, ops::swap_axes, ops::tile, ops::top_k,
                    ops::transpose, ops::trilu, ops::unsqueeze, ops::where>();
}

/// A mean whose windows all count the same is a depthwise convolution with equal weights. `avg_pool2d` takes uint8
/// only.
REQUANT_LAZY bool has_pool_kernel(const node& pool, const graph& model) {
  const value& x = model.values[pool.inputs[0]];
  const std::optional<sliding_axes> axes = sliding_axes_of(pool, model);
  const auto is_whole = [&](const sliding_axis& axis) { return !axis.is_padded() || counts_padding(pool); };
  if (axes && !rounds_outputs_up(pool) && std::ranges::all_of(*axes, is_whole)) return true;
  return x.type == dtype::uint8 && x.quantized == model.values[pool.outputs[0]].quantized;
}

/// For a node that computes on codes.
REQUANT_LAZY bool has_integer_kernel(const node& subject, const graph& model) {
  if (subject.is<ops::branch, ops::dequantize, ops::identity, ops::loop, ops::quantize, ops::requantize, ops::shape_of,
                 ops::size, ops::table, ops::with_state>())
    return true;
  const value& x = model.values[subject.inputs[0]];
  const std::vector<const value*> codes = codes_around(subject, model);
  const bool has_bytes = size_of(x.type) == 1;
  if (subject.is<ops::im2row>()) return has_bytes;
  if (subject.is<ops::transposed_im2row>()) return x.type == dtype::uint8;
  if (only_picks(subject)) {
    return std::ranges::all_of(codes, [&](const value* other) {
      return other->type == codes.front()->type && other->quantized->maps == codes.front()->quantized->maps;
    });
  }
  if (!x.quantized || !subject.has_output(0) || model.values[subject.outputs[0]].type != x.type) return false;
  if (subject.is<ops::buffer_temp_conv, ops::conv, ops::fully_connected, ops::linear>())
    return has_layer_kernel(subject, model);
  if (subject.is<ops::add, ops::matmul, ops::mul>()) {
    const value& other = model.values[subject.inputs[1]];
    if (!other.quantized || !has_one_scale(other)) return false;
    return subject.is<ops::matmul>() ? other.type == x.type || (!has_bytes && other.type == dtype::int8)
                                     : has_bytes && other.type == x.type;
  }
  if (subject.is<ops::softmax>()) return !subject.has_input(1);
  if (subject.is<ops::global_average_pool>()) return true;
  if (subject.is<ops::layer_normalization>()) return has_bytes;
  if (extents_of(x).size() > 4) return false;
  return subject.is<ops::average_pool>() ? has_pool_kernel(subject, model) : has_bytes && subject.is<ops::max_pool>();
}

}  // namespace requant::detail::cadence
