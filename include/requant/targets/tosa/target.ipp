// The passes of TOSA. Its limits are those of the writer.
#pragma once

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include <requant/formats/tosa/exporter.hpp>
#include <requant/targets/common/host.hpp>
#include <requant/targets/common/share_transpose.hpp>
#include <requant/targets/common/unroll.hpp>
#include <requant/targets/common/views.hpp>
#include <requant/targets/common/windows.hpp>
#include <requant/targets/litert/target.hpp>
#include <requant/targets/tosa/codes.hpp>
#include <requant/targets/tosa/functions.hpp>
#include <requant/targets/tosa/normalisation.hpp>
#include <requant/targets/tosa/target.hpp>

namespace requant {

REQUANT_API lowering_target tosa_target() {
  using namespace detail;
  std::vector<pass> passes{optimizing_pass(), inexact(pattern_pass("share-input-codes", 0, share_input_codes<>)),
                           signing_pass(), recoding_pass("match-widths", tosa::operand_codes<>)};
  std::ranges::move(channel_last_passes(), std::back_inserter(passes));
  passes.insert(passes.end(), {pattern_pass("share-transpose", 1, share_transpose<>),
                               inexact(pattern_pass("join-as-words", 0, tosa::join_as_words<>)),
                               inexact(pattern_pass("spell-out-normalisation", 0, tosa::spell_out_normalisation<>)),
                               inexact(pattern_pass("spell-out-log-softmax", 0, tosa::spell_out_log_softmax<>)),
                               inexact(pattern_pass("mask-to-where", 0, tosa::mask_to_where<>)),
                               inexact(pattern_pass("state-exponentials", 0, tosa::state_exponentials<>)),
                               once(inexact(pattern_pass("fit-table", 0, tosa::fit_table<>))),
                               inexact(pattern_pass("split-rescaling-mean", 0, split_rescaling_mean)),
                               pattern_pass("remove-idle-node", 1, remove_idle_node)});

  const auto objection = [](const node& subject, const graph& model) {
    tosa::program unread;
    tosa::tensor_ids ids;
    return tosa::write_node(model, subject, unread, ids);
  };
  return {.name = "tosa",
          .arithmetic = arithmetic_kind::tosa,
          .passes = std::move(passes),
          .types = {dtype::int8, dtype::uint8, dtype::int16},
          .operators = {{{}, objection}},
          .weight_bits = 8,
          .needs_fixed_shapes = true,
          .float_rewrites = {unrolling()}};
}

}  // namespace requant
