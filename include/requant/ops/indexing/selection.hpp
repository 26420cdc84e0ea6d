// Operators whose output size depends on their data. They are planned when that data is known.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <requant/core/stable_sort.hpp>
#include <requant/ops/indexing/family.hpp>
#include <requant/ops/indexing/indices.hpp>
#include <requant/ops/planned_only.hpp>

namespace requant {
namespace detail {

/// The positions of the elements of an input that do not stand for zero.
REQUANT_LAZY shape nonzero_positions(shape_context& context, std::size_t index) {
  const tensor& x = context.constant(index);
  const std::int64_t zero = context.input(index).quantized ? context.input(index).map().zero_point : 0;
  const shape numbers = to_vector<std::int64_t>(is_floating(x.type()) ? converted(x, dtype::boolean) : x);
  shape positions;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i] != zero) positions.push_back(static_cast<std::int64_t>(i));
  }
  return positions;
}

/// The extents of `x`, flattened if no axis is named.
REQUANT_LAZY shape extents_or_flat(const operand& x, std::optional<std::int64_t> axis) {
  return axis ? x.extents : shape{static_cast<std::int64_t>(x.size())};
}

/// Integers that are ordered as the elements are, with NaN after everything.
REQUANT_LAZY shape sort_keys(const tensor& x) {
  constexpr std::int64_t sign_bit = std::numeric_limits<std::int64_t>::min();
  if (!is_floating(x.type())) {
    shape keys = to_vector<std::int64_t>(x);
    if (x.type() == dtype::uint64) std::ranges::transform(keys, keys.begin(), [](auto key) { return key ^ sign_bit; });
    return keys;
  }
  shape keys;
  for (const double number : to_vector<double>(x)) {
    const auto magnitude = std::bit_cast<std::int64_t>(std::abs(number));
    keys.push_back(number < 0 ? -magnitude : magnitude);
  }
  return keys;
}

}  // namespace detail

namespace ops {

template <class Lazy>
struct definition<non_zero, Lazy> : non_zero, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::index;

  void infer(shape_context& context) const {
    const shape positions = detail::nonzero_positions(context, 0);
    const auto x = detail::strided_view::of(context.input(0).extents);
    tensor coordinates(dtype::int64, {std::ssize(x.extents), std::ssize(positions)});
    auto out = coordinates.values<std::int64_t>().begin();
    for (std::size_t axis = 0; axis < x.extents.size(); ++axis) {
      for (const std::int64_t position : positions) {
        *out++ = position / x.strides[axis] % x.extents[axis];
      }
    }
    context.set_constant(0, std::move(coordinates));
  }
};

template <class Lazy>
struct definition<compress, Lazy> : compress, detail::data_mover {
  static constexpr trait traits = trait::rearranges;

  void infer(shape_context& context) const {
    context.set_output(0, context.input(0).type,
                       indexing(context, detail::nonzero_positions(context, 1)).selected_extents());
  }

  step prepare(auto, plan_context& context) const {
    const shape kept = detail::nonzero_positions(context, 1);
    return [kept, picked = indexing(context, kept), type = context.input(0).type](const frame& run) {
      detail::gather_runs(picked, kept, type, run.input(0), run.output(0));
    };
  }

 private:
  detail::axis_indexing indexing(const shape_context& context, const shape& kept) const {
    return {detail::extents_or_flat(context.input(0), axis), {std::ssize(kept)}, axis.value_or(0)};
  }
};

template <class Lazy>
struct definition<unique, Lazy> : unique, detail::planned_only {
  static constexpr quantize_rule rule = quantize_rule::pass_through;

  void infer(shape_context& context) const {
    const tensor x = detail::reshaped(context.constant(0), detail::extents_or_flat(context.input(0), axis));
    std::vector<shape> groups = equal_slices(x);
    if (!sorted) std::ranges::sort(groups, {}, [](const shape& members) { return members.front(); });

    shape firsts;
    shape counts;
    shape group_of(x.extents()[detail::resolve_axis(axis.value_or(0), x.rank())]);
    for (const shape& members : groups) {
      for (const std::int64_t member : members) {
        group_of[member] = std::ssize(firsts);
      }
      firsts.push_back(members.front());
      counts.push_back(std::ssize(members));
    }
    const detail::axis_indexing picked(x.extents(), {std::ssize(firsts)}, axis.value_or(0));
    tensor distinct(x.type(), picked.selected_extents());
    detail::gather_runs(picked, firsts, x.type(), x.bytes(), distinct.bytes());
    context.set_constant(0, std::move(distinct));
    context.set_constant(1, detail::vector_tensor(firsts));
    context.set_constant(2, detail::vector_tensor(group_of));
    context.set_constant(3, detail::vector_tensor(counts));
  }

 private:
  static constexpr std::int64_t most_empty_slices = 1 << 16;  // they take no memory, but sorting them does

  /// The indices of the slices, grouped by content, the groups in ascending order.
  std::vector<shape> equal_slices(const tensor& x) const {
    const tensor rows = detail::transposed(x, detail::order_moving(axis.value_or(0), 0, x.rank()));
    detail::require(x.size() > 0 || rows.extents()[0] <= most_empty_slices, "there are more than ", +most_empty_slices,
                    " slices, all empty");
    const shape keys = detail::sort_keys(rows);
    const std::size_t length = detail::split_at(rows.extents(), 0).inner;
    const auto is_before = [&](std::int64_t a, std::int64_t b) {
      return std::ranges::lexicographical_compare(std::span(keys).subspan(a * length, length),
                                                  std::span(keys).subspan(b * length, length));
    };
    shape order(rows.extents()[0]);
    std::iota(order.begin(), order.end(), 0);
    detail::sort_stably(order, is_before);
    std::vector<shape> groups;
    for (const std::int64_t index : order) {
      if (groups.empty() || is_before(groups.back().front(), index)) groups.emplace_back();
      groups.back().push_back(index);
    }
    return groups;
  }
};

}  // namespace ops
}  // namespace requant
