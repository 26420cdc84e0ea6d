// The operators of the linear family.
#include <requant/ops/linear/definitions.hpp>
#include <requant/runtime/entry_of.hpp>

#include "operator_groups.hpp"

void requant::detail::add_linear_group(registry& operators) { add_families<ops::linear_family>(operators); }
