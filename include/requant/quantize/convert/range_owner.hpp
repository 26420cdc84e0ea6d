// From the codes of an integer model back to the range that they were fitted to.
#pragma once

#include <string>
#include <vector>

#include <requant/graph/structure.hpp>
#include <requant/ops/builtin.hpp>
#include <requant/ops/qdq/codes.hpp>

namespace requant::detail {

/// For each value, the name of the float value whose range its codes have, which may have come through nodes that pass
/// codes on. It is empty where the codes are exact, as those of an integer input are.
REQUANT_LAZY std::vector<std::string> range_owners(const graph& integer) {
  std::vector<std::string> owners(integer.values.size());
  const auto owner_of = [&](const value& result, const node& source) -> std::string {
    if (!source.has_input(0) || source.is<ops::concat>()) return result.name;
    const value& operand = integer.values[source.inputs[0]];
    if (source.is<ops::quantize>()) return operand.name;
    if (operand.quantized == result.quantized) return owners[source.inputs[0]];
    return source.is<ops::identity>() ? "" : result.name;
  };
  for (const node& source : integer.nodes) {
    for (const value_id id : source.outputs) {
      if (id != no_value) owners[id] = owner_of(integer.values[id], source);
    }
  }
  return owners;
}

inline real_range scaled(real_range range, float factor) { return {range.min * factor, range.max * factor}; }

}  // namespace requant::detail
