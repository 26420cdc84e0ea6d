// Writing an ONNX file.
#pragma once

#include <filesystem>

#include <requant/core/config.hpp>
#include <requant/formats/onnx/options.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Writes standard ONNX, all or nothing: a quantized model as QuantizeLinear and DequantizeLinear around float
/// operators.
REQUANT_API void write_onnx(const graph& model, const std::filesystem::path& path, const onnx_options& options,
                            const registry& operators = builtin_operators());

/// The same for ONNX Runtime.
REQUANT_API void write_onnx(const graph& model, const std::filesystem::path& path,
                            const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/onnx/write.ipp>
#endif
