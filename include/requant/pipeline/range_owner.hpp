// From the codes of an integer model back to the range that they were fitted to.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/ops/qdq/codes.hpp>

namespace requant::detail {

/// The name of the float value whose range the codes `id` have, which may have come through nodes that pass codes on.
/// It is empty where the codes are exact, as those of an integer input are.
inline std::string range_owner(const graph& integer, value_id id) {
  const std::vector<std::size_t> producers = find_producers(integer);
  for (; producers[id] != no_node; id = integer.nodes[producers[id]].inputs[0]) {
    const node& source = integer.nodes[producers[id]];
    if (!source.has_input(0) || source.op == "Concat") return integer.values[id].name;
    const value& operand = integer.values[source.inputs[0]];
    if (source.op == "Quantize") return operand.name;
    if (operand.quantized != integer.values[id].quantized)
      return source.op == "Identity" ? "" : integer.values[id].name;
  }
  return {};
}

inline real_range scaled(real_range range, float factor) { return {range.min * factor, range.max * factor}; }

}  // namespace requant::detail
