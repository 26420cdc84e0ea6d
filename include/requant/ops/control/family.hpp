// Operators that run graphs of their own.
#pragma once

#include <requant/ops/control/branch.hpp>
#include <requant/ops/control/loop.hpp>

namespace requant::ops::inline REQUANT_TARGET {

using control_family = family<branch, loop>;

}  // namespace requant::ops::inline REQUANT_TARGET
