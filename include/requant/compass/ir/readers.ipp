// The table of the layers that can be read.
#pragma once

#include <requant/compass/ir/readers.hpp>
#include <requant/compass/ir/rules/attention.hpp>
#include <requant/compass/ir/rules/blocks.hpp>
#include <requant/compass/ir/rules/colour.hpp>
#include <requant/compass/ir/rules/control.hpp>
#include <requant/compass/ir/rules/conversion.hpp>
#include <requant/compass/ir/rules/decoders.hpp>
#include <requant/compass/ir/rules/detections.hpp>
#include <requant/compass/ir/rules/elementwise.hpp>
#include <requant/compass/ir/rules/formulas.hpp>
#include <requant/compass/ir/rules/functions.hpp>
#include <requant/compass/ir/rules/gathering.hpp>
#include <requant/compass/ir/rules/integer/attention.hpp>
#include <requant/compass/ir/rules/integer/decoders.hpp>
#include <requant/compass/ir/rules/integer/detections.hpp>
#include <requant/compass/ir/rules/integer/formulas.hpp>
#include <requant/compass/ir/rules/integer/keypoints.hpp>
#include <requant/compass/ir/rules/integer/patches.hpp>
#include <requant/compass/ir/rules/integer/recurrent.hpp>
#include <requant/compass/ir/rules/integer/regions.hpp>
#include <requant/compass/ir/rules/integer/sampling.hpp>
#include <requant/compass/ir/rules/integer/scatters.hpp>
#include <requant/compass/ir/rules/integer/statistics.hpp>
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

