// Writing an ONNX file, with its weights beside it if it is large.
#pragma once

#include <utility>

#include <requant/files/file_pair.hpp>
#include <requant/formats/onnx/exporter.hpp>
#include <requant/formats/onnx/write.hpp>

namespace requant {

REQUANT_API void write_onnx(const graph& model, const std::filesystem::path& path, const onnx_options& options,
                            const registry& operators) {
  auto exported =
      detail::within(path.string(), [&] { return detail::onnx::export_model(model, options.consumer, operators); });
  if (exported.bytes() <= options.most_bytes_in_one_file) {
    write_file(path, detail::within(path.string(), [&] { return std::move(exported).in_one_file(); }).bytes());
    return;
  }
  const std::filesystem::path data = path.string() + ".data";
  detail::file_pair files(path, data);
  files.model.append(std::move(exported).with_external_data(files.constants, data.filename().string()).bytes());
  files.commit();
}

REQUANT_API void write_onnx(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_onnx(model, path, onnx_options{}, operators);
}

}  // namespace requant
