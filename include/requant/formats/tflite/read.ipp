// The definitions of read.hpp.
#pragma once

#include <requant/core/limits.hpp>
#include <requant/files/file.hpp>
#include <requant/formats/tflite/importer.hpp>
#include <requant/formats/tflite/read.hpp>

namespace requant {
namespace detail::tflite::reading {

REQUANT_LAZY graph from_bytes(std::span<const std::byte> file, const file_format& format, tflite_arithmetic arithmetic,
                              const registry& operators) {
  const scoped_limits own;
  return import_model(model_file(file, format), arithmetic == tflite_arithmetic::micro, operators);
}

REQUANT_LAZY graph from_path(const std::filesystem::path& path, const file_format& format, tflite_arithmetic arithmetic,
                             const registry& operators) {
  const mapped_file file(path);
  return within(path.string(), [&] { return from_bytes(file.bytes(), format, arithmetic, operators); });
}

}  // namespace detail::tflite::reading

REQUANT_API graph from_tflite(std::span<const std::byte> file, tflite_arithmetic arithmetic,
                              const registry& operators) {
  return detail::tflite::reading::from_bytes(file, detail::tflite::tflite_format, arithmetic, operators);
}

REQUANT_API graph read_tflite(const std::filesystem::path& path, tflite_arithmetic arithmetic,
                              const registry& operators) {
  return detail::tflite::reading::from_path(path, detail::tflite::tflite_format, arithmetic, operators);
}

REQUANT_API graph from_circle(std::span<const std::byte> file, const registry& operators) {
  return detail::tflite::reading::from_bytes(file, detail::tflite::circle_format, tflite_arithmetic::litert, operators);
}

REQUANT_API graph read_circle(const std::filesystem::path& path, const registry& operators) {
  return detail::tflite::reading::from_path(path, detail::tflite::circle_format, tflite_arithmetic::litert, operators);
}

}  // namespace requant
