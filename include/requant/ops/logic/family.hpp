// Truth values and bits.
#pragma once

#include <requant/ops/logic/bitwise.hpp>
#include <requant/ops/logic/comparison.hpp>
#include <requant/ops/logic/packing.hpp>
#include <requant/ops/logic/where.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using logic_family =
    family<equal, less, less_or_equal, greater, greater_or_equal, is_nan, is_inf, logical_and, logical_or, logical_xor,
           logical_not, bitwise_and, bitwise_or, bitwise_xor, bitwise_not, bit_shift, pack, unpack, where>;

}  // namespace requant::ops::inline REQUANT_TARGET
