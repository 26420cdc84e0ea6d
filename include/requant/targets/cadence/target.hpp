// The target `cadence`. It accepts every node, unless a pass of level 0 should have replaced it and could not.
#pragma once

#include <requant/targets/target.hpp>

namespace requant {

/// Cadence's Tensilica DSPs.
REQUANT_API lowering_target cadence_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/cadence/target.ipp>
#endif
