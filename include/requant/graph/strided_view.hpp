// Reading a tensor in another order, without copying it.
#pragma once

#include <cstddef>
#include <cstdint>

#include <requant/core/shape.hpp>
#include <requant/graph/tensor_algorithms.hpp>

namespace requant::detail {

/// A way to read a tensor: the element at index i is number `first + dot(i, strides)`.
struct strided_view {
  shape extents{};
  shape strides{};
  std::int64_t first = 0;

  REQUANT_LAZY static strided_view of(const shape& extents) { return {extents, row_major_strides(extents)}; }

  REQUANT_LAZY strided_view transposed(const shape& order) const {
    return {permuted(extents, order), permuted(strides, order), first};
  }

  /// Keeps `count` indices of an axis, `stride` apart, from `start`.
  REQUANT_LAZY void narrow(std::size_t axis, std::int64_t start, std::int64_t count, std::int64_t stride = 1) {
    if (count > 0) first += start * strides[axis];
    if (count > 1) strides[axis] *= stride;
    extents[axis] = count;
  }

  /// Whether it reads the elements in the order in which they lie, from the first.
  REQUANT_LAZY bool is_dense() const {
    const shape dense = row_major_strides(extents);
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] > 1 && strides[axis] != dense[axis]) return false;
    }
    return first == 0;
  }
};

}  // namespace requant::detail
