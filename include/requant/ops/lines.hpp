// The lines of a tensor along one axis.
#pragma once

#include <cstdint>

#include <requant/graph/plan_context.hpp>
#include <requant/kernels/lines.hpp>

namespace requant::detail {

REQUANT_LAZY line_shape lines_of(const shape& extents, std::int64_t axis) {
  const auto [outer, extent, inner] = split_at(extents, resolve_axis(axis, extents.size()));
  return {outer, extent, inner};
}

REQUANT_LAZY line_shape split_operand(const operand& x, std::int64_t axis) { return lines_of(x.extents, axis); }

}  // namespace requant::detail
