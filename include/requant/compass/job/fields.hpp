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
  std::string_view note;    ///< its meaning; or what happens and what to use instead
  std::string_view also{};  ///< another value that describes what the library does, and so draws no complaint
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
inline constexpr std::string_view shapes_are_static =
    "the IR is written with fixed shapes; for symbolic axes, use 'requant quantize' and a .rq or .onnx file";
inline constexpr std::string_view debug_in_float = "nothing is simulated; keep layers in float with trigger_float_op";
inline constexpr std::string_view one_scale = "an activation has one scale, as in Compass 1.3";
inline constexpr std::string_view wide_biases = "biases keep 32 bits, and up to 48 behind wide operands";
inline constexpr std::string_view concat_is_unified = "the inputs of a Concat always get its scale";
inline constexpr std::string_view pass_is_absent = "there is no such pass, and the layers stay as they are";

inline constexpr auto all = std::to_array<field>({
    {"graph", "", "text", model, followed, "the float model: Compass IR, or an .onnx or .rq file"},
    {"bin", "", "text", model, followed, "the constants of the IR; by default the .bin file beside it"},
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
     "per_tensor_ or per_channel_, then symmetric_restricted_range, symmetric_full_range or asymmetric"},
    {"quantize_method_for_activation", "per_tensor_symmetric_full_range", "", layers, followed,
     "the same, per tensor; above 8 bits, asymmetric means symmetric_restricted_range"},
    {"force_dtype_int", "false", truth, layers, followed, "gives signed codes even to outputs that are never negative"},
    {"lut_items_in_bits", "8", "8..16", layers, followed, "log2 of the size of a table"},
    {"trigger_float_op", "disable", "", layers, followed,
     "float32_preferred keeps a layer in float32, as do float16_preferred and bfloat16_preferred, with a warning"},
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
    {"enable_pass_detect_inf_mask_nodes", "false", truth, model, same_result, "attention masks are always found"},
    {"without_batch_dim", "false", truth, model, same_result,
     "the shapes tell whether a sample lacks the batch's axis"},

    {"bias_bits", "32", "16..48", layers, warned, wide_biases, "48"},
    {"bias_effective_bits", "", "16..48", layers, warned, wide_biases, "32"},
    {"bias_effective_bits_auto_adaption", "false", truth, layers, warned, wide_biases},
    {"multiplier_bits", "", "2..16", layers, warned, "multipliers have 8 bits, and 15 behind wide operands"},
    {"unify_shifts_for_aiff", "true", truth, layers, warned, "the channels of a layer always share one shift"},
    {"remain_shift", "", "0..63", layers, warned, "wide sums are shifted once, at the end"},
    {"force_shift_positive", "false", truth, layers, warned, "a shift may be negative"},
    {"quant_type", "disable", "", layers, warned,
     "presets are not applied; set weight_bits and activation_bits, or try fp8 with 'requant quantize --scheme fp8'"},
    {"weight_block_size", "256", positive, layers, warned,
     "weights in blocks cannot be written as Compass IR; use 'requant quantize --scheme w4b32a8' and a .rq file"},
    {"activation_block_size", "256", positive, layers, warned, one_scale},
    {"activation_perchannel_min_elements", "1", natural, model, warned, one_scale},
    {"regularize_activation_perchannel_scales", "disable", "", layers, warned, one_scale},
    {"fake_quant_scopes_for_debug", "", "", model, warned, debug_in_float},
    {"fake_quant_operators_for_debug", "", "", model, warned, debug_in_float},
    {"unify_scales_for_kvc_concat", "false", truth, layers, warned,
     "a cache and the input that joins it get a scale that covers both"},
    {"with_winograd", "false", truth, layers, warned, "convolutions are written in their direct form"},
    {"enable_pass_tune_op_softmax", "[0][0]", "", layers, warned, "softmax has one form, with a table of exp"},
    {"enable_pass_tune_op_complicated_activations", "[0][0]", "", layers, warned,
     "an activation is a table in integers, and exact in float"},
    {"enable_pass_deeply_set_unquantifiable", "false", truth, layers, warned,
     "only the layers that trigger_float_op picks stay in float"},
    {"min_compatible_zhouyi_target", "x2", "z1|z2|z3|x1|x2|x3|x3p|x3s", model, warned, "the IR is written as for X2"},
    {"cast_dtypes_for_lib", "false", truth, layers, warned, pass_is_absent},
    {"resize_degrade_to_nearest", "false", truth, layers, warned, pass_is_absent},
    {"optimize_wdc_for_x2", "false", truth, layers, warned, pass_is_absent},
    {"enable_pass_scaled_dot_product_attention", "false", truth, model, warned, pass_is_absent},

    {"qconfig", "", "text", model, refused, "a Python class cannot run; give the same settings in opt_config"},
    {"set_qinvariant_for_start_nodes", "", "", model, refused,
     "give those layers an integer layer_top_type in the float model, and they keep a scale of 1"},
    {"enable_ds", "false", truth, layers, refused, shapes_are_static},
    {"ds_output_shape_constant", "disable", "", layers, refused, shapes_are_static},
    {"ds_parameter_constant", "disable", "", layers, refused, shapes_are_static},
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
