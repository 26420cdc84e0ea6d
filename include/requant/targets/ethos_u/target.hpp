// The target `ethos-u`. Its limits are those under which Apache TVM handed an operator to the device.
#pragma once

#include <requant/targets/target.hpp>

namespace requant {

/// Arm's Ethos-U55 and U65.
REQUANT_API lowering_target ethos_u_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/ethos_u/target.ipp>
#endif
