// A quantized model as a C++ header that needs no interpreter, no heap and no exception. docs/embedding.md describes
// it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <requant/core/config.hpp>
#include <requant/formats/cpp/cpu_family.hpp>
#include <requant/graph/graph.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// The header's text, for the model's `declared_shapes`. Its namespace is `name` in lower case, with underscores for
/// all but letters and digits, and with the word "model" added if it lacks it: "Wake-Word" gives `wake_word_model`.
REQUANT_API std::string to_cpp(const graph& model, std::string_view name,
                               const registry& operators = builtin_operators());

/// The file's stem names the namespace.
REQUANT_API void write_cpp(const graph& model, const std::filesystem::path& path,
                           const registry& operators = builtin_operators());

/// The same for a family of CPUs other than `portable`.
REQUANT_API std::string to_cpp(const graph& model, std::string_view name, cpu_family cpu,
                               const registry& operators = builtin_operators());

REQUANT_API void write_cpp(const graph& model, const std::filesystem::path& path, cpu_family cpu,
                           const registry& operators = builtin_operators());

}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/cpp.ipp>
#endif
