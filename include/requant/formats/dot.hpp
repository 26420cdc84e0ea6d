// A drawing of a graph, in Graphviz's DOT language.
#pragma once

#include <string>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>

namespace requant {

/// A box for each node, and an arrow with its type and shape for each operand that is not constant.
REQUANT_API std::string to_dot(const graph& model);

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/dot.ipp>
#endif
