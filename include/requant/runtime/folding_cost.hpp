// A rough count of the operations that computing a node from constants takes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <requant/core/limits.hpp>
#include <requant/ops/control/family.hpp>
#include <requant/runtime/instruction.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

using given_operands = std::span<const std::optional<operand>>;

/// `planned` is prepared, and its `inputs` are all constants.
REQUANT_LAZY double folding_cost(const instruction& planned, given_operands inputs, const registry& operators) {
  const node& subject = *planned.source;
  if (subject.is<ops::loop>() && planned.run) {
    auto trips = static_cast<double>(current_limits().loop_trips);
    if (subject.has_input(0)) trips = std::min(trips, to_vector<double>(*inputs[0]->constant).front());
    return trips * static_cast<double>(planned.scratch_bytes);
  }
  double operations = 0;
  std::vector<shape> shapes;
  for (const std::optional<operand>& given : inputs) {
    shapes.push_back(given ? given->extents : shape{});
    if (given) operations += static_cast<double>(given->size());
  }
  for (const operand& result : planned.results) {
    operations += static_cast<double>(result.size()) * operators.terms(subject, shapes);
  }
  return operations;
}

}  // namespace requant::detail
