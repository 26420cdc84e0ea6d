// A part of a constant, along its first axis.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <requant/graph/tensor.hpp>

namespace requant::detail {

/// Rows [first, first + count) of a tensor.
REQUANT_LAZY tensor rows_of(const tensor& whole, std::int64_t first, std::int64_t count) {
  shape extents = whole.extents();
  const auto row_bytes = static_cast<std::int64_t>(whole.bytes().size()) / std::exchange(extents[0], count);
  tensor part(whole.type(), extents);
  std::ranges::copy(whole.bytes().subspan(first * row_bytes, part.bytes().size()), part.bytes().begin());
  return part;
}

}  // namespace requant::detail
