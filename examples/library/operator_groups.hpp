// The built-in operators, in groups. Each has a source file, ops_<group>.cpp.
#pragma once

#include <requant/runtime/registry.hpp>

namespace requant::detail {

void add_arithmetic_group(registry& operators);
void add_linear_group(registry& operators);
void add_movement_group(registry& operators);
void add_pooling_group(registry& operators);
void add_recurrent_group(registry& operators);
void add_reduction_group(registry& operators);
void add_vision_group(registry& operators);

}  // namespace requant::detail
