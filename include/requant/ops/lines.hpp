// The lines of a tensor along one axis.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <requant/graph/plan_context.hpp>

namespace requant::detail {

REQUANT_LAZY axis_split split_operand(const operand& x, std::int64_t axis) {
  return split_at(x.extents, resolve_axis(axis, x.rank()));
}

/// Line `index` of a tensor seen as [outer, extent, inner]; there are outer * inner of them.
template <class T>
class line {
 public:
  line(std::span<T> all, const axis_split& around, std::size_t index) noexcept
      : first_(all.data() + index / around.inner * around.extent * around.inner + index % around.inner),
        stride_(around.inner) {}

  T& operator[](std::size_t position) const noexcept { return first_[position * stride_]; }

 private:
  T* first_;
  std::size_t stride_;
};

}  // namespace requant::detail
