// Reading a .tflite or a .circle file. docs/tflite.md and docs/circle.md say what is supported.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include <requant/core/config.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Whose bits a quantized file gives: those of LiteRT's reference kernels, or those of TFLite Micro's.
enum class tflite_arithmetic : std::uint8_t { litert, micro };

/// Reads the first subgraph of a model, and those that it calls. One error lists all the operators that cannot be read.
/// A quantized model takes and gives floats, and `strip_conversions` makes it take and give the file's integers.
REQUANT_API graph read_tflite(const std::filesystem::path& path,
                              tflite_arithmetic arithmetic = tflite_arithmetic::litert,
                              const registry& operators = builtin_operators());

/// The same for a file in memory, which must be aligned to 4 bytes. The graph does not refer to it.
REQUANT_API graph from_tflite(std::span<const std::byte> file, tflite_arithmetic arithmetic = tflite_arithmetic::litert,
                              const registry& operators = builtin_operators());

/// Both again, for Samsung's Circle.
REQUANT_API graph read_circle(const std::filesystem::path& path, const registry& operators = builtin_operators());
REQUANT_API graph from_circle(std::span<const std::byte> file, const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/tflite/read.ipp>
#endif
