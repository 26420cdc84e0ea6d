// The passes and limits of Circle.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <string>
#include <vector>

#include <requant/ops/builtin.hpp>
#include <requant/targets/circle/passes.hpp>
#include <requant/targets/circle/target.hpp>
#include <requant/targets/common/views.hpp>

namespace requant {
namespace detail::circle {

/// Those beside `builtin_functions`.
REQUANT_LAZY std::vector<std::string> builtin_twins() {
  return operator_names<
      ops::add, ops::logical_and, ops::arg_max, ops::arg_min, ops::average_pool, ops::bit_cast, ops::bitwise_xor,
      ops::cast, ops::concat, ops::constant_of_shape, ops::conv, ops::conv_transpose, ops::cum_sum, ops::depth_to_space,
      ops::dequantize, ops::dequantize_linear, ops::div, ops::equal, ops::expand, ops::flatten, ops::fully_connected,
      ops::gather, ops::gather_nd, ops::global_average_pool, ops::global_max_pool, ops::greater, ops::greater_or_equal,
      ops::identity, ops::branch, ops::lstm, ops::less, ops::less_or_equal, ops::linear, ops::log_softmax, ops::loop,
      ops::matmul, ops::max, ops::max_pool, ops::min, ops::mod, ops::mul, ops::non_max_suppression, ops::non_zero,
      ops::logical_not, ops::one_hot, ops::logical_or, ops::prelu, ops::pad, ops::pow, ops::quantize,
      ops::quantize_linear, ops::rnn, ops::range, ops::reduce_max, ops::reduce_mean, ops::reduce_min, ops::reduce_prod,
      ops::reduce_sum, ops::requantize, ops::reshape, ops::resize, ops::reverse_sequence, ops::shape_of, ops::slice,
      ops::softmax, ops::space_to_depth, ops::split, ops::squeeze, ops::sub, ops::swap_axes, ops::table, ops::tile,
      ops::top_k, ops::transpose, ops::unique, ops::unsqueeze, ops::where>();
}

REQUANT_LAZY std::string object_to_codes(const node& subject, const graph& model) {
  std::vector<dtype> types;
  for (const auto* ids : {&subject.inputs, &subject.outputs}) {
    for (const value_id id : *ids) {
      if (id == no_value || !model.values[id].quantized || model.values[id].constant) continue;
      const quantization& given = *model.values[id].quantized;
      const dtype type = types.emplace_back(given.storage());
      if (given.codes.bits() % 8 != 0) return text("'", model.values[id].name, "' has ", given.codes.bits(), " bits");
      if (type == dtype::int16 && !has_no_zero_point(given)) return "its 16-bit codes have a zero point";
    }
  }
  const bool is_uniform = std::ranges::adjacent_find(types, std::not_equal_to()) == types.end();
  return is_uniform || subject.is<ops::requantize>() ? "" : text("it mixes the types ", types);
}

REQUANT_LAZY std::string object_to_weights(const node& subject, const graph& model) {
  const value& weights = model.values[subject.inputs[1]];
  if (!weights.quantized) return "";
  if (weights.quantized->block_size > 0) return "its weights have a scale for each block";
  if (model.values[subject.inputs[0]].type == dtype::uint8) {
    return weights.type == dtype::uint8 ? "" : "uint8 activations need uint8 weights";
  }
  const bool fits = weights.type == dtype::int8 && has_no_zero_point(*weights.quantized);
  return fits ? "" : "its weights are not symmetric int8";
}

REQUANT_LAZY std::string object_to_window(const node& subject, const graph& model) {
  const value& x = model.values[subject.inputs[0]];
  const bool is_pool = subject.is<ops::average_pool, ops::max_pool>();
  const std::size_t rank = extents_of(x).size();
  if (rank != 4 && (rank != 5 || is_pool || x.quantized)) return "it does not slide over two axes";
  if (subject.has_output(1)) return "it gives indices";
  const shape dilations = subject.as<window_attributes>().dilations;
  if (!subject.is<ops::conv>() && std::ranges::count(dilations, 1) != std::ssize(dilations)) return "it is dilated";
  if (subject.is<ops::conv_transpose>()) return groups_of(subject) == 1 ? "" : "it has groups";
  return has_builtin_padding(subject, model) ? "" : "its padding is neither SAME nor VALID";
}

/// QuantizeLinear is left where there is a scale for each channel.
REQUANT_LAZY std::string object_to_range(const node& subject, const graph& model) {
  const dtype type = model.values[subject.outputs[0]].type;
  const bool fills_type = subject.as<ops::quantize_linear>().bits.value_or(8) >= 8;
  const bool is_builtin = type == dtype::int8 || type == dtype::uint8 || type == dtype::int16;
  return fills_type && is_builtin ? "" : "its codes are not those of int8, uint8 or int16";
}

REQUANT_LAZY std::string object_to_attributes(const node& subject, const graph& model) {
  if (subject.is<ops::resize>() && subject.as<ops::resize>().mode == "cubic") return "it is cubic";
  if (subject.is<ops::pad>()) {
    const std::string mode = subject.as<ops::pad>().mode;
    if (mode == "edge" || mode == "wrap") return text("it pads in mode '", mode, "'");
  }
  if (subject.is<ops::softmax>() && subject.has_input(1)) return "it has a mask";
  if (subject.is<ops::table>() && !stands_for_builtin(subject)) return "its function is not a builtin";
  if (subject.is<ops::clip>())
    return bounds_of(subject) == relu6_bounds ? "it is a ReLU6, which has a builtin of its own" : "";
  if (subject.is<ops::elu, ops::matmul>() && subject.as<ops::matmul>().alpha != 1) return "its alpha is not 1";
  return !is_clamped(subject) || has_builtin_activation(subject, model) ? "" : "its clamp is not a builtin activation";
}

}  // namespace detail::circle

REQUANT_API lowering_target circle_target() {
  using namespace detail;
  using namespace detail::circle;
  std::vector<std::string> all = builtin_twins();
  std::ranges::move(builtin_functions(), std::back_inserter(all));
  return {
      .name = "circle",
      .arithmetic = arithmetic_kind::tflite,
      .passes = {optimizing_pass(), mixed_signs_pass(), recoding_pass("match-widths", one_width<>),
                 pattern_pass("clamp-to-relu6", 0, clamp_to_relu6<>), pattern_pass("split-addmm", 0, split_addmm<>),
                 pattern_pass("split-fused-clamp", 0, split_fused_clamp<>),
                 pattern_pass("pool-to-mean", 0, pool_to_mean),
                 inexact(pattern_pass("split-rescaling-mean", 0, split_rescaling_mean)),
                 pattern_pass("window-to-image", 0, window_to_image),
                 pattern_pass("split-odd-padding", 0, split_odd_padding<>),
                 pattern_pass("table-to-gather", 0, table_to_gather<>),
                 pattern_pass("squeeze-to-view", 1, squeeze_to_view),
                 pattern_pass("transpose-to-view", 1, transpose_to_view), pattern_pass("merge-views", 1, merge_views),
                 pattern_pass("remove-idle-node", 1, remove_idle_node)},
      .types = {dtype::float32, dtype::int8, dtype::uint8, dtype::int16},
      .operators = {{all, object_to_codes<>},
                    {all, object_to_attributes<>},
                    {operator_names<ops::quantize_linear>(), object_to_range<>},
                    {operator_names<ops::conv, ops::conv_transpose, ops::fully_connected, ops::linear>(),
                     object_to_weights<>},
                    {operator_names<ops::average_pool, ops::conv, ops::conv_transpose, ops::max_pool>(),
                     object_to_window<>}},
      .weight_bits = 8};
}

}  // namespace requant
