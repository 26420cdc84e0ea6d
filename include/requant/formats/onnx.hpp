// ONNX files. docs/onnx.md says what is supported.
#pragma once

#include <filesystem>
#include <utility>

#include <requant/files/file_pair.hpp>
#include <requant/formats/onnx/exporter.hpp>
#include <requant/formats/onnx/importer.hpp>
#include <requant/formats/onnx/parse.hpp>
#include <requant/graph/graph.hpp>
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
inline void write_onnx(const graph& model, const std::filesystem::path& path, const onnx_options& options,
                       const registry& operators = builtin_operators()) {
  auto exported =
      detail::within(path.string(), [&] { return detail::onnx::export_model(model, options.consumer, operators); });
  if (exported.bytes() <= options.most_bytes_in_one_file) {
    detail::write_file(path, detail::within(path.string(), [&] { return std::move(exported).in_one_file(); }).bytes());
    return;
  }
  const std::filesystem::path data = path.string() + ".data";
  detail::file_pair files(path, data);
  files.model.append(std::move(exported).with_external_data(files.constants, data.filename().string()).bytes());
  files.commit();
}

/// The same for ONNX Runtime.
inline void write_onnx(const graph& model, const std::filesystem::path& path,
                       const registry& operators = builtin_operators()) {
  write_onnx(model, path, onnx_options{}, operators);
}

}  // namespace requant
