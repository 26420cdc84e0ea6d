// The passes of LiteRT. Its limits are those of the writer.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/exporter.hpp>
#include <requant/targets/common/host.hpp>
#include <requant/targets/common/views.hpp>
#include <requant/targets/common/windows.hpp>
#include <requant/targets/litert/functions.hpp>
#include <requant/targets/litert/layout.hpp>
#include <requant/targets/litert/masks.hpp>
#include <requant/targets/litert/pools.hpp>
#include <requant/targets/litert/roundings.hpp>
#include <requant/targets/litert/scales.hpp>
#include <requant/targets/litert/target.hpp>
#include <requant/targets/litert/words.hpp>

namespace requant {
namespace detail {

REQUANT_LAZY pass batch_fixing_pass() {
  return {"fix-batch", 0, [](graph& model, const registry&) { return tflite::writing::fix_batch(model); }};
}

REQUANT_API std::vector<pass> channel_last_passes() {
  using namespace litert;
  return {batch_fixing_pass(),
          pattern_pass("raise-transpose", 1, raise_transpose<>),
          pattern_pass("fold-transpose-into-linear", 1, fold_transpose_into_linear<>),
          pattern_pass("shuffle-to-transpose", 1, shuffle_to_transpose<>),
          pattern_pass("squeeze-to-view", 1, squeeze_to_view),
          pattern_pass("sink-dequantize", 1, sink_dequantize<>),
          pattern_pass("merge-views", 1, merge_views),
          pattern_pass("merge-transposes-across-view", 1, merge_transposes_across_view<>)};
}

REQUANT_API std::vector<pass> builtin_passes(const node_objection& objects, const std::vector<pass>& early) {
  using namespace litert;
  std::vector<pass> passes{optimizing_pass(), batch_fixing_pass()};
  const auto append = [&](const std::vector<pass>& more) { passes.insert(passes.end(), more.begin(), more.end()); };
  append(early);
  append({inexact(pattern_pass("mask-to-minimum", 0, mask_to_minimum<>)),
          pattern_pass("count-integers-as-codes", 0, count_integers_as_codes<>),
          inexact(pattern_pass("share-input-codes", 0, share_input_codes<>)),
          signing_pass(),
          recoding_pass("match-widths", builtin_codes<>),
          inexact(pattern_pass("line-to-arithmetic", 0, line_to_arithmetic<>)),
          inexact(pattern_pass("split-swish", 0, split_swish<>)),
          inexact(pattern_pass("split-gate", 0, split_gate<>)),
          inexact(pattern_pass("table-to-builtin", 0, table_to_builtin<>)),
          pattern_pass("inline-float-table", 0, inline_float_table<>),
          pattern_pass("spell-out-table", 0, spell_out_table<>),
          inexact(pattern_pass("split-prelu", 0, split_prelu<>)),
          inexact(pattern_pass("fix-softmax-scale", 0, fix_softmax_scale<>)),
          inexact(pattern_pass("align-operands", 0, align_operands<>)),
          inexact(pattern_pass("reduction-to-mean", 0, reduction_to_mean<>)),
          inexact(pattern_pass("split-product-factor", 0, split_product_factor<>)),
          pattern_pass("pool-to-mean", 0, pool_to_mean),
          inexact(pattern_pass("split-rescaling-mean", 0, split_rescaling_mean)),
          inexact(pass_for_refused<ops::average_pool>("pad-average", objects, pad_average<>)),
          pass_for_refused<ops::arg_max, ops::arg_min>("position-to-arg-max", objects, position_to_arg_max<>),
          inexact(pattern_pass("skip-requantize", 1, skip_requantize<>)),
          inexact(pattern_pass("saturate-once", 1, saturate_once<>)),
          pattern_pass("remove-idle-node", 1, remove_idle_node)});
  append(channel_last_passes());
  append({inexact(pattern_pass("state-roundings", 0, state_roundings<>))});
  return passes;
}

}  // namespace detail

REQUANT_API lowering_target litert_target() {
  using namespace detail;
  const auto objection = [](const node& subject, const graph& model) {
    return complaint_of([&] { tflite::writing::builtins_for(subject, model); });
  };
  return {.name = "litert",
          .arithmetic = arithmetic_kind::tflite,
          .passes = builtin_passes(objection, {}),
          .types = {dtype::float32, dtype::int8, dtype::uint8, dtype::int16},
          .operators = {{{}, objection}},
          .weight_bits = 8,
          .needs_fixed_shapes = true,
          .float_operators =
              operator_names<ops::div, ops::equal, ops::greater, ops::greater_or_equal, ops::group_normalization,
                             ops::gru, ops::hypot, ops::layer_normalization, ops::less, ops::less_or_equal,
                             ops::log_softmax, ops::lstm, ops::pow, ops::reduce_l2, ops::reduce_prod,
                             ops::reduce_sum_square, ops::rms_normalization, ops::rnn>(),
          // XNNPACK has no int16, so LiteRT takes over ten times as long for such a layer.
          .price_of_16x8 = 10};
}

}  // namespace requant
