// Collapsing chains of pointwise operators into Table nodes. A chain may fork and join, as x * sigmoid(x) does, so the
// spelt-out forms of GELU, SiLU and hard-swish need no pattern of their own.
#pragma once

#include <functional>

#include <requant/runtime/registry.hpp>

namespace requant::detail {

REQUANT_API void fuse_tables(graph& model, const registry& operators);

/// The body of a Table, as a function in double precision.
REQUANT_API std::function<double(double)> function_of_body(const graph& body, const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/tables.ipp>
#endif
