// The target `circle`: the operators that have a twin among TensorFlow Lite's builtins.
#pragma once

#include <requant/targets/target.hpp>

namespace requant {

/// Samsung's Circle.
REQUANT_API lowering_target circle_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/circle/target.ipp>
#endif
