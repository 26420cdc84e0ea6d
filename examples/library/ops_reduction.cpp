// The operators of the reduction and logic families.
#include <requant/ops/logic/definitions.hpp>
#include <requant/ops/reduction/definitions.hpp>
#include <requant/runtime/entry_of.hpp>

#include "operator_groups.hpp"

void requant::detail::add_reduction_group(registry& operators) {
  add_families<ops::reduction_family, ops::logic_family>(operators);
}
