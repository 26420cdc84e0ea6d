// The operators of the movement, indexing and control families.
#include <requant/ops/control/definitions.hpp>
#include <requant/ops/indexing/definitions.hpp>
#include <requant/ops/movement/definitions.hpp>
#include <requant/runtime/entry_of.hpp>

#include "operator_groups.hpp"

void requant::detail::add_movement_group(registry& operators) {
  add_families<ops::movement_family, ops::indexing_family, ops::control_family>(operators);
}
