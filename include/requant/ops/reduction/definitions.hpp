// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/reduction/cumulative.hpp>
#include <requant/ops/reduction/determinant.hpp>
#include <requant/ops/reduction/histogram.hpp>
#include <requant/ops/reduction/ranking.hpp>
#include <requant/ops/reduction/reduce.hpp>
