// Operators for integer models whose files state each step of their arithmetic.
#pragma once

#include <requant/ops/stated/bit_length.hpp>
#include <requant/ops/stated/compass_layer.hpp>
#include <requant/ops/stated/rounding_shift.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using stated_family = family<bit_length, compass_layer, rounding_shift>;

}  // namespace requant::ops::inline REQUANT_TARGET
