// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/logic/bitwise.hpp>
#include <requant/ops/logic/comparison.hpp>
#include <requant/ops/logic/packing.hpp>
#include <requant/ops/logic/where.hpp>
