// Reading an ONNX file.
#pragma once

#include <filesystem>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Reads a model, with any external data beside it. One error lists all the operators that `operators` lacks.
REQUANT_API graph read_onnx(const std::filesystem::path& path, const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/onnx/read.ipp>
#endif
