// The definitions of read.hpp.
#pragma once

#include <requant/core/limits.hpp>
#include <requant/files/file.hpp>
#include <requant/formats/tflite/importer.hpp>
#include <requant/formats/tflite/read.hpp>

namespace requant {

REQUANT_API graph from_tflite(std::span<const std::byte> file, tflite_arithmetic arithmetic,
                              const registry& operators) {
  const scoped_limits own;
  return detail::tflite::reading::import_model(detail::tflite::reading::model_file(file),
                                               arithmetic == tflite_arithmetic::micro, operators);
}

REQUANT_API graph read_tflite(const std::filesystem::path& path, tflite_arithmetic arithmetic,
                              const registry& operators) {
  const mapped_file file(path);
  return detail::within(path.string(), [&] { return from_tflite(file.bytes(), arithmetic, operators); });
}

}  // namespace requant
