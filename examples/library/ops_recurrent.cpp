// The operators of the recurrent, targets, qdq and stated families.
#include <requant/ops/qdq/definitions.hpp>
#include <requant/ops/recurrent/definitions.hpp>
#include <requant/ops/stated/definitions.hpp>
#include <requant/ops/targets/definitions.hpp>
#include <requant/runtime/entry_of.hpp>

#include "operator_groups.hpp"

void requant::detail::add_recurrent_group(registry& operators) {
  add_families<ops::recurrent_family, ops::targets_family, ops::qdq_family, ops::stated_family>(operators);
}
