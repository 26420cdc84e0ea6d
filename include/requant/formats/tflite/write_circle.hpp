// Writing a .circle file, for Samsung's ONE. docs/circle.md says what it holds.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <vector>

#include <requant/core/config.hpp>
#include <requant/formats/tflite/circle_runtime.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// The bytes of a .circle file, for a float model or one that was quantized with `for_target("circle")`. Its ends are
/// those of a .tflite file, but bytes are uint8. It keeps to the kernels of `runtime`: by default to onert's, and to
/// the interpreter's if those do not suffice. An error lists every node that cannot be written.
REQUANT_API std::vector<std::byte> to_circle(const graph& model, std::optional<circle_runtime> runtime = {},
                                             const registry& operators = builtin_operators());

/// Writes those bytes, all or nothing.
REQUANT_API void write_circle(const graph& model, const std::filesystem::path& path,
                              std::optional<circle_runtime> runtime = {},
                              const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/tflite/write_circle.ipp>
#endif
