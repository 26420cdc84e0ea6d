// Arm's Ethos-U, with the rules of its compiler, Vela 5.2.
#pragma once

#include <requant/targets/ethos_u/npu.hpp>
#include <requant/targets/target.hpp>

namespace requant {

/// The target "ethos-u55", "ethos-u65" or "ethos-u85". It accepts the nodes whose builtin operators Vela puts there.
REQUANT_API lowering_target ethos_u_target(ethos_u_npu npu);

/// The target "ethos-u", which has the rules of the U55 and the U65.
REQUANT_API lowering_target ethos_u_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/ethos_u/target.ipp>
#endif
