// What the Reduce operators share: their axes, and the loop.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include <requant/graph/operator.hpp>
#include <requant/ops/operand_checks.hpp>
#include <requant/ops/reduction/family.hpp>
#include <requant/ops/reduction/folds.hpp>
#include <requant/ops/reduction/row_walk.hpp>

namespace requant::detail {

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

REQUANT_LAZY shape result_extents(const reduction& given, shape_context& context, bool keeps_rank) {
  const shape axes = context.has_input(1) ? listed_integers(context, 1) : shape{};
  const shape& extents = context.input(0).extents;
  std::vector<bool> is_reduced(extents.size(), axes.empty() && !given.noop_with_empty_axes);
  for (const std::int64_t axis : axes) {
    is_reduced[resolve_axis(axis, extents.size())] = true;
  }
  shape result;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (!is_reduced[axis] || keeps_rank) result.push_back(is_reduced[axis] ? 1 : extents[axis]);
  }
  return result;
}

/// How many elements go into each result.
REQUANT_LAZY std::int64_t reduced_count(const plan_context& context) {
  return static_cast<std::int64_t>(context.input(0).size() / context.output(0).size());
}

/// Reads the input once, in order, whichever axes are reduced.
template <class In, class Out, class Fold>
step reduce_step(const reduction& given, plan_context& context, Fold rules) {
  const row_walk walk(context.input(0).extents, result_extents(given, context, true));
  const auto area = context.reserve<typename Fold::total>(context.output(0).size());
  return [walk, area, rules](const frame& run) {
    const std::span totals = run.get(area);
    std::ranges::fill(totals, rules.join.identity);
    walk.for_each_row([&](std::size_t first, std::size_t total) {
      const std::span row = run.input<In>(0).subspan(first, walk.row_length());
      if (walk.reduces_rows()) {
        totals[total] = rules.join(totals[total], fold_row(rules, row));
      } else {
        fold_columns(rules, row, &totals[total]);
      }
    });
    std::ranges::transform(totals, run.output<Out>(0).begin(), rules.finish);
  };
}

/// The base of the Reduce operators.
template <class Operator>
struct reducer : Operator {
  bool permute(layout_context& context) const {
    if (!this->keepdims || !context.has_input(1)) return this->keepdims;
    const tensor* axes = context.constant(1);
    if (axes != nullptr) context.set_constant(1, vector_tensor(context.moved(to_vector<std::int64_t>(*axes))));
    return axes != nullptr;
  }

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type, result_extents(*this, context, this->keepdims));
  }
};

}  // namespace requant::detail