namespace requant::detail::compass {

REQUANT_API std::optional<reader_rule> reader_for(std::string_view type) {
  static constexpr reader_rule rules[] = {
      {"Abs", {import_sign_function, exact_sign_function, ops::abs::name}},
      {"AccidentalHits", {import_accidental_hits, import_accidental_hits, ops::accidental_hits::name}},
      {"Activation", {import_activation, exact_activation}},
      {"AdaptivePool", {import_adaptive_pool, exact_adaptive_pool, ops::adaptive_pool::name}},
      {"Add", {import_elementwise, exact_elementwise, ops::add::name}},
      {"AffineGrid", {import_affine_grid, exact_affine_grid}},
      {"ArgMinMax", {import_arg_min_max, import_arg_min_max, each_of<ops::arg_max, ops::arg_min>}},
      {"BasicLSTM", {import_lstm, exact_lstm, each_of<ops::lstm, ops::gru, ops::rnn>}},
      {"BatchNorm", {import_batch_norm, import_batch_norm}},
      {"BatchToDepth", {import_batch_to_depth, import_batch_to_depth}},
      {"BatchToSpace", {import_batch_to_space, import_batch_to_space}},
      {"BatchToSpaceND", {import_batch_to_space_nd, import_batch_to_space_nd}},
      {"BiasAdd", {import_bias_add, exact_bias_add}},
      {"BitShift", {import_bit_shift, import_bit_shift, ops::bit_shift::name}},
      {"Bitwise",
       {import_bitwise, import_bitwise,
        each_of<ops::bitwise_and, ops::bitwise_not, ops::bitwise_or, ops::bitwise_xor>}},
      {"BoundingBox", {import_bounding_box, exact_bounding_box, ops::decode_boxes::name}},
      {"CacheUpdate", {import_cache_update, import_cache_update}},
      {"Cast", {import_cast, exact_cast, each_of<ops::cast, ops::identity, ops::requantize>}},
      {"ChannelShuffle", {import_channel_shuffle, import_channel_shuffle}},
      {"Clip", {import_activation, exact_activation, ops::clip::name}},
      {"Col2Im", {import_col2im, exact_col2im, ops::col2im::name}},
      {"CollapseRepeated", {import_collapse_repeated, import_collapse_repeated, ops::collapse_repeated::name}},
      {"Compress", {import_compress, import_compress, ops::compress::name}},
      {"Concat", {import_concat, exact_concat, ops::concat::name}},
      {"Constant", {import_constant, import_constant}},
      {"ConstantOfShape", {import_constant_of_shape, import_constant_of_shape, ops::expand::name}},
      {"ConvInteger", {import_integer_convolution, import_integer_convolution, ops::conv_integer::name}},
      {"Convolution", {import_convolution, import_convolution, ops::conv::name}},
      {"Convolution3D", {import_convolution, import_convolution, ops::conv::name}},
      {"ConvTranspose", {import_transposed, import_transposed, ops::conv_transpose::name}},
      {"ConvTranspose3D", {import_transposed, import_transposed, ops::conv_transpose::name}},
      {"Count", {import_count, import_count, ops::histogram::name}},
      {"CRELU", {import_activation, exact_activation}},
      {"Crop", {import_crop, import_crop, ops::slice::name}},
      {"CropAndResize", {import_crop_and_resize, exact_crop_and_resize, ops::crop_and_resize::name}},
      {"CTCGreedyDecoder", {import_ctc_greedy_decoder, import_ctc_greedy_decoder, ops::ctc_greedy_decoder::name}},
      {"Cumulate", {import_cumulate, exact_cumulate, each_of<ops::cum_sum, ops::cum_prod>}},
      {"DataStride", {import_data_stride, import_data_stride}},
      {"DecodeBox", {import_decode_box, exact_decode_box, ops::decode_detections::name}},
      {"DepthToSpace", {import_depth_to_space, import_depth_to_space, ops::depth_to_space::name}},
      {"DepthwiseConv", {import_convolution, import_convolution, ops::conv::name}},
      {"DeQuantize", {import_dequantize, exact_dequantize, ops::dequantize::name}},
      {"DetectionOutput", {import_detection_output, exact_detection_output, ops::decode_detections::name}},
      {"Dilation", {import_morphology, exact_morphology, ops::dilation::name}},
      {"Div", {import_div, exact_div, ops::div::name}},
      {"DivMod", {import_div_mod, import_div_mod, ops::div_mod::name}},
      {"Dummy", {import_dummy, import_dummy}},
      {"Eltwise", {import_elementwise, exact_elementwise, each_of<ops::add, ops::max, ops::min, ops::mul, ops::sub>}},
      {"EmbeddingLookupSparse", {import_sparse_lookup, exact_sparse_lookup}},
      {"Erosion", {import_morphology, exact_morphology, ops::erosion::name}},
      {"FakeQuantWithMinMaxVars", {import_fake_quant, exact_fake_quant}},
      {"Filter", {import_filter, import_filter, ops::compact::name}},
      {"FilterBoxes", {import_filter_boxes, exact_filter_boxes, ops::filter_detections::name}},
      {"FractionalPool", {import_fractional_pool, exact_fractional_pool, ops::fractional_pool::name}},
      {"FullyConnected", {import_fully_connected, import_fully_connected, ops::linear::name}},
      {"Gather", {import_gather, import_gather, each_of<ops::gather, ops::batch_gather>}},
      {"GatherElements", {import_gather_elements, import_gather_elements, ops::gather_elements::name}},
      {"GatherND", {import_gather_nd, import_gather_nd, ops::gather_nd::name}},
      {"Gemm", {import_gemm, exact_gemm}},
      {"GenerateProposals", {import_generate_proposals, exact_generate_proposals, ops::generate_proposals::name}},
      {"GetValidCount", {import_get_valid_count, exact_get_valid_count, ops::get_valid_count::name}},
      {"GlobalPool", {import_pooling, exact_pooling, each_of<ops::global_average_pool, ops::global_max_pool>}},
      {"GridSample", {import_grid_sample, exact_grid_sample, ops::grid_sample::name}},
      {"GroupNorm", {import_group_norm, exact_group_norm, ops::group_normalization::name}},
      {"GRUv1", {import_gru, exact_gru}},
      {"GRUv3", {import_gru, exact_gru}},
      {"Hardmax", {import_hardmax, import_hardmax, ops::hardmax::name}},
      {"HeatmapMaxKeypoint", {import_heatmap, exact_heatmap, ops::heatmap_max_keypoint::name}},
      {"If", {import_if, import_if, ops::branch::name}},
      {"InstanceNorm", {import_group_norm, exact_group_norm}},
      {"Interp", {import_resize, exact_resize}},
      {"InTopK", {import_in_top_k, import_in_top_k}},
      {"IsInf", {import_finiteness_test, import_finiteness_test, ops::is_inf::name}},
      {"IsNaN", {import_finiteness_test, import_finiteness_test, ops::is_nan::name}},
      {"LayerNorm", {import_layer_norm, exact_layer_norm, ops::layer_normalization::name}},
      {"LeakyRELU", {import_activation, exact_activation, ops::leaky_relu::name}},
      {"Logical",
       {import_logical, import_logical,
        each_of<ops::equal, ops::greater, ops::greater_or_equal, ops::less, ops::less_or_equal>}},
      {"LogSoftmax", {import_log_softmax, exact_log_softmax, ops::log_softmax::name}},
      {"Loop", {import_loop, import_loop, ops::loop::name}},
      {"LRN", {import_lrn, exact_lrn}},
      {"MatMul", {import_matmul, exact_matmul, ops::matmul::name}},
      {"MatMulInteger", {import_integer_matmul, import_integer_matmul}},
      {"MaxPoolingWithArgMax", {import_max_pool_with_positions, import_max_pool_with_positions}},
      {"MaxRoiPool", {import_max_roi_pool, exact_max_roi_pool, ops::max_roi_pool::name}},
      {"MaxUnpool", {import_unpool, import_unpool}},
      {"Meshgrid", {import_meshgrid, import_meshgrid}},
      {"Mod", {import_mod, exact_mod, ops::mod::name}},
      {"Moments", {import_moments, exact_moments}},
      {"Mul", {import_elementwise, exact_elementwise, ops::mul::name}},
      {"MultiboxTransformLoc", {import_multibox, exact_multibox, ops::multibox_transform_loc::name}},
      {"MVN", {import_layer_norm, exact_mvn}},
      {"Negative", {import_sign_function, exact_sign_function, ops::neg::name}},
      {"NMS", {import_nms, exact_nms, ops::suppress_detections::name}},
      {"NonZero", {import_non_zero, import_non_zero, ops::non_zero::name}},
      {"NoOp", {import_dummy, import_dummy}},
      {"Normalization", {import_lp_normalization, exact_lp_normalization}},
      {"NormalizedMoments", {import_normalized_moments, exact_normalized_moments}},
      {"OneHot", {import_one_hot, import_one_hot}},
      {"OverlapAdd", {import_overlap_add, exact_overlap_add}},
      {"Pad", {import_pad, import_pad, ops::pad::name}},
      {"Permute", {import_transpose, import_transpose, ops::transpose::name}},
      {"Pooling", {import_pooling, exact_pooling, each_of<ops::average_pool, ops::max_pool>}},
      {"Pooling3D", {import_pooling, exact_pooling_3d, each_of<ops::average_pool, ops::max_pool>}},
      {"PostNMS1", {import_post_nms1, exact_post_nms1, ops::gather_detections::name}},
      {"PostNMS2", {import_post_nms2}},
      {"Pow", {import_pow, exact_pow, ops::pow::name}},
      {"PRELU", {import_activation, exact_activation, ops::prelu::name}},
      {"Proposal", {import_proposal, exact_proposal}},
      {"PyramidROIAlign", {import_pyramid, exact_pyramid, ops::pyramid_roi_align::name}},
      {"Quantize", {import_quantize, import_quantize, ops::quantize::name}},
      {"QueryRebatch", {import_query_rebatch, import_query_rebatch}},
      {"Reduce",
       {import_reduce, exact_reduce,
        each_of<ops::reduce_l1, ops::reduce_l2, ops::reduce_max, ops::reduce_mean, ops::reduce_min, ops::reduce_prod,
                ops::reduce_sum, ops::reduce_sum_square>}},
      {"Region", {import_region, exact_region, ops::yolo_region::name}},
      {"RegionFuse", {import_region_fuse, exact_region_fuse, ops::merge_detections::name}},
      {"RELU", {import_activation, exact_activation, ops::relu::name}},
      {"RELU6", {import_activation, exact_activation}},
      {"Repeat", {import_repeat, import_repeat, ops::repeat::name}},
      {"Reshape", {import_reshape, import_reshape, each_of<ops::reshape, ops::flatten, ops::unsqueeze>}},
      {"Resize", {import_resize, exact_resize, ops::resize::name}},
      {"ReverseSequence", {import_reverse_sequence, import_reverse_sequence, ops::reverse_sequence::name}},
      {"RgbToYuv", {import_rgb_to_yuv}},
      {"RMSNorm", {import_rms_norm, exact_rms_norm, ops::rms_normalization::name}},
      {"RNN", {import_rnn}},
      {"RoiAlign", {import_roi_align, exact_roi_align, ops::roi_align::name}},
      {"ROIPooling", {import_roi_pooling, nullptr, ops::sample_regions::name}},
      {"RotaryEmbedding", {import_rotary_embedding, exact_rotary_embedding}},
      {"ScatterElements", {import_scatter, exact_scatter_elements, ops::scatter_elements::name}},
      {"ScatterND", {import_scatter, exact_scatter_nd, ops::scatter_nd::name}},
      {"SDPAttention", {import_attention, exact_attention}},
      {"SegmentReduce", {import_segment_reduce, exact_segment_reduce}},
      {"Select", {import_select, import_select}},
      {"Shape", {import_shape, import_shape, ops::shape_of::name}},
      {"Sign", {import_sign_function, exact_sign_function, ops::sign::name}},
      {"Slice", {import_slice, import_slice, ops::slice::name}},
      {"SlotUpdate", {import_slot_update, exact_slot_update}},
      {"Softmax", {import_softmax, exact_softmax, ops::softmax::name}},
      {"Sort", {import_sort, import_sort}},
      {"SpaceToBatch", {import_space_to_batch, import_space_to_batch}},
      {"SpaceToDepth", {import_space_to_depth, import_space_to_depth, ops::space_to_depth::name}},
      {"Split", {import_split, import_split, ops::split::name}},
      {"SquaredDifference", {import_squared_difference, exact_squared_difference}},
      {"Squeeze", {import_squeeze, import_squeeze, ops::squeeze::name}},
      {"StridedSlice", {import_slice, import_slice, ops::slice::name}},
      {"Sub", {import_elementwise, exact_elementwise, ops::sub::name}},
      {"SufficientStatistics", {import_sufficient_statistics, exact_sufficient_statistics}},
      {"Switch", {import_switch, import_switch}},
      {"Tile", {import_tile, import_tile, ops::tile::name}},
      {"TopK", {import_top_k, import_top_k, ops::top_k::name}},
      {"Transpose", {import_transpose, import_transpose, each_of<ops::transpose, ops::move_axis>}},
      {"Unique", {import_unique, import_unique, ops::unique::name}},
      {"UpsampleByIndex", {import_unpool, import_unpool, ops::unpool::name}},
      {"Where", {import_where, import_where, each_of<ops::where, ops::non_zero_rows>}},
      {"YuvToRgb", {import_yuv_to_rgb}},
      {"ZeroFraction", {import_zero_fraction, exact_zero_fraction}},
  };
  const auto fits = [type](std::string_view name) { return name.size() == type.size() && spelling::same(name, type); };
  if (const reader_rule* found = find_rule_if<layer_reader>({rules}, fits)) return *found;
  for (const function_row& row : function_rows()) {
    if (fits(row.type)) return reader_rule{row.type, {import_function, exact_function, row.op}};
  }
  return std::nullopt;
}

}  // namespace requant::detail::compass
