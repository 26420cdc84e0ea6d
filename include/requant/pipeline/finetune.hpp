// Quantization-aware training: a float graph and training samples in, an integer-only graph out.
#pragma once

#include <utility>

#include <requant/pipeline/finetune_options.hpp>
#include <requant/pipeline/quantize.hpp>
#include <requant/pipeline/train/fine_tuning.hpp>

namespace requant {

/// Quantizes `model` as `options` say, and then trains its weights and ranges on `data`, of which an eighth is held
/// aside. The result is the integer model that did best on those samples, and its notes say how well.
inline quantize_result finetune(graph model, data_source& data, quantize_options options,
                                const finetune_options& training = {},
                                const registry& operators = builtin_operators()) {
  options.refine.push_back(detail::train::finetuning(training));
  return quantize(std::move(model), data, options, operators);
}

}  // namespace requant
