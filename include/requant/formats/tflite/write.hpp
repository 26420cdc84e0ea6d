// Writing a .tflite file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// The bytes of a .tflite file, for a float model or one that was quantized with `for_target("litert")` or
/// `for_target("ethos-u")`. The file takes and gives codes, and pictures with their channels last. A symbolic batch
/// becomes 1. An error lists every node that LiteRT would not compute as the model does.
REQUANT_API std::vector<std::byte> to_tflite(const graph& model, const registry& operators = builtin_operators());

/// Writes those bytes, all or nothing.
REQUANT_API void write_tflite(const graph& model, const std::filesystem::path& path,
                              const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/tflite/write.ipp>
#endif
