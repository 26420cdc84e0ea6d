// Telling the bodies of If and Loop what is known of their inputs, so that they can be optimised on their own.
#pragma once

#include <requant/graph/graph.hpp>

namespace requant::detail {

/// Moves captured constants into the bodies, where they can be folded and quantized as weights. Tells whether there
/// were any.
REQUANT_API bool sink_constants(graph& model);

/// Copies the noted types and shapes of a node's inputs to those of its bodies. A loop's state may change its extents.
REQUANT_API void describe_body_inputs(const graph& model, node& subject);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/body_inputs.ipp>
#endif
