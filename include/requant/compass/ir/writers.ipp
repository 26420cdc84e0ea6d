// The table of the operators that can be written.
#pragma once

#include <requant/compass/ir/rules/blocks.hpp>
#include <requant/compass/ir/rules/control.hpp>
#include <requant/compass/ir/rules/conversion.hpp>
#include <requant/compass/ir/rules/decoders.hpp>
#include <requant/compass/ir/rules/detections.hpp>
#include <requant/compass/ir/rules/elementwise.hpp>
#include <requant/compass/ir/rules/formulas.hpp>
#include <requant/compass/ir/rules/functions.hpp>
#include <requant/compass/ir/rules/gathering.hpp>
#include <requant/compass/ir/rules/integer_writers/decoders.hpp>
#include <requant/compass/ir/rules/integer_writers/detections.hpp>
#include <requant/compass/ir/rules/integer_writers/formulas.hpp>
#include <requant/compass/ir/rules/integer_writers/patches.hpp>
#include <requant/compass/ir/rules/integer_writers/regions.hpp>
#include <requant/compass/ir/rules/integer_writers/sampling.hpp>
#include <requant/compass/ir/rules/integer_writers/scatters.hpp>
#include <requant/compass/ir/rules/linear.hpp>
#include <requant/compass/ir/rules/logic.hpp>
#include <requant/compass/ir/rules/movement.hpp>
#include <requant/compass/ir/rules/normalisation.hpp>
#include <requant/compass/ir/rules/patches.hpp>
#include <requant/compass/ir/rules/pooling.hpp>
#include <requant/compass/ir/rules/positions.hpp>
#include <requant/compass/ir/rules/ranking.hpp>
#include <requant/compass/ir/rules/rectifiers.hpp>
#include <requant/compass/ir/rules/recurrent.hpp>
#include <requant/compass/ir/rules/reduction.hpp>
#include <requant/compass/ir/rules/resize.hpp>
#include <requant/compass/ir/rules/sampling.hpp>
#include <requant/compass/ir/rules/scatters.hpp>
#include <requant/compass/ir/rules/softmax.hpp>
#include <requant/compass/ir/rules/statistics.hpp>
#include <requant/compass/ir/writers.hpp>
#include <requant/formats/common/rule_table.hpp>

