// The passes of Ethos-U: LiteRT's, the rewrites of what Vela lacks, and at last those to the NPU's own operators.
#pragma once

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tflite/export/exporter.hpp>
#include <requant/targets/common/unroll.hpp>
#include <requant/targets/ethos_u/layers.hpp>
#include <requant/targets/ethos_u/limits.hpp>
#include <requant/targets/ethos_u/normalisations.hpp>
#include <requant/targets/ethos_u/passes.hpp>
#include <requant/targets/ethos_u/picks.hpp>
#include <requant/targets/ethos_u/target.hpp>
#include <requant/targets/litert/target.hpp>

namespace requant {
namespace detail::ethos_u {

REQUANT_LAZY node_objection objection_for(ethos_u_npu npu) {
  return [npu](const node& subject, const graph& model) {
    return complaint_of([&] {
      const file_graph part = tflite::writing::builtins_for(subject, model);
      for (const file_operator& written : part.operators) {
        placed_operator<>(part, written, npu).check();
      }
    });
  };
}

/// The graph as the writer has it, without the transposes that a file's inputs and outputs take up.
REQUANT_LAZY void fit_ends(graph& model) {
  rewriter edit(model);
  tflite::writing::fit_ends(edit);
}

/// These make nodes of mixed widths, so they come before the pass that matches those.
REQUANT_LAZY std::vector<pass> early_passes() {
  return {inexact({"function-to-identity", 0, functions_to_identities<>}),
          inexact(pattern_pass("spell-out-normalisation", 0, spell_out_normalisation<>)),
          inexact(pattern_pass("spell-out-log-softmax", 0, spell_out_log_softmax<>))};
}

REQUANT_LAZY std::vector<pass> late_passes(const node_objection& objects) {
  return {inexact(pattern_pass("table-to-ramps", 0, table_to_ramps<>)),
          inexact(pass_for_refused<ops::matmul>("product-to-sums", objects, product_to_sums<>)),
          pass_for_refused<ops::average_pool, ops::conv, ops::max_pool>("pad-before-long-strides", objects,
                                                                        pad_before_long_strides<>),
          pass_for_refused<ops::conv>("long-strides-to-slice", objects, long_strides_to_slice<>),
          pass_for_refused<ops::conv_transpose>("spread-transposed-input", objects, spread_transposed_input<>),
          inexact(pass_for_refused<ops::average_pool, ops::max_pool>("split-large-pool", objects, split_large_pool<>)),
          inexact(pass_for_refused<ops::global_average_pool>("split-long-mean", objects, split_long_mean<>)),
          pass_for_refused<ops::gather, ops::resize, ops::slice>("picks-to-slices", objects, picks_to_slices<>)};
}

REQUANT_LAZY std::vector<pass> passes_to_own_operators() {
  return {pattern_pass("linear-to-conv", 0, linear_to_conv<>),
          pattern_pass("table-to-identity", 0, table_to_identity<>),
          pattern_pass("requantize-to-identity", 0, requantize_to_identity<>),
          pattern_pass("idle-resize-to-identity", 0, idle_resize_to_identity<>),
          pattern_pass("nearest-resize-to-pool", 0, nearest_resize_to_pool<>),
          inexact(pattern_pass("bilinear-resize-to-pool", 0, bilinear_resize_to_pool<>)),
          pattern_pass("add-identity-after-move", 0, add_identity_after_move<>)};
}

}  // namespace detail::ethos_u

REQUANT_API lowering_target ethos_u_target(ethos_u_npu npu) {
  using namespace detail;
  using namespace detail::ethos_u;
  const node_objection objects = objection_for(npu);
  std::vector<pass> passes = builtin_passes(objects, early_passes());
  std::ranges::move(late_passes(objects), std::back_inserter(passes));
  const std::vector<pass> last = passes_to_own_operators();
  passes.insert(passes.end(), last.begin(), last.end());
  return {.name = text("ethos-u", static_cast<int>(npu)),
          .arithmetic = arithmetic_kind::ethos_u,
          .passes = std::move(passes),
          .types = {dtype::int8, dtype::uint8, dtype::int16},
          .operators = {{{}, objects}},
          .weight_bits = 8,
          .needs_fixed_shapes = true,
          .last_passes = last.size(),
          .fit_ends = ethos_u::fit_ends<>,
          // The NPU takes two cycles for a product with 16 bits, and moves twice the bytes.
          .price_of_16x8 = 2,
          .float_rewrites = {unrolling()}};
}

REQUANT_API lowering_target ethos_u_target() {
  lowering_target target = ethos_u_target(ethos_u_npu::u55);
  target.name = "ethos-u";
  return target;
}

}  // namespace requant
