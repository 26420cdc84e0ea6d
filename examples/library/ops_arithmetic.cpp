// The operators of the arithmetic, conversion and pointwise families.
#include <requant/ops/arithmetic/definitions.hpp>
#include <requant/ops/conversion/definitions.hpp>
#include <requant/ops/pointwise/definitions.hpp>
#include <requant/runtime/entry_of.hpp>

#include "operator_groups.hpp"

void requant::detail::add_arithmetic_group(registry& operators) {
  add_families<ops::arithmetic_family, ops::conversion_family, ops::pointwise_family>(operators);
}
