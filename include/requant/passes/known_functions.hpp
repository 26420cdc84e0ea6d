// Softmax, LogSoftmax and normalisations over any axes, however an exporter has spelt them.
#pragma once

#include <span>

#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// Replaces each group of nodes that computes one of those with its operator, and tells whether it found any. The names
/// of the values must be unique. `example` holds shapes that the inputs take.
REQUANT_API bool recognise_functions(graph& model, const registry& operators, std::span<const shape> example);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/known_functions.ipp>
#endif
