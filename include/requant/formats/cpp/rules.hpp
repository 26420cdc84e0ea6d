// The operators that have a C++ form. Those that are free, as Reshape is, and those on constants need none.
#pragma once

#include <string_view>

#include <requant/formats/common/rule_table.hpp>
#include <requant/formats/cpp/arithmetic.hpp>
#include <requant/formats/cpp/control.hpp>
#include <requant/formats/cpp/conversions.hpp>
#include <requant/formats/cpp/crops.hpp>
#include <requant/formats/cpp/detection.hpp>
#include <requant/formats/cpp/elementwise.hpp>
#include <requant/formats/cpp/exact_products.hpp>
#include <requant/formats/cpp/folds.hpp>
#include <requant/formats/cpp/indexing.hpp>
#include <requant/formats/cpp/logic.hpp>
#include <requant/formats/cpp/movement.hpp>
#include <requant/formats/cpp/padded_lists.hpp>
#include <requant/formats/cpp/products.hpp>
#include <requant/formats/cpp/recurrent.hpp>
#include <requant/formats/cpp/reductions.hpp>
#include <requant/formats/cpp/resize.hpp>
#include <requant/formats/cpp/sampling.hpp>
#include <requant/formats/cpp/transposes.hpp>

namespace requant::detail::cpp {

using layer_rule = void (*)(layer_writer&);

/// Add, Sub or Mul on codes.
REQUANT_LAZY void write_sum_or_product(layer_writer& layer, std::string_view kernel, std::string_view recipe) {
  layer.as<ops::add>().stated.empty() ? write_binary(layer, kernel, recipe) : write_stated(layer, kernel, recipe);
}

/// For an input 0 of codes.
REQUANT_LAZY rule_table<layer_rule> code_writers() {
  static constexpr format_rule<layer_rule> rules[] = {
      {ops::adaptive_pool::name, write_bin_pool<ops::adaptive_pool>},
      {ops::add::name, [](layer_writer& layer) { write_sum_or_product(layer, "add", "addition"); }},
      {ops::average_pool::name, write_average_pool},
      {ops::buffer_temp_conv::name, write_buffer_temp_conv},
      {ops::col2im::name, write_col2im},
      {ops::conv::name, write_conv},
      {each_of<ops::conv_transpose, ops::flipped_conv_transpose>, write_conv_transpose},
      {ops::deformed_patches::name, write_deformed_patches},
      {ops::dequantize::name, write_dequantize},
      {each_of<ops::dilation, ops::erosion>, write_morphology},
      {ops::ethosu_identity::name, write_ethosu_identity},
      {ops::ethosu_upscale_pool::name, write_upscale_pool},
      {ops::fractional_pool::name, write_bin_pool<ops::fractional_pool>},
      {ops::global_average_pool::name, write_global_average_pool},
      {ops::grid_sample::name, write_grid_sample},
      {ops::group_normalization::name, write_normalisation<ops::group_normalization>},
      {ops::gru::name, write_gru},
      {ops::hardmax::name, write_hardmax},
      {ops::layer_normalization::name, write_normalisation<ops::layer_normalization>},
      {each_of<ops::linear, ops::fully_connected>, write_linear},
      {ops::lstm::name, write_lstm},
      {ops::matmul::name, write_matmul},
      {ops::max::name, [](layer_writer& layer) { write_binary(layer, "add", "addition::maximum"); }},
      {ops::max_roi_pool::name, write_max_roi_pool},
      {ops::min::name, [](layer_writer& layer) { write_binary(layer, "add", "addition::minimum"); }},
      {ops::mul::name, [](layer_writer& layer) { write_sum_or_product(layer, "multiply", "multiplication"); }},
      {ops::prelu::name, [](layer_writer& layer) { write_binary(layer, "prelu", "rectification"); }},
      {ops::requantize::name, write_requantize},
      {ops::rms_normalization::name, write_normalisation<ops::rms_normalization>},
      {ops::rnn::name, write_rnn},
      {ops::roi_align::name, write_roi_align},
      {ops::sub::name, [](layer_writer& layer) { write_sum_or_product(layer, "add", "addition::difference"); }},
      {ops::table::name, write_table},

      {ops::crop_and_resize::name, write_crop_and_resize},
      {ops::decode_boxes::name, write_decode_boxes},
      {ops::decode_detections::name, write_decode_detections},
      {ops::filter_detections::name, write_filter_detections},
      {ops::gather_detections::name, [](layer_writer& layer) { write_detector(layer, "gather_boxes"); }},
      {ops::generate_proposals::name, write_generate_proposals},
      {ops::get_valid_count::name, write_valid_count},
      {ops::heatmap_max_keypoint::name, write_keypoints},
      {ops::merge_detections::name, write_merge_detections},
      {ops::multibox_transform_loc::name, write_multibox_transform},
      {ops::pyramid_roi_align::name, write_pyramid_roi_align},
      {ops::sample_regions::name, write_sample_regions},
      {ops::suppress_detections::name, write_suppress_detections},
      {ops::yolo_region::name, write_yolo_region},
  };
  return rules;
}

/// For an input 0 of plain integers, truth values or wide numbers.
REQUANT_LAZY rule_table<layer_rule> number_writers() {
  static constexpr format_rule<layer_rule> rules[] = {
      {ops::accidental_hits::name, write_accidental_hits},
      {ops::add::name, [](layer_writer& layer) { write_clamped(layer, "wide_add", "plus"); }},
      {ops::bit_length::name, [](layer_writer& layer) { write_call(layer, "magnitude_bits", number_at(layer, 0)); }},
      {ops::bit_shift::name, write_bit_shift},
      {ops::bitwise_and::name, [](layer_writer& layer) { write_infix(layer, "&"); }},
      {ops::bitwise_not::name, [](layer_writer& layer) { write_results(layer, "~" + number_at(layer, 0)); }},
      {ops::bitwise_or::name, [](layer_writer& layer) { write_infix(layer, "|"); }},
      {ops::bitwise_xor::name, [](layer_writer& layer) { write_infix(layer, "^"); }},
      {ops::conv_integer::name, write_conv_integer},
      {ops::div_mod::name, write_div_mod},
      {ops::group_normalization::name, write_wide_normalisation<ops::group_normalization>},
      {ops::layer_normalization::name, write_wide_normalisation<ops::layer_normalization>},
      {each_of<ops::linear, ops::fully_connected>, write_wide_linear},
      {ops::logical_and::name, [](layer_writer& layer) { write_infix(layer, "&&"); }},
      {ops::logical_not::name, [](layer_writer& layer) { write_elements(layer, "!" + number_at(layer, 0)); }},
      {ops::logical_or::name, [](layer_writer& layer) { write_infix(layer, "||"); }},
      {ops::logical_xor::name, [](layer_writer& layer) { write_infix(layer, "!="); }},
      {ops::matmul::name, write_exact_matmul},
      {each_of<ops::max, ops::min>, write_choice},
      {ops::mul::name, [](layer_writer& layer) { write_clamped(layer, "wide_multiply", "multiplies"); }},
      {ops::prelu::name, [](layer_writer& layer) { write_call(layer, "prelu", both_numbers(layer)); }},
      {ops::repeat::name, write_repeat},
      {ops::rms_normalization::name, write_wide_normalisation<ops::rms_normalization>},
      {ops::rounding_shift::name,
       [](layer_writer& layer) { write_call(layer, "rounding_shift", both_numbers(layer)); }},
      {ops::sub::name, [](layer_writer& layer) { write_clamped(layer, "wide_subtract", "minus"); }},
      {ops::table::name, write_only_body},

      {each_of<ops::abs, ops::acos, ops::acosh, ops::asin, ops::asinh, ops::atan, ops::atanh, ops::ceil, ops::cos,
               ops::cosh, ops::erf, ops::exp, ops::expm1, ops::floor, ops::hard_swish, ops::log, ops::log1p, ops::mish,
               ops::neg, ops::reciprocal, ops::relu, ops::relu6, ops::round, ops::sigmoid, ops::sign, ops::sin,
               ops::sinh, ops::softplus, ops::softsign, ops::sqrt, ops::tan, ops::tanh>,
       write_pointwise},
      {ops::celu::name, write_parametric<ops::celu>},
      {ops::clip::name, write_clip},
      {ops::elu::name, write_parametric<ops::elu>},
      {ops::gelu::name, write_gelu},
      {ops::hard_sigmoid::name, write_parametric<ops::hard_sigmoid>},
      {ops::leaky_relu::name, write_parametric<ops::leaky_relu>},
      {ops::selu::name, write_parametric<ops::selu>},
      {ops::shrink::name, write_parametric<ops::shrink>},
      {ops::swish::name, write_parametric<ops::swish>},
      {ops::thresholded_relu::name, write_parametric<ops::thresholded_relu>},
  };
  return rules;
}

/// For either of those.
REQUANT_LAZY rule_table<layer_rule> integer_writers() {
  static constexpr format_rule<layer_rule> rules[] = {
      {ops::ctc_greedy_decoder::name, write_ctc_greedy_decoder},
      {ops::cum_prod::name, [](layer_writer& layer) { write_accumulate(layer, "product"); }},
      {ops::cum_sum::name, [](layer_writer& layer) { write_accumulate(layer, "sum"); }},
      {ops::div::name, write_div},
      {ops::histogram::name, write_histogram},
      {ops::hypot::name, write_hypot},
      {each_of<ops::max_pool, ops::global_max_pool>, write_any_max_pool},
      {ops::mod::name, write_mod},
      {ops::non_zero_rows::name, write_non_zero_rows},
      {each_of<ops::pack, ops::unpack>, write_digits},
      {ops::pow::name, write_pow},
      {ops::reduce_l1::name, [](layer_writer& layer) { write_reduce(layer, "l1_norm"); }},
      {each_of<ops::reduce_l2, ops::vector_norm>, [](layer_writer& layer) { write_reduce(layer, "l2_norm"); }},
      {each_of<ops::reduce_max, ops::reduce_mean>, write_max_or_mean},
      {ops::reduce_min::name, [](layer_writer& layer) { write_reduce(layer, "minimum"); }},
      {ops::reduce_prod::name, [](layer_writer& layer) { write_reduce(layer, "product"); }},
      {ops::reduce_sum::name, [](layer_writer& layer) { write_reduce(layer, "sum"); }},
      {ops::reduce_sum_square::name, [](layer_writer& layer) { write_reduce(layer, "sum_of_squares"); }},
      {each_of<ops::softmax, ops::log_softmax>, write_softmax},
  };
  return rules;
}

/// Those that move, compare or convert elements, and so take floats too.
REQUANT_LAZY rule_table<layer_rule> general_writers() {
  static constexpr format_rule<layer_rule> rules[] = {
      {each_of<ops::arg_max, ops::arg_min>, write_best_positions},
      {ops::batch_gather::name, write_batch_gather},
      {ops::branch::name, write_branch},
      {each_of<ops::cast, ops::cast_like>, write_cast},
      {each_of<ops::center_crop_pad, ops::concat, ops::im2row, ops::pad, ops::transposed_im2row>, write_movement},
      {ops::collapse_repeated::name, write_collapse_repeated},
      {ops::compact::name, write_compact},
      {ops::compass_layer::name, write_only_body},
      {ops::equal::name, [](layer_writer& layer) { write_comparison(layer, "equal_to"); }},
      {ops::fifo::name, write_fifo},
      {ops::gather::name, write_gather<ops::gather>},
      {ops::gather_elements::name, write_gather<ops::gather_elements>},
      {ops::gather_nd::name, write_gather<ops::gather_nd>},
      {ops::greater::name, [](layer_writer& layer) { write_comparison(layer, "greater"); }},
      {ops::greater_or_equal::name, [](layer_writer& layer) { write_comparison(layer, "greater_equal"); }},
      {ops::less::name, [](layer_writer& layer) { write_comparison(layer, "less"); }},
      {ops::less_or_equal::name, [](layer_writer& layer) { write_comparison(layer, "less_equal"); }},
      {ops::loop::name, write_loop_node},
      {ops::one_hot::name, write_one_hot},
      {ops::quantize::name, write_quantize},
      {ops::resize::name, write_resize},
      {ops::reverse_sequence::name, write_reverse_sequence},
      {ops::scatter_elements::name, write_scatter<ops::scatter_elements>},
      {ops::scatter_nd::name, write_scatter<ops::scatter_nd>},
      {ops::tensor_scatter::name, write_tensor_scatter},
      {ops::top_k::name, write_top_k},
      {ops::transpose::name, write_transpose},
      {ops::trilu::name, write_trilu},
      {ops::unpool::name, write_unpool},
      {ops::where::name, write_where},
      {ops::with_state::name, write_with_state},
  };
  return rules;
}

/// The rule for codes, or else that for plain integers and wide numbers. Null if there is none.
REQUANT_LAZY layer_rule computing_rule_for(const node& subject, bool has_codes) {
  const auto* rule = find_rule({has_codes ? code_writers() : number_writers(), integer_writers()}, subject.op);
  return rule != nullptr ? rule->action : nullptr;
}

/// The rule for any elements, or null. An operator that rearranges needs no row, unless it is elementwise and so
/// converts.
REQUANT_LAZY layer_rule general_rule_for(const node& subject, const registry& operators) {
  if (const auto* rule = find_rule({general_writers()}, subject.op)) return rule->action;
  if (operators.has(subject, trait::rearranges) && !operators.has(subject, trait::elementwise)) return write_movement<>;
  return nullptr;
}

REQUANT_LAZY void write_layer(layer_writer& layer) {
  if (const layer_rule rule = general_rule_for(layer.source, layer.operators)) return rule(layer);
  const operand& x = layer.context.input(0);
  require(!is_floating(x.type), "it computes on ", x.type, ", not on integers");
  const layer_rule rule = computing_rule_for(layer.source, x.quantized.has_value());
  require(rule != nullptr, "it has no C++ form");
  require(x.size() > 0, "its input is empty");
  rule(layer);
}

/// Null if the operator has no C++ form for any type.
REQUANT_LAZY layer_rule rule_for(const node& subject, const registry& operators) {
  const bool computes = computing_rule_for(subject, true) != nullptr || computing_rule_for(subject, false) != nullptr;
  return computes || general_rule_for(subject, operators) != nullptr ? write_layer<> : nullptr;
}

}  // namespace requant::detail::cpp
