// Spelling a recurrent layer out step by step, for a target that has no such layer.
#pragma once

#include <optional>
#include <string>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>
#include <requant/passes/float_rewrite.hpp>

namespace requant::detail {

/// Turns each float RNN, GRU and LSTM with constant weights and a fixed number of steps, at most 1024, into products,
/// sums and functions. Calibration then gives each step its own scales. Returns a note, if there were any.
REQUANT_API std::optional<std::string> unroll_recurrent(graph& model);

/// The same, as a `float_rewrite`.
REQUANT_LAZY float_rewrite unrolling() {
  return [](graph& model) { return unroll_recurrent(model); };
}

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/common/unroll.ipp>
#endif
