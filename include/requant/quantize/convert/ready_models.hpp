// Reading a model so that it is ready to run or to quantize.
#pragma once

#include <filesystem>

#include <requant/graph/graph.hpp>
#include <requant/runtime/registry.hpp>

namespace requant::detail {

/// Optimizes a model that was read from ONNX, and folds its quantization if it has any.
REQUANT_API void tidy_onnx(graph& model, const registry& operators);

REQUANT_API graph load_onnx(const std::filesystem::path& path, const registry& operators);

/// A file may note as fixed an extent that was only seen to be the same at two sizes, so its notes are proved again.
REQUANT_API void tidy_rq(graph& model, const registry& operators);

REQUANT_API graph load_rq(const std::filesystem::path& path, const registry& operators);

}  // namespace requant::detail

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/quantize/convert/ready_models.ipp>
#endif
