// The target `cadence`: what ExecuTorch has kernels for on those DSPs, in the form that its passes of level 0 give.
#pragma once

#include <requant/targets/target.hpp>

namespace requant {

/// Cadence's Tensilica DSPs.
REQUANT_API lowering_target cadence_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/cadence/target.ipp>
#endif
