// Writing the ONNX that BrainChip's tools for Akida take.
#pragma once

#include <filesystem>
#include <string>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// The bytes of an ONNX file with layers of the domain `com.brainchip`, for a model that was quantized with
/// `for_target("akida")`. An error lists every node that Akida would not compute as the model does.
REQUANT_API std::string to_akida_onnx(const graph& model, const registry& operators = builtin_operators());

/// Writes those bytes, all or nothing.
REQUANT_API void write_akida_onnx(const graph& model, const std::filesystem::path& path,
                                  const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/akida/write.ipp>
#endif
