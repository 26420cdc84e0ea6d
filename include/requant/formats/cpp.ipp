// Writing a model as a C++ header.
#pragma once

#include <requant/files/output_file.hpp>
#include <requant/formats/cpp.hpp>
#include <requant/formats/cpp/model_writer.hpp>

namespace requant {

REQUANT_API std::string to_cpp(const graph& model, std::string_view name, cpu_family cpu, const registry& operators) {
  return detail::cpp::model_writer(model, operators, cpu).source_code(detail::cpp::namespace_for(name));
}

REQUANT_API void write_cpp(const graph& model, const std::filesystem::path& path, cpu_family cpu,
                           const registry& operators) {
  write_file(path, detail::within(path.string(), [&] { return to_cpp(model, path.stem().string(), cpu, operators); }));
}

REQUANT_API std::string to_cpp(const graph& model, std::string_view name, const registry& operators) {
  return to_cpp(model, name, cpu_family::portable, operators);
}

REQUANT_API void write_cpp(const graph& model, const std::filesystem::path& path, const registry& operators) {
  write_cpp(model, path, cpu_family::portable, operators);
}

}  // namespace requant
