// The axes that a layer reduces or normalises.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <requant/core/shape.hpp>
#include <requant/ops/movement/axis_order.hpp>

namespace requant::detail::compass {

/// Some axes of a tensor, each once and counted from the front.
struct axis_set {
  shape extents;
  shape axes;

  REQUANT_LAZY axis_set(shape all, const shape& listed) : extents(std::move(all)) {
    for (const std::int64_t axis : listed) {
      axes.push_back(static_cast<std::int64_t>(resolve_axis(axis, extents.size())));
      require(std::ranges::count(axes, axes.back()) == 1, "axis ", axis, " is repeated");
    }
    require(!axes.empty(), "no axis is given");
  }

  REQUANT_LAZY bool contains(std::int64_t axis) const { return std::ranges::count(axes, axis) > 0; }

  /// The extents, with 1 for all other axes.
  REQUANT_LAZY shape own_extents() const {
    shape own(extents.size(), 1);
    for (const std::int64_t axis : axes) {
      own[axis] = extents[axis];
    }
    return own;
  }

  REQUANT_LAZY std::int64_t count() const { return static_cast<std::int64_t>(element_count(own_extents())); }

  /// The permutation that moves them behind the others.
  REQUANT_LAZY shape last() const {
    shape order = first_axes(extents.size());
    std::erase_if(order, [&](std::int64_t axis) { return contains(axis); });
    order.insert(order.end(), axes.begin(), axes.end());
    return order;
  }
};

}  // namespace requant::detail::compass
