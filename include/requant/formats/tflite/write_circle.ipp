// The definitions of write_circle.hpp.
#pragma once

#include <requant/files/output_file.hpp>
#include <requant/formats/tflite/export/circle/dialect.hpp>
#include <requant/formats/tflite/export/encode.hpp>
#include <requant/formats/tflite/write_circle.hpp>

namespace requant {

REQUANT_API std::vector<std::byte> to_circle(const graph& model, std::optional<circle_runtime> runtime,
                                             const registry& operators) {
  using namespace detail::tflite::writing;
  const auto exported = [&](circle_runtime chosen) {
    return exporter<>(model, operators, for_circle::dialect_for(chosen)).run();
  };
  return encoded(runtime ? exported(*runtime) : for_circle::for_either_runtime(exported));
}

REQUANT_API void write_circle(const graph& model, const std::filesystem::path& path,
                              std::optional<circle_runtime> runtime, const registry& operators) {
  write_file(path, detail::within(path.string(), [&] { return to_circle(model, runtime, operators); }));
}

}  // namespace requant
