// Operators that read or write the elements that indices pick.
#pragma once

#include <requant/ops/indexing/compact.hpp>
#include <requant/ops/indexing/gather.hpp>
#include <requant/ops/indexing/labels.hpp>
#include <requant/ops/indexing/padded_lists.hpp>
#include <requant/ops/indexing/patterns.hpp>
#include <requant/ops/indexing/scatter.hpp>
#include <requant/ops/indexing/selection.hpp>
#include <requant/ops/indexing/unpool.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using indexing_family = family<gather, gather_elements, gather_nd, scatter_elements, scatter_nd, tensor_scatter,
                               one_hot, trilu, reverse_sequence, non_zero, compress, compact, unique, batch_gather,
                               repeat, non_zero_rows, unpool, ctc_greedy_decoder, collapse_repeated, accidental_hits>;

}  // namespace requant::ops::inline REQUANT_TARGET
