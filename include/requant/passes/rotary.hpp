// Rotary position embedding as exporters spell it: x * cos + concat(-x2, x1) * sin, where x1 and x2 are halves of x.
#pragma once

#include <requant/passes/pattern.hpp>

namespace requant::detail {

/// Moves the sign from x2 to the sines, which follow from positions alone. The two halves then keep the codes of x,
/// where negating one would have given it a range of its own, and joining them would have rounded both again.
REQUANT_API bool move_rotary_sign(node& root, graph_editor& edit);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/rotary.ipp>
#endif
