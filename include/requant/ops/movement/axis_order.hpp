// Orders and lists of axes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include <requant/core/shape.hpp>

namespace requant::detail {

/// 0, 1, ..., count - 1
REQUANT_LAZY shape first_axes(std::size_t count) {
  require(count <= max_rank, count, " axes are past the limit of ", max_rank);
  shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The permutation that takes axis `from` to position `to`, and keeps the others in order.
REQUANT_LAZY shape order_moving(std::int64_t from, std::int64_t to, std::size_t rank) {
  shape order = first_axes(rank);
  const auto moved = static_cast<std::int64_t>(resolve_axis(from, rank));
  order.erase(order.begin() + moved);
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(resolve_axis(to, rank)), moved);
  return order;
}

/// `axes` as indices. None may be named twice.
REQUANT_LAZY std::vector<std::size_t> distinct_axes(const shape& axes, std::size_t rank) {
  std::vector<std::size_t> indices;
  for (const std::int64_t axis : axes) {
    require(std::ranges::count(indices, resolve_axis(axis, rank)) == 0, "axis ", axis, " is named twice");
    indices.push_back(resolve_axis(axis, rank));
  }
  return indices;
}

}  // namespace requant::detail
