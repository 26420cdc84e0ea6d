// BrainChip's Akida, in its second generation.
#pragma once

#include <requant/targets/target.hpp>

namespace requant {

/// It accepts what `write_akida_onnx` can write.
REQUANT_API lowering_target akida_target();

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/targets/akida/target.ipp>
#endif
