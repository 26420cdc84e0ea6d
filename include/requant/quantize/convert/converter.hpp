// Turning a float graph into an integer one, a node at a time, each by its operator's rule.
#pragma once

#include <requant/quantize/calibrate/statistics.hpp>
#include <requant/quantize/recipe.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// `model` must have had its tables fused.
REQUANT_API graph convert(graph model, const registry& operators, const model_statistics& statistics,
                          const recipe& choices);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/convert/converter.ipp>
#endif
