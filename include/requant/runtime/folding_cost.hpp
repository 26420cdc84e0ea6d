// A rough count of the operations that computing a node from constants takes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include <requant/core/limits.hpp>
#include <requant/runtime/instruction.hpp>

namespace requant::detail {

using given_operands = std::span<const std::optional<operand>>;

/// How many elements of its inputs a node combines into each element of its output.
inline double terms_of_output(const node& subject, given_operands inputs) {
  const auto has_axes = [&](std::size_t index) { return subject.has_input(index) && inputs[index]->rank() > 0; };
  if ((subject.op == "MatMul" || subject.op == "Linear" || subject.op == "Det") && has_axes(0)) {
    return static_cast<double>(inputs[0]->extents.back());
  }
  if (subject.op.starts_with("Conv") && has_axes(1)) {
    return static_cast<double>(element_count(std::span(inputs[1]->extents).subspan(1)));
  }
  double window = 1;
  for (const std::int64_t extent : attribute_or(subject.attributes, "kernel_shape", shape{})) {
    window *= static_cast<double>(extent);
  }
  return window;
}

/// `planned` is prepared, and its `inputs` are all constants.
inline double folding_cost(const instruction& planned, given_operands inputs) {
  const node& subject = *planned.source;
  if (subject.op == "Loop" && planned.run) {
    auto trips = static_cast<double>(trip_limit);
    if (subject.has_input(0)) trips = std::min(trips, to_vector<double>(*inputs[0]->constant).front());
    return trips * static_cast<double>(planned.scratch_bytes);
  }
  double operations = 0;
  for (const std::optional<operand>& given : inputs) {
    if (given) operations += static_cast<double>(given->size());
  }
  for (const operand& result : planned.results) {
    operations += static_cast<double>(result.size()) * terms_of_output(subject, inputs);
  }
  return operations;
}

}  // namespace requant::detail
