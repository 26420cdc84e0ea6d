// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/stated/bit_length.hpp>
#include <requant/ops/stated/compass_layer.hpp>
#include <requant/ops/stated/rounding_shift.hpp>
