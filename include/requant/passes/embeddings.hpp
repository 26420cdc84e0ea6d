// Preparing embedding tables for 8 bits.
#pragma once

#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// Gather(table) becomes Gather(table / peaks) * Gather(peaks), which gives each row of an embedding table a scale of
/// its own. The peaks are multiples of 1/255 of the highest, so 8 bits hold them exactly.
REQUANT_API bool scale_embedding_rows(node& root, graph_editor& edit);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/embeddings.ipp>
#endif
