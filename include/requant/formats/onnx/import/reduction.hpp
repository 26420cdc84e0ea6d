// Import rules for reductions, and for the norms that are made of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

#include <requant/formats/common/compositions.hpp>
#include <requant/formats/onnx/node_import.hpp>

namespace requant::detail::onnx {

/// Keeps the rank and then squeezes, because a Transpose can move only past a node that keeps it.
REQUANT_LAZY value_id reduce_then_squeeze(node_import& in, value_id axes) {
  const bool squeezes = axes != no_value && !attribute_or(in.attributes, "keepdims", true);
  if (squeezes) in.attributes.erase("keepdims");
  const value_id result = in.add_main(in.op, in.inputs, in.attributes);
  const auto rank = in.builder().rank(in.input(0));
  if (rank && attribute_or(in.attributes, "keepdims", true)) in.builder().note_rank(result, *rank);
  return squeezes ? in.add(ops::squeeze::name, {result, axes}) : result;
}

REQUANT_LAZY value_id add_reduction(node_import& in) {
  in.attribute_to_input("axes", 1);
  const bool names_axes = in.constant(1) != nullptr && in.constant(1)->size() > 0;
  return reduce_then_squeeze(in, names_axes ? in.input(1) : no_value);
}

REQUANT_LAZY void import_reduce(node_import& in) { in.set_output(0, add_reduction(in)); }

REQUANT_LAZY void import_arg_extremum(node_import& in) {
  const value_id axis = in.add_integers("axis", {attribute_or(in.attributes, "axis", std::int64_t{0})});
  in.set_output(0, reduce_then_squeeze(in, axis));
}

REQUANT_LAZY void import_reduce_log_sum(node_import& in) {
  in.op = ops::reduce_sum::name;
  in.set_output(0, in.add(ops::log::name, {add_reduction(in)}));
}

/// peak + log(sum of exp(x - peak)). The peak is kept finite, so that infinities do not turn into NaN.
REQUANT_LAZY void import_reduce_log_sum_exp(node_import& in) {
  constexpr float largest = std::numeric_limits<float>::max();
  const node_builder make = in.make();
  in.attribute_to_input("axes", 1);
  attribute_map keeping_rank = in.attributes;
  keeping_rank.erase("keepdims");
  const value_id peak = make(ops::clip::name, {in.add(ops::reduce_max::name, in.inputs, keeping_rank)},
                             {{"min", -largest}, {"max", largest}});
  in.set_input(0, make(ops::exp::name, {make(ops::sub::name, {in.input(0), peak})}));
  const value_id logarithm = make(ops::log::name, {in.add_main(ops::reduce_sum::name, in.inputs, in.attributes)});
  in.set_output(0, make(ops::add::name, {logarithm, make.reshape(peak, {make.extents(logarithm, 0)})}));
}

REQUANT_LAZY void import_log_cum_sum_exp(node_import& in) {
  in.set_input(1, in.add_integers("axis", {in.take("axis", std::int64_t{0})}));
  in.keep();
}

REQUANT_LAZY void import_top_k(node_import& in) {
  if (in.attributes.contains("k")) in.set_input(1, in.add_integers("k", {in.take("k", std::int64_t{0})}));
  in.keep();
}

/// The first opset of the pools has it as a float.
REQUANT_LAZY double take_order_of_norm(node_import& in, bool is_float) {
  const double p = is_float ? in.take("p", 2.0F) : static_cast<double>(in.take("p", std::int64_t{2}));
  require(p > 0, "attribute 'p' must be positive");
  return p;
}

/// x / |x|, or 0 where the norm is 0.
REQUANT_LAZY value_id lp_normalisation(node_import& in, const node_builder& make) {
  const double p = take_order_of_norm(in, false);
  require(p == 1 || p == 2, "attribute 'p' must be 1 or 2");
  const value_id axis = make.integers({in.take("axis", std::int64_t{-1})});
  return over_norm(make, in.input(0), axis, p == 2, std::numeric_limits<float>::min());
}

/// (x - mean) / (deviation + epsilon)
REQUANT_LAZY value_id mean_variance_normalisation(node_import& in, const node_builder& make) {
  const value_id axes = make.integers(in.take("axes", shape{0, 2, 3}));
  const value_id centred = make(ops::sub::name, {in.input(0), make(ops::reduce_mean::name, {in.input(0), axes})});
  const value_id deviation =
      make(ops::sqrt::name, {make(ops::reduce_mean::name, {make(ops::mul::name, {centred, centred}), axes})});
  return in.add_main(
      ops::div::name,
      {centred, make(ops::add::name, {deviation, make.real_like(in.take("epsilon", 1e-9F), deviation)})});
}

/// x * (bias + alpha * the mean of x^2 over `size` neighbouring channels)^-beta
REQUANT_LAZY value_id local_response_normalisation(node_import& in, const node_builder& make) {
  const std::int64_t size = in.take("size", std::int64_t{0});
  require(size > 0, "attribute 'size' must be positive");
  const value_id x = in.channels_last(in.input(0));
  const response_curve curve{in.take("bias", 1.0F), in.take("alpha", 1e-4F), in.take("beta", 0.75F)};
  const value_id result = damped(make, x, mean_square_of_channels(make, x, (size - 1) / 2, size / 2), curve);
  if (const auto rank = in.builder().rank(x)) in.builder().note_rank(result, *rank);
  return in.channels_first(result);
}

/// Rounding the output's extent up is padding the far side, which a mean must count if it is to stand for a sum.
REQUANT_LAZY void turn_ceiling_into_padding(node_import& in, const shape& kernel) {
  if (!in.take("ceil_mode", false) || attribute_or<std::string>(in.attributes, "auto_pad", "").starts_with("SAME"))
    return;
  const std::size_t rank = kernel.size();
  const auto setting = [&](const char* name, std::size_t count, std::int64_t least) {
    return window_attributes::checked(name, attribute_or(in.attributes, name, shape{}), count, least);
  };
  const shape taps = setting("kernel_shape", rank, 1);
  const shape strides = setting("strides", rank, 1);
  const shape dilations = setting("dilations", rank, 1);
  shape pads = setting("pads", 2 * rank, 0);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    pads[rank + axis] += strides[axis] - 1;
    require(pads[rank + axis] <= (taps[axis] - 1) * dilations[axis],
            "attribute 'ceil_mode' is not supported where a window may hold only padding");
  }
  in.attributes["pads"] = pads;
}

