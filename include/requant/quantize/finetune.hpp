// Quantization-aware training: a float graph and training samples in, an integer-only graph out.
#pragma once

#include <requant/quantize/finetune_options.hpp>
#include <requant/quantize/quantize.hpp>
#include <requant/quantize/refinements.hpp>

namespace requant {

/// The refinement "finetune", which also gets the labels. Throws if `options` are out of range.
REQUANT_API refinement finetuning(const finetune_options& options);

/// Quantizes `model` as `options` say, and then trains its weights and ranges on `data`, of which an eighth is held
/// aside. The result is the integer model that did best on those samples, and its notes say how well.
REQUANT_API quantize_result finetune(graph model, data_source& data, quantize_options options,
                                     const finetune_options& training = {},
                                     const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/finetune.ipp>
#endif
