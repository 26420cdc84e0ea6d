// Loading and saving a model in the format that its file's extension names.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include <requant/formats/tflite/read.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Reads a model, ready to run or to quantize. The extension, in any letter case, gives the format: .onnx, .rq,
/// .tflite, .circle, or .txt for Compass IR.
REQUANT_API graph load_model(const std::filesystem::path& path, const registry& operators = builtin_operators());

/// The same, with a choice of whose bits a quantized .tflite file gives.
REQUANT_API graph load_model(const std::filesystem::path& path, tflite_arithmetic arithmetic,
                             const registry& operators = builtin_operators());

/// The same for the contents of a .onnx, .rq, .tflite or .circle file, which tell their format themselves. The graph
/// does not refer to them.
REQUANT_API graph model_from_bytes(std::span<const std::byte> file,
                                   tflite_arithmetic arithmetic = tflite_arithmetic::litert,
                                   const registry& operators = builtin_operators());

/// Writes a model in the format of the extension, which may also be .hpp for C++ source, or .h for C. On failure, a
/// file that was at `path` stays as it was.
REQUANT_API void save_model(const graph& model, const std::filesystem::path& path,
                            const registry& operators = builtin_operators());

/// Refuses a path to which `save_model` could write no model, so that no work is wasted on it. It changes nothing
/// there.
REQUANT_API void check_model_writable(const std::filesystem::path& path);

namespace detail {

/// What `load_model` does to Compass IR after it is read.
REQUANT_API void tidy_compass(graph& model, const registry& operators);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/model_files.ipp>
#endif
