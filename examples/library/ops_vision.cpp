// The operators of the vision, detection and signal families.
#include <requant/ops/detection/definitions.hpp>
#include <requant/ops/signal/definitions.hpp>
#include <requant/ops/vision/definitions.hpp>
#include <requant/runtime/entry_of.hpp>

#include "operator_groups.hpp"

void requant::detail::add_vision_group(registry& operators) {
  add_families<ops::vision_family, ops::detection_family, ops::signal_family>(operators);
}
