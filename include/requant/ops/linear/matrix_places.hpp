// Where the matrices of a product's operand lie, so that it can be read without transposing or repeating it first.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <requant/graph/plan_context.hpp>

namespace requant::detail {

/// Element (i, j) of matrix m is number `starts[m] + i * strides[0] + j * strides[1]` of a tensor.
struct matrix_places {
  std::vector<std::int64_t> starts;
  std::array<std::int64_t, 2> extents;
  std::array<std::int64_t, 2> strides;

  /// Whether the elements along one of the two axes are neighbours.
  bool is_dense_along(std::size_t axis) const noexcept { return extents[axis] == 1 || strides[axis] == 1; }

  /// The same elements in the tensor of which this one is `view`; none unless each axis lies along one of the view's.
  REQUANT_LAZY std::optional<matrix_places> behind(const strided_view& view) const {
    const shape dense = row_major_strides(view.extents);
    matrix_places found{{}, extents, {0, 0}};
    shape spans(dense.size(), 1);
    for (std::size_t own = 0; own < 2; ++own) {
      if (extents[own] == 1) continue;
      std::size_t axis = 0;
      while (axis < dense.size() && (dense[axis] != strides[own] || view.extents[axis] == 1))
        ++axis;
      if (axis == dense.size() || spans[axis] > 1 || view.strides[axis] < 0) return std::nullopt;
      spans[axis] = extents[own];
      found.strides[own] = view.strides[axis];
    }
    for (const std::int64_t start : starts) {
      std::int64_t& moved = found.starts.emplace_back(view.first);
      for (std::size_t axis = 0; axis < dense.size(); ++axis) {
        const std::int64_t index = start / dense[axis] % view.extents[axis];
        if (index + spans[axis] > view.extents[axis]) return std::nullopt;
        moved += index * view.strides[axis];
      }
    }
    return found;
  }
};

/// Skips as many of the copies before an input as leave it in places that `suit` the kernel, and gives those.
template <class Test>
matrix_places read_in_place(plan_context& context, std::size_t index, matrix_places places, const Test& suit) {
  std::optional<matrix_places> deeper = places;
  std::size_t passed = 0;
  std::size_t skipped = 0;
  for (const strided_view& view : context.views_before(index)) {
    deeper = deeper->behind(view);
    if (!deeper) break;
    ++passed;
    if (!suit(*deeper)) continue;
    places = *deeper;
    skipped = passed;
  }
  context.skip_views(index, skipped);
  return places;
}

}  // namespace requant::detail
