// Operators that run graphs of their own.
#pragma once

#include <cstdint>
#include <string_view>

#include <requant/core/shape.hpp>
#include <requant/graph/family.hpp>

namespace requant::ops {

/// Runs body 0 if input 0 is true, and else body 1. Both take the remaining inputs.
///
/// A condition that is known when planning picks its branch then, and the other is never planned. Otherwise branches
/// whose results have like shapes are both planned; failing that, the node waits for the condition.
struct branch {
  static constexpr std::string_view name = "If";
};

/// The node:  (most trips?, condition?, states..., captures...) -> (last states..., stacks...)
/// Its body:  (trip, true, states..., captures...) -> (condition, next states..., slices...)
///
/// Each stack gathers a slice from every trip, along a new axis: its entry in `scan_output_axes`, or 0. The loop runs
/// without allocating if its states keep their shapes and, where it has stacks, its trips can be counted beforehand.
/// Any other is planned trip by trip.
struct loop {
  static constexpr std::string_view name = "Loop";

  std::int64_t states = 0;
  shape scan_output_axes;

  void fields(auto& visit) {
    visit("states", states);
    visit("scan_output_axes", scan_output_axes);
  }
};

/// Runs its body once, and keeps the states for the next run. The first run starts from the node's own inputs.
///
/// The node:  (first states..., captures...) -> (results...)
/// Its body:  (states..., captures...) -> (next states..., results...)
struct with_state {
  static constexpr std::string_view name = "WithState";

  std::int64_t states = 0;

  void fields(auto& visit) { visit("states", states); }
};

using control_family = family<branch, loop, with_state>;

}  // namespace requant::ops
