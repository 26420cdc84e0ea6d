// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/pooling/pools.hpp>
#include <requant/ops/pooling/resize.hpp>
