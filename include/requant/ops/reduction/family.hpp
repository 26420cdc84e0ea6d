// Operators that combine or rank the elements along some axes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <requant/graph/family.hpp>
#include <requant/ops/reduction/equal_bins.hpp>

namespace requant {
namespace detail {

/// What the running totals share. Input 1 is the axis.
struct accumulation {
  bool exclusive = false;
  bool reverse = false;

  void fields(auto& visit) {
    visit("exclusive", exclusive);
    visit("reverse", reverse);
  }
};

/// What ArgMax and ArgMin share.
struct extremum_position {
  std::int64_t axis = 0;
  bool keepdims = true;
  bool select_last_index = false;

  void fields(auto& visit) {
    visit("axis", axis);
    visit("keepdims", keepdims);
    visit("select_last_index", select_last_index);
  }
};

/// What the Reduce operators share. Input 1 lists the axes; none means all, unless `noop_with_empty_axes` is set.
struct reduction {
  bool keepdims = true;
  bool noop_with_empty_axes = false;

  void fields(auto& visit) {
    visit("keepdims", keepdims);
    visit("noop_with_empty_axes", noop_with_empty_axes);
  }
};

}  // namespace detail

namespace ops {

struct reduce_sum : detail::reduction {
  static constexpr std::string_view name = "ReduceSum";
};

/// The mean of nothing is 0. That of plain integers is truncated.
struct reduce_mean : detail::reduction {
  static constexpr std::string_view name = "ReduceMean";
};

struct reduce_l1 : detail::reduction {
  static constexpr std::string_view name = "ReduceL1";
};

struct reduce_l2 : detail::reduction {
  static constexpr std::string_view name = "ReduceL2";
};

struct reduce_sum_square : detail::reduction {
  static constexpr std::string_view name = "ReduceSumSquare";
};

struct reduce_max : detail::reduction {
  static constexpr std::string_view name = "ReduceMax";
};

struct reduce_min : detail::reduction {
  static constexpr std::string_view name = "ReduceMin";
};

struct reduce_prod : detail::reduction {
  static constexpr std::string_view name = "ReduceProd";
};

struct cum_sum : detail::accumulation {
  static constexpr std::string_view name = "CumSum";
};

struct cum_prod : detail::accumulation {
  static constexpr std::string_view name = "CumProd";
};

/// log(CumSum(exp(x)))
struct log_cum_sum_exp : detail::accumulation {
  static constexpr std::string_view name = "LogCumSumExp";
};

struct arg_max : detail::extremum_position {
  static constexpr std::string_view name = "ArgMax";
};

struct arg_min : detail::extremum_position {
  static constexpr std::string_view name = "ArgMin";
};

/// 1 at the first largest element along `axis`, and 0 elsewhere.
struct hardmax {
  static constexpr std::string_view name = "Hardmax";

  std::int64_t axis = -1;

  void fields(auto& visit) { visit("axis", axis); }
};

/// The k best elements along `axis`, and their positions; input 1 is k. They are always sorted, equals by position.
struct top_k {
  static constexpr std::string_view name = "TopK";

  std::int64_t axis = -1;
  bool largest = true;
  bool sorted = true;
  std::optional<bool> select_last_index;  ///< if true, the later of two equals comes first

  void fields(auto& visit) {
    visit("axis", axis);
    visit("largest", largest);
    visit("sorted", sorted);
    visit("select_last_index", select_last_index);
  }
};

/// x[B, ...] to counts[B, bins]. Elements outside the bins are dropped, and so is `upper` itself unless
/// `includes_upper`.
struct histogram : detail::equal_bins {
  static constexpr std::string_view name = "Histogram";

  void fields(auto& visit) {
    visit("lower", lower);
    visit("upper", upper);
    visit("bins", bins);
    visit("includes_upper", includes_upper);
  }
};

/// [..., n, n] -> [...]
struct det {
  static constexpr std::string_view name = "Det";
};

using reduction_family =
    family<reduce_sum, reduce_mean, reduce_l1, reduce_l2, reduce_sum_square, reduce_max, reduce_min, reduce_prod,
           cum_sum, cum_prod, log_cum_sum_exp, arg_max, arg_min, hardmax, top_k, histogram, det>;

}  // namespace ops
}  // namespace requant
