// Exporting a graph, and encoding the result.
#pragma once

#include <requant/files/output_file.hpp>
#include <requant/formats/tflite/export/encode.hpp>
#include <requant/formats/tflite/export/exporter.hpp>
#include <requant/formats/tflite/write.hpp>

namespace requant {

REQUANT_API std::vector<std::byte> to_tflite(const graph& model, const registry& operators) {
  using namespace detail::tflite::writing;
  return encoded(exporter<>(model, operators).run());
}

REQUANT_API void write_tflite(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_file(path, detail::within(path.string(), [&] { return to_tflite(model, operators); }));
}

}  // namespace requant