namespace requant::detail::compass {

/// A rule with a writer of its own for integers, which are Compass's and not the operator's.
template <auto InFloats, auto InIntegers>
void either(node_export& out) {
  if (out.is_exact()) {
    InIntegers(out);
    out.rounds_differently();
  } else {
    InFloats(out);
  }
}

/// Plain integers are divided by DivMod.
template <auto InFloats, auto InIntegers>
void either_or_whole(node_export& out) {
  if (out.output().quantized || out.top().is_float()) return either<InFloats, InIntegers>(out);
  write_whole_division(out);
}

REQUANT_API node_writer writer_for(const node& subject) {
  static constexpr format_rule<node_writer> rules[] = {
      {each_of<ops::abs, ops::neg, ops::sign>, write_sign_function},
      {each_of<ops::accidental_hits, ops::collapse_repeated>, write_namesake},
      {ops::adaptive_pool::name, either<write_adaptive_pool<>, write_integer_bins<>>},
      {each_of<ops::add, ops::max, ops::min, ops::mul, ops::sub>, write_elementwise},
      {each_of<ops::arg_max, ops::arg_min>, write_arg_min_max},
      {each_of<ops::average_pool, ops::max_pool>, write_pooling},
      {ops::bit_shift::name, write_bit_shift},
      {each_of<ops::bitwise_and, ops::bitwise_not, ops::bitwise_or, ops::bitwise_xor, ops::logical_and,
               ops::logical_not, ops::logical_or, ops::logical_xor>,
       write_connective},
      {ops::branch::name, write_if},
      {each_of<ops::cast, ops::identity, ops::requantize>, write_cast},
      {ops::clip::name, write_clip},
      {ops::col2im::name, either<add_col2im<>, write_integer_col2im<>>},
      {ops::compact::name, write_filter},
      {ops::compress::name, write_compress},
      {ops::concat::name, write_concat},
      {ops::conv::name, write_convolution},
      {ops::conv_integer::name, write_integer_convolution},
      {ops::conv_transpose::name, write_transposed},
      {ops::crop_and_resize::name, either<add_crop_and_resize<>, write_integer_crop_and_resize<>>},
      {ops::ctc_greedy_decoder::name, write_ctc_greedy_decoder},
      {each_of<ops::cum_sum, ops::cum_prod>, either<add_cumulate<>, write_integer_cumulate<>>},
      {ops::decode_boxes::name, either<add_bounding_box<>, write_integer_bounding_box<>>},
      {ops::decode_detections::name, either<write_decode_detections<>, write_integer_decode_detections<>>},
      {each_of<ops::depth_to_space, ops::space_to_depth>, write_block_shuffle},
      {ops::dequantize::name, write_dequantize},
      {each_of<ops::dilation, ops::erosion>, either<add_morphology<>, write_integer_morphology<>>},
      {ops::div::name, either_or_whole<write_div<>, write_integer_div<>>},
      {ops::div_mod::name, write_div_mod},
      {each_of<ops::equal, ops::greater, ops::greater_or_equal, ops::less, ops::less_or_equal>, write_comparison},
      {ops::expand::name, write_expand},
      {ops::filter_detections::name, either<add_filter_boxes<>, write_integer_filter_boxes<>>},
      {ops::fractional_pool::name, either<write_fractional_pool<>, write_integer_bins<>>},
      {each_of<ops::gather, ops::batch_gather>, write_gather},
      {ops::gather_detections::name, either<add_post_nms<>, write_integer_post_nms<>>},
      {ops::gather_elements::name, write_gather_elements},
      {ops::gather_nd::name, write_gather_nd},
      {ops::generate_proposals::name, either<write_generate_proposals<>, write_integer_generate_proposals<>>},
      {ops::get_valid_count::name, either<write_get_valid_count<>, write_integer_get_valid_count<>>},
      {each_of<ops::global_average_pool, ops::global_max_pool>, write_global_pooling},
      {ops::grid_sample::name, either<add_grid_sample<>, write_integer_grid_sample<>>},
      {ops::group_normalization::name, write_group_norm},
      {ops::hardmax::name, write_hardmax},
      {ops::heatmap_max_keypoint::name, either<add_heatmap<>, write_integer_heatmap<>>},
      {ops::histogram::name, write_count},
      {ops::hypot::name, write_hypot},
      {each_of<ops::is_inf, ops::is_nan>, write_finiteness_test},
      {ops::layer_normalization::name, write_layer_norm},
      {each_of<ops::leaky_relu, ops::relu>, write_relu},
      {ops::linear::name, write_fully_connected},
      {ops::log_softmax::name, either<add_log_softmax<>, write_integer_log_softmax<>>},
      {ops::loop::name, write_loop},
      {each_of<ops::lstm, ops::gru, ops::rnn>, write_recurrent},
      {ops::matmul::name, write_matmul},
      {ops::max_roi_pool::name, either<write_max_roi_pool<>, write_integer_max_roi_pool<>>},
      {ops::merge_detections::name, either<add_region_fuse<>, write_integer_region_fuse<>>},
      {ops::mod::name, either_or_whole<add_mod<>, write_integer_mod<>>},
      {ops::multibox_transform_loc::name, either<write_multibox<>, write_integer_multibox<>>},
      {ops::non_zero::name, write_non_zero},
      {ops::pad::name, write_pad},
      {ops::pow::name, either<write_pow<>, write_integer_pow<>>},
      {ops::prelu::name, write_prelu},
      {ops::pyramid_roi_align::name, either<add_pyramid<>, write_integer_pyramid<>>},
      {ops::quantize::name, write_quantize},
      {each_of<ops::reduce_l1, ops::reduce_l2, ops::reduce_max, ops::reduce_mean, ops::reduce_min, ops::reduce_prod,
               ops::reduce_sum, ops::reduce_sum_square>,
       write_reduce},
      {ops::repeat::name, write_repeat},
      {each_of<ops::reshape, ops::flatten, ops::unsqueeze, ops::squeeze>, write_reshape},
      {ops::resize::name, write_resize},
      {ops::reverse_sequence::name, write_reverse_sequence},
      {ops::rms_normalization::name, write_rms_norm},
      {ops::roi_align::name, either<write_roi_align<>, write_integer_roi_align<>>},
      {ops::sample_regions::name, write_roi_pooling},
      {each_of<ops::scatter_elements, ops::scatter_nd>, either<add_scatter<>, write_integer_scatter<>>},
      {ops::shape_of::name, write_shape},
      {ops::slice::name, write_slice},
      {ops::softmax::name, write_softmax},
      {ops::split::name, write_split},
      {ops::suppress_detections::name, either<add_nms<>, write_integer_nms<>>},
      {ops::table::name, write_table},
      {ops::tile::name, write_tile},
      {ops::top_k::name, write_top_k},
      {each_of<ops::transpose, ops::move_axis>, write_transpose},
      {ops::unique::name, write_unique},
      {ops::unpool::name, write_unpool},
      {each_of<ops::where, ops::non_zero_rows>, write_where},
      {ops::yolo_region::name, either<add_region<>, write_integer_region<>>},
  };
  if (const auto* found = find_rule<node_writer>({rules}, subject.op)) return found->action;
  if (function_row_of(subject) != nullptr) return write_function<>;
  return nullptr;
}

}  // namespace requant::detail::compass
