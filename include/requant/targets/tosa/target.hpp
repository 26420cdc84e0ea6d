// TOSA, the operator set that Vela and other compilers for accelerators take.
#pragma once

#include <requant/targets/target.hpp>

namespace requant {

/// It accepts what `write_tosa` can write.
REQUANT_API lowering_target tosa_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/tosa/target.ipp>
#endif
