// ONNX files. docs/onnx.md says what is supported.
#pragma once

#include <filesystem>

#include <requant/graph/graph.hpp>
#include <requant/io/file.hpp>
#include <requant/io/onnx/exporter.hpp>
#include <requant/io/onnx/importer.hpp>
#include <requant/io/onnx/parse.hpp>
#include <requant/runtime/builtin.hpp>

namespace requant {

/// Reads a model, with any external data beside it. One error lists all the operators that `operators` lacks.
inline graph read_onnx(const std::filesystem::path& path, const registry& operators = builtin_operators()) {
  const detail::mapped_file file(path);
  return detail::within(path.string(), [&] {
    const detail::onnx::model_proto model = detail::onnx::parse_model(file.text());
    return detail::onnx::importer(model, path, operators).run();
  });
}

/// Writes standard ONNX, all or nothing: a quantized model as QuantizeLinear and DequantizeLinear around float
/// operators.
inline void write_onnx(const graph& model, const std::filesystem::path& path,
                       const registry& operators = builtin_operators()) {
  const auto encoded = detail::within(path.string(), [&] { return detail::onnx::export_model(model, operators); });
  detail::write_file(path, encoded.bytes());
}

}  // namespace requant
