// Working out the type and shape of every value, and folding whatever is the same for every input.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <requant/runtime/builtin.hpp>

namespace requant {

/// Notes types and shapes on the values, and folds constants and static shapes. `example`, if given, holds shapes that
/// the inputs are known to take. Gives the complaint of the first node that refused its operands, if one did.
REQUANT_API std::optional<std::string> annotate(graph& model, const registry& operators = builtin_operators(),
                                                std::span<const shape> example = {});

namespace detail {

/// The positions of the nodes whose shapes depend on data, but not on those of another such node. A run plans these,
/// and all that follows from them, again whenever that data changes.
REQUANT_API std::vector<std::size_t> data_dependent_nodes(graph model, const registry& operators);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/analysis/annotate.ipp>
#endif
