// A quantized model as a C++ header that needs no interpreter, no heap and no exception. docs/embedding.md describes
// it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <requant/files/output_file.hpp>
#include <requant/formats/cpp/model_writer.hpp>

namespace requant {

/// The header's text, for the model's `declared_shapes`. Its namespace is `name` in lower case, with underscores for
/// all but letters and digits, and with the word "model" added if it lacks it: "Wake-Word" gives `wake_word_model`.
inline std::string to_cpp(const graph& model, std::string_view name, const registry& operators = builtin_operators()) {
  return detail::cpp::model_writer(model, operators).source_code(detail::cpp::namespace_for(name));
}

/// The file's stem names the namespace.
inline void write_cpp(const graph& model, const std::filesystem::path& path,
                      const registry& operators = builtin_operators()) {
  detail::write_file(path,
                     detail::within(path.string(), [&] { return to_cpp(model, path.stem().string(), operators); }));
}

}  // namespace requant
