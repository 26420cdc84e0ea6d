// Loading and saving a model in the format that its file's extension names.
#pragma once

#include <filesystem>
#include <string>

#include <requant/io/file.hpp>
#include <requant/io/onnx.hpp>

namespace requant {

/// Reads a .onnx file; the extension may be in any case.
inline graph load_model(const std::filesystem::path& path, const registry& operators = builtin_operators()) {
  detail::require(detail::extension_of(path) == ".onnx", path.string(), ": a model's name must end in .onnx");
  return read_onnx(path, operators);
}

}  // namespace requant
