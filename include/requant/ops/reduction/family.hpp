// Operators that combine or rank the elements along some axes.
#pragma once

#include <requant/ops/reduction/cumulative.hpp>
#include <requant/ops/reduction/determinant.hpp>
#include <requant/ops/reduction/histogram.hpp>
#include <requant/ops/reduction/ranking.hpp>
#include <requant/ops/reduction/reduce.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using reduction_family =
    family<reduce_sum, reduce_mean, reduce_l1, reduce_l2, reduce_sum_square, reduce_max, reduce_min, reduce_prod,
           cum_sum, cum_prod, log_cum_sum_exp, arg_max, arg_min, hardmax, top_k, histogram, det>;

}  // namespace requant::ops::inline REQUANT_TARGET
