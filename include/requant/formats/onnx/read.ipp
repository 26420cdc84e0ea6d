// Reading an ONNX file: it is parsed, then imported.
#pragma once

#include <requant/files/file.hpp>
#include <requant/formats/onnx/importer.hpp>
#include <requant/formats/onnx/parse.hpp>
#include <requant/formats/onnx/read.hpp>

namespace requant {

REQUANT_API graph read_onnx(const std::filesystem::path& path, const registry& operators) {
  const scoped_limits own;
  const mapped_file file(path);
  return detail::within(path.string(), [&] {
    const detail::onnx::model_proto model = detail::onnx::parse_model(file.text());
    return detail::onnx::importer(model, path, operators).run();
  });
}

REQUANT_API graph from_onnx(std::span<const std::byte> file, const registry& operators) {
  const scoped_limits own;
  const detail::onnx::model_proto model =
      detail::onnx::parse_model({reinterpret_cast<const char*>(file.data()), file.size()});
  return detail::onnx::importer(model, {}, operators).run();
}

}  // namespace requant
