// Working out the type and shape of every value, and folding whatever is the same for every input.
#pragma once

#include <optional>
#include <span>
#include <string>

#include <requant/runtime/builtin.hpp>

namespace requant {

/// Notes types and shapes on the values, and folds constants and static shapes. `example`, if given, holds shapes that
/// the inputs are known to take. Gives the complaint of the first node that refused its operands, if one did.
REQUANT_API std::optional<std::string> annotate(graph& model, const registry& operators = builtin_operators(),
                                                std::span<const shape> example = {});

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/analysis/annotate.ipp>
#endif
