// Turning a model that takes whole clips into one that takes a frame at a time.
#pragma once

#include <cstdint>

#include <requant/runtime/builtin.hpp>

namespace requant {

/// The frame-by-frame form of a float or quantized model whose inputs hold clips along `time_axis`. It takes clips of
/// one frame, and gives for each what `model` gives for that frame of the whole clip.
///
/// Its convolutions along time must be causal, and 1-D or with a kernel such as Tx1x1; they may be dilated or grouped.
/// A node that mixes frames in another way is refused by name.
REQUANT_API graph streaming_form(graph model, std::int64_t time_axis = 2,
                                 const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/passes/streaming.ipp>
#endif
