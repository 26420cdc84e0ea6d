// Models whose weights are stored as codes, and whose activations get a scale from their own range in each run.
#pragma once

#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// Restates such a model as the float model that it approximates, so that it can be calibrated: an integer product
/// between DynamicQuantizeLinear and its scales becomes a MatMul or Conv of floats, and a table of codes a table of
/// floats. The weights keep their rounding; the activations lose theirs. Any other model is left as it is.
REQUANT_API void undo_dynamic_quantization(graph& model, const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/dynamic_quantization.ipp>
#endif
