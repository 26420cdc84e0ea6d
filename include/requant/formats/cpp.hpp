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

/// Writes a C99 header at `path`, and the C++ file that implements it at `c_source_path(path)`. Both are complete
/// before either replaces an earlier one. The file's stem names the functions, as it would the namespace.
REQUANT_API void write_c(const graph& model, const std::filesystem::path& path,
                         const registry& operators = builtin_operators());

REQUANT_API void write_c(const graph& model, const std::filesystem::path& path, cpu_family cpu,
                         const registry& operators = builtin_operators());

/// `header` with the extension .cpp.
REQUANT_API std::filesystem::path c_source_path(const std::filesystem::path& header);

namespace detail {

/// Refuses to replace a source file that `write_c` did not write, since the user did not name it.
REQUANT_API void check_c_source_replaceable(const std::filesystem::path& header);

}  // namespace detail
}  // namespace requant

#ifdef REQUANT_WITH_DEFINITIONS
#include <requant/formats/cpp.ipp>
#endif
