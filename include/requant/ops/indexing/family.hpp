// Operators that read or write the elements that indices pick.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <requant/core/dtype.hpp>
#include <requant/core/shape.hpp>
#include <requant/graph/family.hpp>

namespace requant::ops {

/// y[i, j..., k] = x[i, indices[j...], k]. Quantizing one whose input is constant quantizes that embedding table.
struct gather {
  static constexpr std::string_view name = "Gather";

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }
};

/// y[i, j, k] = x[i, indices[i, j, k], k]
struct gather_elements {
  static constexpr std::string_view name = "GatherElements";

  std::int64_t axis = 0;
  bool outside_is_last = false;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("outside_is_last", outside_is_last);
  }
};

/// y[b..., i..., k...] = x[b..., indices[b..., i..., :], k...]
struct gather_nd {
  static constexpr std::string_view name = "GatherND";

  std::int64_t batch_dims = 0;
  bool outside_is_last = false;

  void fields(auto& visit) {
    visit("batch_dims", batch_dims);
    visit("outside_is_last", outside_is_last);
  }
};

/// y = x, but y[i, indices[i, j, k], k] = updates[i, j, k]
struct scatter_elements {
  static constexpr std::string_view name = "ScatterElements";

  std::int64_t axis = 0;
  std::string reduction = "none";

  void fields(auto& visit) {
    visit("axis", axis);
    visit("reduction", reduction);
  }
};

/// y = x, but y[indices[i..., :], k...] = updates[i..., k...]
struct scatter_nd {
  static constexpr std::string_view name = "ScatterND";

  std::string reduction = "none";

  void fields(auto& visit) { visit("reduction", reduction); }
};

/// Updates a cache: along `axis`, sample b of input 1 is written from position starts[b], which input 2 holds.
struct tensor_scatter {
  static constexpr std::string_view name = "TensorScatter";

  std::int64_t axis = -2;
  std::string mode = "linear";  ///< or "circular", in which positions wrap round

  void fields(auto& visit) {
    visit("axis", axis);
    visit("mode", mode);
  }
};

/// Inputs: indices, depth, and the two values [off, on]. An index outside [-depth, depth) leaves its row off.
struct one_hot {
  static constexpr std::string_view name = "OneHot";

  std::int64_t axis = -1;

  void fields(auto& visit) { visit("axis", axis); }
};

/// Zeroes what lies below diagonal k of each matrix, or without `upper` what lies above it. Input 1 is k.
struct trilu {
  static constexpr std::string_view name = "Trilu";

  bool upper = true;

  void fields(auto& visit) { visit("upper", upper); }
};

/// Reverses the first lengths[b] steps of each sample b. Time and batch are the first two axes, in either order.
struct reverse_sequence {
  static constexpr std::string_view name = "ReverseSequence";

  std::int64_t batch_axis = 1;
  std::int64_t time_axis = 0;

  void fields(auto& visit) {
    visit("batch_axis", batch_axis);
    visit("time_axis", time_axis);
  }
};

/// The coordinates of the elements that are not zero, as [rank, count].
struct non_zero {
  static constexpr std::string_view name = "NonZero";
};

/// The slices along `axis`, or without it the elements, for which input 1 is true.
struct compress {
  static constexpr std::string_view name = "Compress";

  std::optional<std::int64_t> axis;

  void fields(auto& visit) { visit("axis", axis); }
};

/// x, selector[n] -> y, count[1]. Like Compress along `axis`, but with zeros after the slices that it keeps.
struct compact {
  static constexpr std::string_view name = "Compact";

  std::int64_t axis = 0;

  void fields(auto& visit) { visit("axis", axis); }
};

/// The distinct slices along `axis`, or elements; where each first occurs; which of them each slice of the input is;
/// and how often each occurs. They come in ascending order if `sorted`, else in order of first occurrence.
struct unique {
  static constexpr std::string_view name = "Unique";

  std::optional<std::int64_t> axis;
  bool sorted = true;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("sorted", sorted);
  }
};

/// y[b..., i..., j..., k...] = x[b..., i..., indices[b..., j...], k...], for `batch_dims` shared axes b.
///
/// An index equal to the extent of the axis marks a gap in a padded list. It picks nothing: the later results of its
/// sample move up, and zeros fill the end. Under the `compass` arithmetic those are codes of 0, as on that target.
struct batch_gather {
  static constexpr std::string_view name = "BatchGather";

  std::int64_t axis = 0;
  std::int64_t batch_dims = 0;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("batch_dims", batch_dims);
  }
};

/// Element i of a vector of integers, as many times as element i of input 1 says, and then zeros up to `length`.
/// Repeated positions, given to Gather, repeat the slices of any tensor.
struct repeat {
  static constexpr std::string_view name = "Repeat";

  std::int64_t length = 0;

  void fields(auto& visit) { visit("length", length); }
};

/// The coordinates of the elements that are not zero, as rows of a matrix [elements, rank] of the dtype numbered `to`.
/// If there is room, a row of that type's largest number ends them, and zeros follow.
struct non_zero_rows {
  static constexpr std::string_view name = "NonZeroRows";

  std::int64_t to = static_cast<std::int64_t>(dtype::int32);

  void fields(auto& visit) { visit("to", to); }
};

/// Writes each element of x[N, spatial..., C] into zeros of shape [N, sizes..., C], at the position in input 1.
/// Positions count through the axes in `flatten`, as MaxPool's do; along the others an element stays where it is.
struct unpool {
  static constexpr std::string_view name = "Unpool";

  shape sizes;
  std::string flatten = "NCHW";

  void fields(auto& visit) {
    visit("sizes", sizes);
    visit("flatten", flatten);
  }
};

/// scores[B, T, K] and lengths[B] to labels[B, length]: the best class of each step, without repeats if
/// `merge_repeated`, and then without the blank, K - 1. A length that is not positive means T. The labels are of the
/// dtype numbered `to`, and are padded with its largest number.
struct ctc_greedy_decoder {
  static constexpr std::string_view name = "CtcGreedyDecoder";

  bool merge_repeated = true;
  std::int64_t length = 0;
  std::int64_t to = static_cast<std::int64_t>(dtype::int32);

  void fields(auto& visit) {
    visit("merge_repeated", merge_repeated);
    visit("length", length);
    visit("to", to);
  }
};

/// labels[B, T] and lengths[B] to labels[B, length], in which each run of equal labels is one, and their lengths.
/// Rows are padded with zeros, or cut.
struct collapse_repeated {
  static constexpr std::string_view name = "CollapseRepeated";

  std::int64_t length = 0;

  void fields(auto& visit) { visit("length", length); }
};

/// labels[B, T] and candidates[S] to rows[length], positions[length] and count[1]: each row, and position among the
/// candidates, at which a label is a candidate. The lists are padded with zeros, or cut.
struct accidental_hits {
  static constexpr std::string_view name = "AccidentalHits";

  std::int64_t length = 0;

  void fields(auto& visit) { visit("length", length); }
};

using indexing_family = family<gather, gather_elements, gather_nd, scatter_elements, scatter_nd, tensor_scatter,
                               one_hot, trilu, reverse_sequence, non_zero, compress, compact, unique, batch_gather,
                               repeat, non_zero_rows, unpool, ctc_greedy_decoder, collapse_repeated, accidental_hits>;

}  // namespace requant::ops
