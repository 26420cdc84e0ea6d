// What holds of a graph's shapes for inputs of every size.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include <requant/runtime/registry.hpp>

namespace requant::detail {

REQUANT_API bool has_symbolic_inputs(const graph& model);

/// Notes as dynamic each computed extent that cannot be proved to be the same for inputs of every size.
REQUANT_API void keep_proved_extents(graph& model, const registry& operators);

/// The rank of each value, where it is noted or follows from the others'.
REQUANT_API std::vector<std::optional<std::size_t>> proved_ranks(const graph& model, const registry& operators);

/// For each input, the symbolic axes along which the graph appends something to it, as it does to a cache.
REQUANT_API std::vector<std::vector<std::size_t>> joined_axes(const graph& model, const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/analysis/symbolic.ipp>
#endif
