// Shapes, axes and broadcasting.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <requant/core/error.hpp>
#include <requant/core/limits.hpp>

namespace requant {

/// The extent of each axis, outermost first. Elements are always dense and row-major.
using shape = std::vector<std::int64_t>;

/// The extent of a symbolic axis: it is known only when the graph is planned.
inline constexpr std::int64_t dynamic_extent = -1;

namespace detail {

/// The product of `extents`. Refuses negative extents and products past the limit, so no later product can overflow.
REQUANT_LAZY std::size_t element_count(std::span<const std::int64_t> extents) {
  require(extents.size() <= max_rank, "a rank of ", extents.size(), " is past the limit of ", max_rank);
  std::int64_t nonzero_product = 1;
  for (const std::int64_t extent : extents) {
    require(extent >= 0, "a shape has the negative extent ", extent);
    if (extent > max_elements / nonzero_product) {
      fail("the shape ", shape(extents.begin(), extents.end()), " is past the limit of ", max_elements, " elements");
    }
    nonzero_product *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::count(extents, 0) > 0 ? 0 : static_cast<std::size_t>(nonzero_product);
}

/// Refuses a declared shape that no extents of its symbolic axes would make a valid one.
REQUANT_LAZY void check_declared_shape(shape extents) {
  std::ranges::replace(extents, dynamic_extent, 1);
  element_count(extents);
}

REQUANT_LAZY bool is_static(const shape& extents) noexcept { return std::ranges::count(extents, dynamic_extent) == 0; }

/// An axis that may count from the end, as an index.
REQUANT_LAZY std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  require(-count <= axis && axis < count, "axis ", axis, " is outside a shape of rank ", rank);
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

/// A tensor seen as [outer, extent, inner] around one axis.
struct axis_split {
  std::size_t outer;
  std::size_t extent;
  std::size_t inner;
};

REQUANT_LAZY axis_split split_at(const shape& extents, std::size_t axis) {
  const std::span all(extents);
  return {element_count(all.first(axis)), static_cast<std::size_t>(extents[axis]),
          element_count(all.subspan(axis + 1))};
}

/// How many elements apart the neighbours along each axis lie.
REQUANT_LAZY shape row_major_strides(const shape& extents) {
  shape strides(extents.size(), 1);
  for (std::size_t axis = extents.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  }
  return strides;
}

/// `extents` with ones in front, up to `rank`.
REQUANT_LAZY shape with_rank(shape extents, std::size_t rank) {
  if (extents.size() < rank) extents.insert(extents.begin(), rank - extents.size(), 1);
  return extents;
}

/// NumPy's broadcasting rule.
REQUANT_LAZY shape broadcast(const shape& a, const shape& b) {
  shape joined = with_rank(a, b.size());
  const shape other = with_rank(b, a.size());
  for (std::size_t axis = 0; axis < joined.size(); ++axis) {
    if (joined[axis] == 1) joined[axis] = other[axis];
    require(other[axis] == 1 || other[axis] == joined[axis], "the shapes ", a, " and ", b, " do not broadcast");
  }
  return joined;
}

/// The strides that read a tensor of shape `extents` as if it had been broadcast to `rank` axes.
REQUANT_LAZY shape broadcast_strides(const shape& extents, std::size_t rank) {
  const shape padded = with_rank(extents, rank);
  shape strides = row_major_strides(padded);
  for (std::size_t axis = 0; axis < padded.size(); ++axis) {
    if (padded[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

}  // namespace detail
}  // namespace requant
