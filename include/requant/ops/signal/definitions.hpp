// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/signal/matrices.hpp>
#include <requant/ops/signal/noise.hpp>
