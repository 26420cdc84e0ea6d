// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/conversion/cast.hpp>
#include <requant/ops/conversion/quantize.hpp>
