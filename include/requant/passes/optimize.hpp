// The passes that every model gets.
#pragma once

#include <span>

#include <requant/runtime/builtin.hpp>

namespace requant {
namespace detail {

/// `example`, if given, holds shapes that the inputs are known to take.
REQUANT_API void optimize_graph(graph& model, const registry& operators, std::span<const shape> example = {});

}  // namespace detail

/// Folds constants, static shapes and batch norms; fuses biases, clamps and padding; cancels transposes; recognises
/// spelt-out normalisations; and removes dead code. Results change by rounding at most.
REQUANT_API void optimize(graph& model, const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/optimize.ipp>
#endif
