// Reading an ONNX file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Reads a model, with any external data beside it. One error lists all the operators that `operators` lacks.
REQUANT_API graph read_onnx(const std::filesystem::path& path, const registry& operators = builtin_operators());

/// The same for a file in memory, which can have no external data. The graph does not refer to it.
REQUANT_API graph from_onnx(std::span<const std::byte> file, const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/onnx/read.ipp>
#endif
