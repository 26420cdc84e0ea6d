// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/arithmetic/hypot.hpp>
#include <requant/ops/arithmetic/power.hpp>
#include <requant/ops/arithmetic/quotients.hpp>
#include <requant/ops/arithmetic/sums.hpp>
