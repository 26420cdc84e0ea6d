// Which operators compute nothing.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include <requant/graph/graph.hpp>

namespace requant::detail {

/// Whether every element of a node's results is one of its first input's.
inline bool rearranges_first_input(const node& subject) {
  static constexpr auto movers = std::to_array<std::string_view>(
      {"BatchGather",    "Cast",     "Compress", "DepthToSpace", "Expand",    "Flatten",         "Gather",
       "GatherElements", "GatherND", "Identity", "MoveAxis",     "Reshape",   "ReverseSequence", "Slice",
       "SpaceToDepth",   "Split",    "Squeeze",  "Tile",         "Transpose", "Unsqueeze"});
  return std::ranges::find(movers, subject.op) != movers.end();
}

}  // namespace requant::detail
