// Every field of a Compass configuration. This table drives the reader, `requant --field` and docs/compass-fields.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <requant/core/error.hpp>

namespace requant::detail::cfg {

/// What becomes of a value other than the default.
enum class handling : std::uint8_t { followed, same_result, warned, refused };

/// Whether a field can have other values for some layers.
enum class reach : std::uint8_t { model, layers };

struct field {
  std::string_view name;
  std::string_view fallback;

  /// "text", which is taken as typed; "LOW..HIGH"; "one|other"; or empty, if the code that uses the value checks it.
  std::string_view syntax;

  reach applies_to;
  handling treatment;
  std::string_view note;  ///< its meaning; or what happens and what to use instead
};

namespace field_table {

using enum handling;
using enum reach;

inline constexpr std::string_view truth = "true|false";
inline constexpr std::string_view positive = "1..1000000000";
inline constexpr std::string_view natural = "0..1000000000";

inline constexpr std::string_view needs_closed_library =
    "converting an already quantized model needs Arm China's closed library; quantize the float model";
inline constexpr std::string_view needs_pytorch =
    "training needs PyTorch; export the trained model to ONNX and name it as the graph";
inline constexpr std::string_view one_scale = "an activation has one scale, as in Compass 1.3";
inline constexpr std::string_view concat_is_unified = "the inputs of a Concat always get its scale";

inline constexpr auto all = std::to_array<field>({
    {"graph", "", "text", model, followed, "the float model: Compass IR, or an .onnx or .rq file"},
    {"bin", "", "text", model, followed, "the constants of the IR; by default the .bin file beside it"},
    {"parser_input", "", "text", model, followed,
     "the inputs at which an .onnx file is cut; in a build.cfg, input under [Parser]"},
    {"parser_input_shape", "", "", model, followed, "likewise their shapes, as [1,3,224,224],[1,10]"},
    {"parser_output", "", "text", model, followed, "and the outputs"},
    {"model_name", "unknown", "text", model, followed, "starts the names of the files that are written"},
    {"output_dir", "./opt_log", "text", model, followed, "where they are written"},
    {"out_ir_name", "", "text", model, followed, "the name of the quantized IR; by default MODEL_NAME_o"},
    {"quant_ir_name", "", "text", model, followed, "an older name of out_ir_name, which wins"},
    {"opt_config", "", "text", model, followed, "a JSON file of settings by layer, which override these"},
    {"dataset", "", "text", model, followed, "the plug-in that reads the samples; by default NumpyDataset"},
    {"calibration_data", "", "text", model, followed, "the samples to calibrate on; without them, zeros"},
    {"calibration_batch_size", "1", positive, model, followed, "how many samples make a step of the strategy 'mean'"},
    {"calibration_shuffe", "false", truth, model, followed, "shuffles those samples, the same way each time"},
    {"metric", "", "text", model, followed, "the plug-ins that score, such as TopKMetric(5),CosDistanceMetric"},
    {"data", "", "text", model, followed, "the samples to score"},
    {"label", "", "text", model, followed, "their labels"},
    {"data_batch_dim", "0", "0..15", model, followed, "the axis that counts samples"},
    {"label_batch_dim", "0", "0..15", model, followed, "the axis that counts labels"},
    {"eval_original_model", "true", truth, model, followed, "scores the float model"},
    {"eval_optimized_model", "true", truth, model, followed, "scores the quantized model"},
    {"skip_optimization", "false", truth, model, followed, "only scores the graph, which may be a quantized one"},
    {"weight_bits", "8", "4..16", layers, followed, "the width of weights"},
    {"activation_bits", "8", "8..16", layers, followed, "the width of a layer's outputs"},
    {"quantize_method_for_weight", "per_tensor_symmetric_restricted_range", "", layers, followed,
     "per_tensor_, per_channel_ or per_block_, then symmetric_restricted_range, symmetric_full_range or asymmetric"},
    {"weight_block_size", "256", positive, layers, followed,
     "how many weights of a weight-only layer share a scale under per_block_"},
    {"quantize_method_for_activation", "per_tensor_symmetric_full_range", "", layers, followed,
     "the same, per tensor; above 8 bits, asymmetric means symmetric_restricted_range"},
    {"force_dtype_int", "false", truth, layers, followed, "gives signed codes even to outputs that are never negative"},
    {"lut_items_in_bits", "8", "8..16", layers, followed, "log2 of the size of a table"},
    {"trigger_float_op", "disable", "", layers, followed,
     "T_preferred keeps a layer in T, which is float32, float16 or bfloat16; T_act_int_wht, T_act_fp8e4m3fn_wht and "
     "T_act_fp4e2m1fn_wht also quantize the weights of a FullyConnected"},
    {"enable_pass_deeply_set_unquantifiable", "false", truth, layers, followed,
     "the layers that only rearrange a float layer's output stay in float too"},
    {"quant_type", "disable", "", layers, followed,
     "sets the widths and the float mode: w8a8, w16a16, fp16, bf16, or weight-only w4, w8 or wfp4 with perhaps afp16 "
     "or abfp16 after it"},
    {"set_qinvariant_for_start_nodes", "", "", model, followed,
     "the ids of Input and Constant layers that hold whole numbers, and keep a scale of 1"},
    {"cast_dtypes_for_lib", "false", truth, layers, followed,
     "casts a layer's inputs to a float type or a width of codes that the NPU's library has for it"},
    {"bias_bits", "32", "16..48", layers, followed,
     "the width of the biases of a convolution or FullyConnected; 32 becomes 48 where it would clip"},
    {"bias_effective_bits", "", "16..48", layers, followed,
     "how many of their high bits count, the others being cleared; by default 32"},
    {"bias_effective_bits_auto_adaption", "false", truth, layers, followed,
     "clips the largest biases where that loses less than clearing would"},
    {"min_compatible_zhouyi_target", "x2", "z1|z2|z3|x1|x2|x3|x3p|x3s", model, followed,
     "before X2, all bits of a bias count by default; for X3 the IR is as for X2"},
    {"multiplier_bits", "", "2..16", layers, followed,
     "the width, at most 15, of the multipliers of a convolution, FullyConnected, MatMul or Eltwise; by default 8, or "
     "15 "
     "with wide operands"},
    {"unify_shifts_for_aiff", "true", truth, layers, followed, "the channels of a layer share one shift"},
    {"force_shift_positive", "false", truth, layers, followed, "moves a negative shift into its multiplier"},
    {"remain_shift", "", "0..63", layers, followed,
     "sums of wide operands take all but this much of their shift before the multiplier"},
    {"optimize_wdc_for_x2", "false", truth, layers, followed,
     "doubles the range of each group of weights, up to four times, until they compress by a tenth"},
    {"calibration_strategy_for_weight", "extrema", "", layers, followed,
     "extrema, mean, in_ir, Nstd, [R]percentile, [N]kld, [R]aciq_laplace, [R]aciq_gauss, "
     "weighted_scale_param[a,b,c,d], or mse"},
    {"calibration_strategy_for_activation", "mean", "", layers, followed, "the same, for a layer's outputs"},
    {"running_statistic_momentum", "0.9", "0.0..1.0", layers, followed, "the weight of the past under 'mean'"},
    {"histc_bins", "2048", "16..16384", layers, followed, "the size of the histogram under 'kld'"},
    {"trim_infinity_before_statistic", "clip(-inf,inf)", "", layers, followed,
     "clip(a,b) keeps the range of a layer's outputs within a and b, as does second(a,b), with a warning"},
    {"global_calibration", "none", "", model, followed,
     "steps with & between, each NAME, NAME[numbers] or NAME[numbers]SCOPE"},
    {"save_statistic_info", "false", truth, model, followed, "writes MODEL_NAME_statistic_info.stats"},
    {"statistic_file", "", "text", model, followed, "such a file, in place of a pass over the samples"},
    {"mixed_precision_auto_search", "0,0.,l", "", model, followed,
     "BATCHES,DROP,L widens the most harmful layers until the first metric falls by at most DROP; with G, until float "
     "less quantized is at least DROP"},
    {"modify_batch_dim", "false", "", model, followed, "a number: the batch of the IR that is written"},
    {"export_parallel_batch", "false", "", model, followed,
     "a number: how many copies of the graph share a larger batch"},
    {"enable_pass_merge_matmul_mul", "true", truth, model, followed,
     "folds a uniform factor into the MatMul beside it"},
    {"enable_pass_split_qkv_fc_in_transformer", "false", truth, model, followed,
     "makes a FullyConnected whose output is split into one for each part"},
    {"enable_pass_decompose_nonmonotonic_activations", "false", truth, layers, followed,
     "makes GELU, SILU and the like into x * table(x), from 2^21 elements up"},
    {"enable_pass_convert_resize_to_convolution", "false", truth, layers, followed,
     "makes a bilinear Resize into a convolution"},
    {"resize_degrade_to_nearest", "false", truth, layers, followed, "an integer Resize takes the nearest element"},
    {"enable_pass_scaled_dot_product_attention", "false", truth, model, followed,
     "makes a MatMul, a Softmax and a MatMul into one SDPAttention; in integers, only those with no mask and a "
     "symmetric output"},
    {"enable_pass_tune_op_softmax", "[0][0]", "", layers, followed,
     "[1,ADJUST_Q] makes an integer softmax work in powers of two, and [2,BITS] sets the width of its table, which is "
     "otherwise 16"},
    {"unify_scales_for_multi_inputs_operators", "", "", layers, followed,
     "[(TYPE,DEPTH,THRESHOLD,max|min|avg|out|skip),...] gives the inputs of such layers one scale"},
    {"featuremap_tiling_param", "", "", model, followed, "[(FIRST,LAST,ROWS,COLUMNS),...] tiles those layers, by id"},
    {"featuremap_splits_sram_size", "0", natural, model, followed, "or else: tiles layers until they fit so many KiB"},
    {"featuremap_splits_item_x", "1", "1..1024", model, followed,
     "or else: the columns of tiles, wherever layers allow"},
    {"featuremap_splits_item_y", "1", "1..1024", model, followed, "and the rows"},
    {"featuremap_splits_overlap_rate", "50", "0..100", model, followed, "by how many percent tiles may overlap"},
    {"featuremap_splits_concat_blk", "3", "2..1024", model, followed, "the most inputs of a Concat that joins tiles"},
    {"perf_mode_for_lib", "true", truth, layers, followed, "is written as each layer's is_perf_mode"},
    {"enable_ds", "false", truth, layers, followed,
     "requires that the float IR's dynamic shapes are kept, and gives an open batch the symbol 'batch'"},
    {"ds_output_shape_constant", "disable", "", layers, followed,
     "all, or a list such as [1,0]: the outputs whose ds_output_shape is their fixed shape"},
    {"ds_parameter_constant", "disable", "disable|default", layers, followed,
     "default does the same for a layer's other ds_ attributes"},
    {"fake_quant_scopes_for_debug", "", "", model, followed,
     "[(FIRST,LAST),...]: layers that are compared and scored in float, though written in integers"},
    {"fake_quant_operators_for_debug", "", "", model, followed, "the same, for a list of types"},
    {"similarity_data_num", "1", natural, model, followed, "on how many samples each layer is compared with float"},
    {"write_similarity_to_ir", "false", truth, model, followed, "writes the results as D_cos and D_mse"},
    {"dump", "false", truth, model, followed, "saves each layer's output for one sample, in float and as codes"},
    {"dump_dir", "./opt_dump", "text", model, followed, "where, under float32/ and quant/"},
    {"record_debug_acc_info", "false", truth, model, followed, "appends the scores to MODEL_NAME_record_model_acc.txt"},

    {"metric_batch_size", "1", positive, model, same_result, "samples are scored one at a time"},
    {"dataloader_workers", "0", natural, model, same_result, "samples are read as they are needed"},
    {"ignore_missing_statistic", "false", truth, model, same_result, "a statistics file covers its whole model"},
    {"unify_scales_for_concat", "false", truth, model, same_result, concat_is_unified},
    {"unify_scales_for_concat_threshold", "1.05", "0.0..1e9", model, same_result, concat_is_unified},
    {"unify_scales_for_concat_max_depth", "20", natural, model, same_result, concat_is_unified},
    {"unify_scales_for_kvc_concat", "false", truth, layers, same_result, concat_is_unified},
    {"activation_block_size", "256", positive, layers, same_result, one_scale},
    {"activation_perchannel_min_elements", "1", natural, model, same_result, one_scale},
    {"regularize_activation_perchannel_scales", "disable", "", layers, same_result, one_scale},
    {"enable_pass_detect_inf_mask_nodes", "false", truth, model, same_result, "attention masks are always found"},
    {"without_batch_dim", "false", truth, model, same_result,
     "the shapes tell whether a sample lacks the batch's axis"},

    {"with_winograd", "false", truth, layers, warned,
     "convolutions keep their direct form, which is the more exact and runs on every target"},
    {"enable_pass_tune_op_complicated_activations", "[0][0]", "", layers, warned,
     "it picks the X3's approximations of float activations, and these stay exact"},

    {"qconfig", "", "text", model, refused, "a Python class cannot run; give the same settings in opt_config"},
    {"compat_quantized_model", "false", truth, model, refused, needs_closed_library},
    {"compat_quantized_model_strategy", "8bsymweightunchange", "", model, refused, needs_closed_library},
    {"compat_quantized_model_eliminate_cast", "true", truth, model, refused, needs_closed_library},
    {"compat_quantized_model_int8_to_uint8", "false", truth, model, refused, needs_closed_library},
    {"compat_quantized_model_ops", "", "", model, refused, needs_closed_library},
    {"compat_quantized_model_unify_shifts_mode", "auto", "", model, refused, needs_closed_library},
    {"compat_quantized_model_left_shift_bits", "8", natural, model, refused, needs_closed_library},
    {"compat_quantized_model_simplify_dequantize_quantize", "true", truth, model, refused, needs_closed_library},
    {"compat_quantized_model_force_weight_asym", "false", truth, model, refused, needs_closed_library},
    {"input_model", "", "text", model, refused, needs_pytorch},
    {"input_shape", "", "", model, refused, needs_pytorch},
    {"input_dtype", "", "", model, refused, needs_pytorch},
    {"train", "", "text", model, refused, needs_pytorch},
    {"train_data", "", "text", model, refused, needs_pytorch},
    {"train_label", "", "text", model, refused, needs_pytorch},
    {"train_batch_size", "1", positive, model, refused, needs_pytorch},
    {"train_shuffle", "false", truth, model, refused, needs_pytorch},
    {"validate_data", "", "text", model, refused, needs_pytorch},
    {"validate_label", "", "text", model, refused, needs_pytorch},
    {"parallel", "false", truth, model, refused, needs_pytorch},
    {"set_input_name", "", "text", model, refused, needs_pytorch},
    {"set_output_name", "", "text", model, refused, needs_pytorch},
    {"export_format", "compass", "", model, refused, needs_pytorch},
});

}  // namespace field_table

/// "`name = default` (values) *"
REQUANT_LAZY std::string describe(const field& subject) {
  const bool has_values = !subject.syntax.empty() && subject.syntax != "text" && subject.syntax != field_table::truth &&
                          subject.syntax != field_table::positive && subject.syntax != field_table::natural;
  return text("`", subject.name, subject.fallback.empty() ? "" : " = ", subject.fallback, "`",
              has_values ? text(" (", subject.syntax, ")") : "", subject.applies_to == reach::layers ? " *" : "");
}

/// All fields, as Markdown that also reads well in a terminal. Neighbours with the same note share it.
REQUANT_LAZY std::string field_list() {
  constexpr std::array headings{"Followed", "Accepted, with no effect on the result",
                                "Not followed: another value draws a warning",
                                "Not supported: another value is an error"};
  std::string list =
      "# Fields of a Compass configuration\n\nEach is shown with its default. A * marks one that can be "
      "set by layer.\n";
  const field* last = nullptr;
  for (const field& next : field_table::all) {
    const bool shares_note = last != nullptr && last->note == next.note;
    if (last != nullptr) list += shares_note ? ",\n  " : text(": ", last->note, "\n");
    if (last == nullptr || last->treatment != next.treatment) {
      list += text("\n## ", headings.at(static_cast<std::size_t>(next.treatment)), "\n\n");
    }
    list += text(shares_note ? "" : "- ", describe(next));
    last = &next;
  }
  return text(list, ": ", field_table::all.back().note, "\n");
}

}  // namespace requant::detail::cfg
