// The operators of the pooling and normalisation families.
#include <requant/ops/normalisation/definitions.hpp>
#include <requant/ops/pooling/definitions.hpp>
#include <requant/runtime/entry_of.hpp>

#include "operator_groups.hpp"

void requant::detail::add_pooling_group(registry& operators) {
  add_families<ops::pooling_family, ops::normalisation_family>(operators);
}
