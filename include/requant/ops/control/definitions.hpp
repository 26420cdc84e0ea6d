// The definitions of the operators that family.hpp declares.
#pragma once

#include <requant/ops/control/branch.hpp>
#include <requant/ops/control/loop.hpp>
#include <requant/ops/control/with_state.hpp>
