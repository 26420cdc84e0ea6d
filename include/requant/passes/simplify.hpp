// Removing nodes that do nothing, and fusing clamps into the nodes before them.
#pragma once

#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// Identity, and a Cast to the type that its input has.
REQUANT_API bool remove_identity(node& root, graph_editor& edit);

/// A sum with a constant of zeros that adds no extent. Exporters write one for attention whose mask hides nothing.
REQUANT_API bool remove_zero_addend(node& root, graph_editor& edit);

/// Relu and Clip become the `min` and `max` of a producer that has them.
REQUANT_API bool fuse_clamp(node& root, graph_editor& edit);

/// Gather(Shape(input), axis) is a constant if the input declares that extent, even though its others are symbolic.
REQUANT_API bool fold_declared_extent(node& root, graph_editor& edit);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/simplify.ipp>
#endif
