// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/pointwise/activations.hpp>
#include <requant/ops/pointwise/math.hpp>
#include <requant/ops/pointwise/small_floats.hpp>
#include <requant/ops/pointwise/table.hpp>
