// The target `circle`: what the runtimes of Samsung's ONE have kernels for.
#pragma once

#include <requant/targets/target.hpp>

namespace requant {

/// It accepts what `write_circle` can write.
REQUANT_API lowering_target circle_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/circle/target.ipp>
#endif
