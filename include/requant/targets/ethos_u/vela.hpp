// Ethos-U as Arm's compiler Vela reaches it, from a .tflite file.
#pragma once

#include <requant/targets/target.hpp>

namespace requant {

/// LiteRT's passes. It accepts the nodes whose builtin operators Vela 5.2 puts on an Ethos-U55 or U65.
REQUANT_API lowering_target vela_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/ethos_u/vela.ipp>
#endif
