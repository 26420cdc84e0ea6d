// Finding the rule that writes a node.
#pragma once

#include <requant/compass/ir/node_export.hpp>

namespace requant::detail::compass {

using node_writer = void (*)(node_export&);

/// Null if Compass has no layer for the node's operator.
REQUANT_API node_writer writer_for(const node& subject);

}  // namespace requant::detail::compass

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/compass/ir/writers.ipp>
#endif
