// Reductions over any set of axes, and running totals along one.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <numeric>
#include <span>

#include <requant/core/config.hpp>
#include <requant/core/function_ref.hpp>
#include <requant/kernels/folds.hpp>
#include <requant/kernels/lines.hpp>

namespace requant {

/// An axis of a reduction's input.
struct reduction_axis {
  std::size_t count = 1;
  std::size_t stride = 0;  ///< among the results: 0 if the axis is reduced
};

namespace detail {

/// Folds a row into one total. Floating-point totals are kept in lanes, since a compiler may not reorder them itself.
template <class In, class Fold>
auto fold_row(const Fold& rules, std::span<const In> row) noexcept {
  auto total = rules.join.identity;
  std::size_t done = 0;
  if constexpr (std::floating_point<typename Fold::total>) {
    std::array<typename Fold::total, 16> lanes;
    lanes.fill(rules.join.identity);
    for (; done + lanes.size() <= row.size(); done += lanes.size()) {
      for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        lanes[lane] = rules.join(lanes[lane], rules.term(row[done + lane]));
      }
    }
    if (done > 0) total = std::accumulate(lanes.begin(), lanes.end(), total, rules.join);
  }
  for (; done < row.size(); ++done) {
    total = rules.join(total, rules.term(row[done]));
  }
  return total;
}

/// Folds each element of a row into a total of its own.
template <class In, class Fold>
void fold_columns(const Fold& rules, std::span<const In> row, typename Fold::total* __restrict totals) noexcept {
  for (std::size_t i = 0; i < row.size(); ++i) {
    totals[i] = rules.join(totals[i], rules.term(row[i]));
  }
}

/// Calls `visit` for each run along the innermost axis, in order, with the first total that it goes into.
REQUANT_LAZY void for_each_reduced_row(std::span<const reduction_axis> axes, std::size_t total,
                                       function_ref<void(std::size_t first_total)> visit) {
  if (axes.size() == 1) return visit(total);
  for (std::size_t index = 0; index < axes.back().count; ++index) {
    for_each_reduced_row(axes.first(axes.size() - 1), total + index * axes.back().stride, visit);
  }
}

}  // namespace detail

namespace kernels::inline REQUANT_TARGET {

/// Reads x once, in order. `axes` has at least one, the innermost first, whose stride is 0 or 1. `totals` is working
/// memory, as long as y.
template <class In, class Out, class Fold>
void reduce(std::span<const reduction_axis> axes, const Fold& fold, std::span<const In> x, std::span<Out> y,
            std::span<typename Fold::total> totals) noexcept {
  REQUANT_ASSERT(!axes.empty() && axes.front().stride <= 1 && totals.size() == y.size());
  std::ranges::fill(totals, fold.join.identity);
  const auto fold_next_row = [&](std::size_t total) {
    const std::span row = x.first(axes.front().count);
    x = x.subspan(row.size());
    if (axes.front().stride == 0) {
      totals[total] = fold.join(totals[total], detail::fold_row(fold, row));
    } else {
      detail::fold_columns(fold, row, &totals[total]);
    }
  };
  if (!x.empty()) detail::for_each_reduced_row(axes, 0, fold_next_row);
  std::ranges::transform(totals, y.begin(), fold.finish);
}

/// Each result folds the elements of its line up to its own, or with `exclusive` those before it.
template <class In, class Out, class Fold>
void accumulate(const line_shape& around, const Fold& fold, bool exclusive, bool reverse, std::span<const In> x,
                std::span<Out> y) noexcept {
  REQUANT_ASSERT(x.size() == around.size() && y.size() == x.size());
  for (std::size_t index = 0; index < around.lines(); ++index) {
    const detail::line terms(x, around, index);
    const detail::line results(y, around, index);
    auto before = fold.join.identity;
    for (std::size_t done = 0; done < around.extent; ++done) {
      const std::size_t position = reverse ? around.extent - 1 - done : done;
      const auto after = fold.join(before, fold.term(terms[position]));
      results[position] = fold.finish(exclusive ? before : after);
      before = after;
    }
  }
}

}  // namespace kernels::inline REQUANT_TARGET
}  // namespace requant