/// (the sum of |x|^p over each window)^(1/p)
REQUANT_LAZY void import_lp_pool(node_import& in) {
  const node_builder make = in.make();
  const double p = take_order_of_norm(in, in.opset == 1);
  const shape kernel = attribute_or(in.attributes, "kernel_shape", shape{});
  turn_ceiling_into_padding(in, kernel);
  in.attributes["count_include_pad"] = 1;
  in.builder().note_rank(in.input(0), kernel.size() + 2);
  const value_id powers = power(make, make(ops::abs::name, {in.channels_last(in.input(0))}), p);
  const value_id mean = in.add_main(ops::average_pool::name, {powers}, in.attributes);
  const value_id sum = make(ops::mul::name, {mean, make.real_like(static_cast<double>(element_count(kernel)), mean)});
  const value_id norm = power(make, sum, 1 / p);
  in.builder().note_rank(norm, kernel.size() + 2);
  in.set_output(0, in.channels_first(norm));
}

REQUANT_LAZY value_id global_lp_pool(node_import& in, const node_builder& make) {
  const double p = take_order_of_norm(in, in.opset == 1);
  const value_id rank = make(ops::size::name, {make.extents(in.input(0), 0)});
  const value_id spatial_axes = make(ops::range::name, {make.integer(2), rank, make.integer(1)});
  const value_id powers = power(make, make(ops::abs::name, {in.input(0)}), p);
  return power(make, in.add_main(ops::reduce_sum::name, {powers, spatial_axes}, {{"noop_with_empty_axes", 1}}), 1 / p);
}

REQUANT_LAZY rule_table<node_reader> reduction_readers() {
  static constexpr format_rule<node_reader> rules[] = {
      {"ArgMax", import_arg_extremum},
      {"ArgMin", import_arg_extremum},
      {"GlobalLpPool", spelt_out<global_lp_pool>},
      {"LRN", spelt_out<local_response_normalisation>},
      {"LogCumSumExp", import_log_cum_sum_exp},
      {"LpNormalization", spelt_out<lp_normalisation>},
      {"LpPool", import_lp_pool},
      {"MeanVarianceNormalization", spelt_out<mean_variance_normalisation>},
      {"ReduceL1", import_reduce},
      {"ReduceL2", import_reduce},
      {"ReduceLogSum", import_reduce_log_sum},
      {"ReduceLogSumExp", import_reduce_log_sum_exp},
      {"ReduceMax", import_reduce},
      {"ReduceMean", import_reduce},
      {"ReduceMin", import_reduce},
      {"ReduceProd", import_reduce},
      {"ReduceSum", import_reduce},
      {"ReduceSumSquare", import_reduce},
      {"TopK", import_top_k},
  };
  return rules;
}

}  // namespace requant::detail::onnx
